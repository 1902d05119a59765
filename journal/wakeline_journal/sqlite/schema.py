"""The tables of a SQLite journal, and the check that a file is one."""

import contextlib
import shutil
from pathlib import Path

import apsw

from wakeline_journal.errors import UnsupportedFormat
from wakeline_journal.records.codec import FORMAT
from wakeline_journal.sqlite.locks import WHOLE_FILE, LockedFile
from wakeline_journal.storage import migrations

_APPLICATION_ID = int.from_bytes(b"WAKE")
_TABLES = f"""
CREATE TABLE sessions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, agent TEXT NOT NULL,
    context BLOB NOT NULL, parent TEXT, created REAL NOT NULL, updated REAL NOT NULL,
    seq INTEGER NOT NULL, hash BLOB NOT NULL,
    epoch INTEGER NOT NULL, owner TEXT, held INTEGER NOT NULL,
    mail_position INTEGER NOT NULL, unread INTEGER NOT NULL, due REAL,
    status TEXT NOT NULL, pending INTEGER NOT NULL, words TEXT NOT NULL,
    overview BLOB NOT NULL, cursors BLOB NOT NULL
);
CREATE INDEX unfinished ON sessions (due) WHERE due IS NOT NULL;
CREATE INDEX children ON sessions (parent) WHERE parent IS NOT NULL;
CREATE TABLE labels (
    name BLOB, value BLOB, session INTEGER, PRIMARY KEY (name, value, session)
) WITHOUT ROWID;
CREATE INDEX labelled ON labels (session);
CREATE TABLE records (
    session INTEGER NOT NULL, seq INTEGER NOT NULL, hash BLOB NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (session, seq)
);
CREATE TABLE deliveries (
    session INTEGER, key TEXT, fingerprint BLOB NOT NULL, seq INTEGER, PRIMARY KEY (session, key)
) WITHOUT ROWID;
CREATE TABLE inbox (
    session INTEGER, key TEXT, position INTEGER NOT NULL, hash BLOB NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (session, key)
) WITHOUT ROWID;
CREATE TABLE blobs (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE blob_uses (session INTEGER, digest BLOB, PRIMARY KEY (session, digest)) WITHOUT ROWID;
CREATE INDEX blob_users ON blob_uses (digest);
CREATE TABLE snapshots (
    session INTEGER PRIMARY KEY, seq INTEGER NOT NULL, hash BLOB NOT NULL, body BLOB NOT NULL
);
PRAGMA application_id = {_APPLICATION_ID};
"""


def stored_format(connection: apsw.Connection, location: str) -> int:
    """0 if the file holds nothing yet. Raises unless it is that, or a journal that we can read."""
    [(application, version, objects)] = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    )
    if not objects and not application:
        return 0
    if application != _APPLICATION_ID:
        raise UnsupportedFormat(f"{location} is a SQLite database, but not a Wakeline journal")
    migrations.check_readable(version, location)
    return int(version)


def bring_up_to_date(connection: apsw.Connection, path: Path) -> None:
    """Make the tables, or migrate them. The caller has begun a transaction."""
    version = stored_format(connection, str(path))
    if not version:
        connection.execute(_TABLES)
    elif version == 1 and format_1_workers(path):
        raise migrations.refusal(version, str(path))
    else:
        migrations.migrate(connection, version, "BLOB NOT NULL DEFAULT x'7b7d'")
        shutil.rmtree(f"{path}-owners", ignore_errors=True)
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def format_1_workers(path: Path) -> list[str]:
    """The tokens of those that are alive. Each keeps a file locked, in a folder beside `path`."""
    alive = []
    for file in Path(f"{path}-owners").glob("*"):
        with contextlib.suppress(FileNotFoundError), contextlib.closing(LockedFile(file)) as probe:
            if probe.is_locked_by_another(WHOLE_FILE):
                alive.append(file.name)
    return alive

"""The tables of a SQLite journal, and the check that a file is one."""

import apsw

from wakeline_journal.errors import UnsupportedFormat
from wakeline_journal.records.codec import FORMAT

_APPLICATION_ID = int.from_bytes(b"WAKE")
_TABLES = f"""
CREATE TABLE sessions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, agent TEXT NOT NULL,
    context BLOB NOT NULL, parent TEXT, created REAL NOT NULL, updated REAL NOT NULL,
    seq INTEGER NOT NULL, hash BLOB NOT NULL,
    epoch INTEGER NOT NULL, owner TEXT, held INTEGER NOT NULL,
    mailed INTEGER NOT NULL, unread INTEGER NOT NULL, due REAL,
    status TEXT NOT NULL, pending INTEGER NOT NULL, words TEXT NOT NULL,
    overview BLOB NOT NULL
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
PRAGMA user_version = {FORMAT};
"""


def is_blank(connection: apsw.Connection, location: str) -> bool:
    """Whether the file holds nothing yet. Raises unless it is that, or a journal we can read."""
    [(application, version, objects)] = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    )
    if not objects and not application:
        return True
    if application != _APPLICATION_ID:
        raise UnsupportedFormat(f"{location} is a SQLite database, but not a Wakeline journal")
    if version != FORMAT:
        raise UnsupportedFormat(
            f"{location} has journal format {version}, and this release reads {FORMAT}; upgrade"
        )
    return False


def create(connection: apsw.Connection) -> None:
    connection.execute(_TABLES)

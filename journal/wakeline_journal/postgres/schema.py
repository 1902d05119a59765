"""The tables of a PostgreSQL journal, and the check that a schema holds one."""

import secrets

from wakeline_journal.errors import UnsupportedFormat
from wakeline_journal.postgres import lease
from wakeline_journal.postgres.address import Address
from wakeline_journal.postgres.connection import READ_WRITE, Connection
from wakeline_journal.postgres.statements import Pipeline
from wakeline_journal.records.codec import FORMAT
from wakeline_journal.storage import migrations

LOCKS = int.from_bytes(b"WAKE")
"""The first key of every advisory lock. The second is one of these, or above 0 for an id."""
SCHEMA_LOCK, BLOB_LOCK = -1, -2

_TABLES = """
CREATE TABLE wakeline (format integer NOT NULL, channel text NOT NULL);
CREATE TABLE workers (
    token text PRIMARY KEY, renewed timestamptz NOT NULL, lease interval NOT NULL
);
CREATE TABLE commits (writer text PRIMARY KEY, number bigint NOT NULL, at timestamptz NOT NULL);
CREATE TABLE sessions (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL CONSTRAINT one_session_to_an_id UNIQUE, agent text NOT NULL,
    context bytea NOT NULL, parent text COLLATE "C", created float8 NOT NULL,
    updated float8 NOT NULL, seq bigint NOT NULL, hash bytea NOT NULL,
    epoch bigint NOT NULL, owner text, held integer NOT NULL,
    mail_position bigint NOT NULL, unread integer NOT NULL, due float8,
    status text NOT NULL, pending integer NOT NULL, words text NOT NULL, overview bytea NOT NULL,
    cursors bytea NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX unfinished ON sessions (due, number) WHERE due IS NOT NULL;
CREATE INDEX children ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX mailed ON sessions (owner) WHERE unread > 0;
CREATE INDEX waiting ON sessions (number) WHERE pending > 0;
CREATE TABLE labels (session bigint, name bytea, value bytea NOT NULL, PRIMARY KEY (session, name));
CREATE INDEX labelled ON labels (name, value, session);
CREATE TABLE records (
    session bigint, seq bigint, hash bytea NOT NULL, body bytea NOT NULL, PRIMARY KEY (session, seq)
);
CREATE TABLE deliveries (
    session bigint, key text COLLATE "C", fingerprint bytea NOT NULL, seq bigint,
    PRIMARY KEY (session, key)
);
CREATE TABLE inbox (
    session bigint, key text COLLATE "C", position bigint NOT NULL, hash bytea NOT NULL,
    body bytea NOT NULL, PRIMARY KEY (session, key)
);
CREATE TABLE blobs (digest bytea PRIMARY KEY, data bytea NOT NULL);
CREATE TABLE blob_uses (session bigint, digest bytea, PRIMARY KEY (session, digest));
CREATE INDEX blob_users ON blob_uses (digest);
CREATE TABLE snapshots (
    session bigint PRIMARY KEY, seq bigint NOT NULL, hash bytea NOT NULL, body bytea NOT NULL
);
"""
_CONTENTS = """
SELECT relname FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid
WHERE nspname = $1
"""


def prepare(connection: Connection, address: Address, *, readonly: bool) -> tuple[int, str]:
    """Make or migrate the tables, and give their format and the name of the channel for hints.

    The name is random, since any role of a database may listen on any channel that it can name.
    """
    contents = _contents(connection, address)
    if not any(contents) and not readonly:
        _create(connection, address)
    elif "wakeline" not in contents:
        raise _not_a_journal(address, contents)
    [(version, channel)] = connection.execute(
        f'SELECT format, channel FROM "{address.schema}".wakeline'
    )
    migrations.check_readable(version, address.location)
    if version < FORMAT and not readonly:
        _migrate(connection, address)
        version = FORMAT
    return version, channel


def _migrate(connection: Connection, address: Address) -> None:
    sql = Pipeline(connection, f"BEGIN {READ_WRITE}")
    sql.post(f"SELECT pg_advisory_xact_lock({LOCKS}, {SCHEMA_LOCK})")
    [(version,)] = sql.execute("SELECT format FROM wakeline")
    if version < FORMAT:  # or another worker has just migrated it
        if lease.living(sql):
            raise migrations.refusal(version, address.location)
        migrations.migrate(sql, version, "bytea NOT NULL DEFAULT '{}'")
        sql.execute("UPDATE wakeline SET format = ?", (FORMAT,))
    sql.commit()


def _contents(connection: Connection, address: Address) -> list[str | None]:
    """Nothing if there is no such schema, and None alone if it is empty."""
    return [name for (name,) in connection.execute(_CONTENTS, (address.schema,))]


def _create(connection: Connection, address: Address) -> None:
    encoding = connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise UnsupportedFormat(
            f"{address.location} is encoded in {encoding}; a journal needs a UTF8 database"
        )
    with connection.transaction():
        connection.execute(f"SELECT pg_advisory_xact_lock({LOCKS}, {SCHEMA_LOCK})")
        contents = _contents(connection, address)
        if "wakeline" in contents:
            return
        if not contents:  # IF NOT EXISTS would want the right to create one, even where it does
            connection.execute(f'CREATE SCHEMA "{address.schema}"')
        connection.execute(_TABLES)
        connection.execute("INSERT INTO wakeline VALUES ($1, $2)", (FORMAT, secrets.token_hex(16)))


def _not_a_journal(address: Address, contents: list[str | None]) -> UnsupportedFormat:
    holds = "holds other tables" if any(contents) else "is empty" if contents else "does not exist"
    return UnsupportedFormat(
        f"{address.location} is not a Wakeline journal: its schema {address.schema!r} {holds};"
        " name another with ?schema="
    )

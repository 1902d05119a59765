"""A session's row: its head, its owner and the counts of its inbox."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from wakeline_journal.errors import JournalDamaged
from wakeline_journal.records import Json, codec
from wakeline_journal.session_info import Overview, SessionInfo, Status
from wakeline_journal.storage.database import Database, Sql
from wakeline_journal.write_types import Mail

DRAFT = ""
"""The parent of a session that is still being written. No session has this id."""

_MAX_PARAMETERS = 5000
_LABEL_BYTES = 200
_decode_overview = msgspec.json.Decoder(Overview).decode


_decode_cursors = msgspec.json.Decoder(dict[str, int]).decode


def decode_cursors(session: str, stored: bytes) -> dict[str, int]:
    try:
        return _decode_cursors(stored)
    except (ValueError, TypeError):
        raise JournalDamaged(f"session {session!r} has damaged cursors of subscribers") from None


class Row(msgspec.Struct, gc=False):
    """One row of the `sessions` table."""

    number: int
    id: str
    agent: str
    context: bytes
    parent: str | None
    created: float
    # The rest change.
    updated: float
    seq: int = 0
    hash: bytes = codec.GENESIS
    epoch: int = 0
    owner: str | None = None
    """Who holds the session, or last held it."""
    held: int = 0
    unread: int = 0
    due: float | None = None
    status: str = "new"
    pending: int = 0
    words: str = ""
    """The title, in lower case, for searching."""
    overview: bytes = b"{}"
    # Only a row that is locked for writing has the rest.
    mail_position: int = 0
    """The position of the latest delivery."""
    cursors: bytes = b"{}"

    def read_overview(self) -> Overview:
        try:
            return _decode_overview(self.overview)
        except (ValueError, TypeError):
            # It is a cache. Whoever waits for a session that seems to be running takes it up, and
            # so writes it afresh.
            status = Status(self.status)
            return Overview(Status.RUNNING if status is Status.WAITING else status)

    def read_context(self) -> dict[str, Json]:
        """A copy of what the first record says. `verify` compares the two."""
        try:
            return msgspec.json.decode(self.context, type=dict[str, Json])
        except (ValueError, TypeError):
            return {}

    def is_held(self, sql: Sql, database: Database) -> bool:
        return bool(self.held and self.owner and database.is_alive(sql, self.owner))

    def info(self, *, owned: bool) -> SessionInfo:
        return SessionInfo(
            id=self.id,
            number=self.number,
            agent=self.agent,
            context=self.read_context(),
            parent=self.parent,
            created=self.created,
            updated=self.updated,
            seq=self.seq,
            unread=self.unread,
            due=self.due,
            owned=owned,
            overview=self.read_overview(),
        )


FIELDS = Row.__struct_fields__
_FIXED = FIELDS.index("updated")
SELECT = f"SELECT {', '.join(FIELDS)} FROM sessions"
SELECT_TO_READ = f"SELECT {', '.join(FIELDS[:-2])} FROM sessions"
"""It leaves out the columns that differ in format 1, which can be opened read-only."""
INBOX = "SELECT session, position, key, body, hash FROM inbox WHERE session = ? ORDER BY position"
_UPDATE = f"UPDATE sessions SET {', '.join(f'{f} = ?' for f in FIELDS[_FIXED:])} WHERE number = ?"
_INSERT = (
    f"INSERT INTO sessions ({', '.join(FIELDS[1:])}) VALUES ({', '.join('?' * len(FIELDS[1:]))})"
    " RETURNING number"
)


def marks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def portions(ids: list[str]) -> Iterator[list[str]]:
    """Split ids into lists that are each short enough for one statement."""
    return (ids[at : at + _MAX_PARAMETERS] for at in range(0, len(ids), _MAX_PARAMETERS))


def canonical(value: Json) -> bytes:
    """Equal for equal JSON, whatever the order of its keys."""
    return msgspec.json.encode(value, order="sorted")


def label(value: Json) -> bytes:
    """`canonical`, but short enough for an index."""
    text = canonical(value)
    return text if len(text) <= _LABEL_BYTES else b"#" + hashlib.sha256(text).digest()


def lock(sql: Sql, database: Database, ids: Iterable[str]) -> list[Row]:
    """The rows as they are now, which no other writer can change before the commit."""
    return [
        Row(*values)
        for some in portions(sorted(ids))
        for values in database.lock(sql, f"{SELECT} WHERE id IN ({marks(some)})", some)
    ]


def find(sql: Sql, session: str) -> Row | None:
    found = list(sql.execute(f"{SELECT_TO_READ} WHERE id = ?", (session,)))
    return Row(*found[0]) if found else None


def insert(sql: Sql, row: Row) -> None:
    [(row.number,)] = sql.execute(_INSERT, msgspec.structs.astuple(row)[1:])
    labels = msgspec.json.decode(row.context).items()
    if pairs := [(label(key), label(value), row.number) for key, value in labels]:
        sql.executemany("INSERT INTO labels (name, value, session) VALUES (?, ?, ?)", pairs)


def update(sql: Sql, rows: Iterable[Row]) -> None:
    sql.executemany(_UPDATE, [(*msgspec.structs.astuple(r)[_FIXED:], r.number) for r in rows])


def unread_mail(sql: Sql, row: Row) -> list[Mail]:
    return unseal_mail(row, list(sql.execute(INBOX, (row.number,))))


def unseal_mail(row: Row, found: list[Any]) -> list[Mail]:
    mail = []
    for _, position, key, body, stored_hash in found:
        if codec.chain(codec.GENESIS, body) != stored_hash:
            raise JournalDamaged(f"session {row.id!r} has a damaged delivery, {key!r}")
        mail.append(Mail(position, key, codec.decode(body)))
    return mail

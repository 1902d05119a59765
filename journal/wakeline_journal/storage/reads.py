"""The queries of a journal, each inside one consistent view."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import attrs

from wakeline_journal.errors import JournalDamaged, UnknownSession, UnsupportedFormat
from wakeline_journal.records import Digest, Json, codec
from wakeline_journal.records.codec import Entry
from wakeline_journal.session_info import Head, SessionInfo, SessionRef, Status
from wakeline_journal.storage import migrations, rows
from wakeline_journal.storage.database import Database, Sql
from wakeline_journal.storage.rows import Row
from wakeline_journal.write_types import Mail, Snapshot

_PAGE_BYTES = 16_000_000
_FETCH = 256
_NO_RESUMING_PARENT = (
    "(parent IS NULL OR (unread = 0 AND status NOT IN ('running', 'waiting'))"
    " OR EXISTS (SELECT 1 FROM sessions AS above WHERE above.id = sessions.parent"
    " AND above.status NOT IN ('running', 'waiting')))"
)
"""A session that no parent is going to resume."""


def _row(sql: Sql, session: SessionRef) -> Row:
    id, number = (session, None) if isinstance(session, str) else session
    if (row := rows.find(sql, id)) and number in (None, row.number):
        return row
    raise UnknownSession(id)


def info(sql: Sql, database: Database, session: str) -> SessionInfo | None:
    row = rows.find(sql, session)
    return row.info(owned=row.is_held(sql, database)) if row else None


def entries(
    sql: Sql, session: SessionRef, after: int, limit: int, skip: Collection[str]
) -> list[Entry]:
    row, size = _row(sql, session), 0
    last = row.seq if skip else min(after + limit, row.seq)
    page: list[Entry] = []
    try:
        for entry in itertools.islice(_chained(sql, row, after, last, _starts(skip)), limit):
            page.append(entry)
            if (size := size + len(entry.body)) > _PAGE_BYTES:
                break
    except (JournalDamaged, UnsupportedFormat):
        if not page:
            raise
    return page


def _chained(sql: Sql, row: Row, after: int, last: int, skip: tuple[bytes, ...]) -> Iterator[Entry]:
    previous, expected = codec.GENESIS, after + 1
    for seq, stored_hash, body in _stored(sql, row, after, last):
        if seq == expected:
            if not isinstance(body, bytes):
                raise codec.damaged(row.id, seq, "it is not stored as bytes")
            if not body.startswith(skip):
                yield codec.unseal(row.id, seq, body, stored_hash, previous)
            expected += 1
        elif seq != after:
            break
        previous = stored_hash
    if expected <= last:
        raise codec.damaged(row.id, expected, "it is missing")


def _stored(sql: Sql, row: Row, first: int, last: int) -> Iterator[Any]:
    """Fetch rows a few at a time, since a server sends all that is asked for even if the page fills
    up first.
    """
    for start in range(first, last + 1, _FETCH):
        yield from sql.execute(
            "SELECT seq, hash, body FROM records"
            " WHERE session = ? AND seq >= ? AND seq <= ? ORDER BY seq",
            (row.number, start, min(start + _FETCH - 1, last)),
        )


def of_kinds(
    sql: Sql, session: SessionRef, kinds: list[str], after: int, limit: int
) -> list[Entry]:
    row, starts = _row(sql, session), _starts(kinds)
    tests = " OR ".join(f"substr(body, 1, {len(start)}) = ?" for start in starts) or "1 = 0"
    found = sql.execute(
        "SELECT seq, hash, body,"
        " (SELECT hash FROM records WHERE session = this.session AND seq = this.seq - 1)"
        f" FROM records this WHERE session = ? AND seq > ? AND ({tests}) ORDER BY seq LIMIT ?",
        (row.number, after, *starts, limit),
    )
    return [
        codec.unseal(row.id, seq, body, stored_hash, previous or codec.GENESIS)
        for seq, stored_hash, body, previous in found
    ]


def _starts(kinds: Collection[str]) -> tuple[bytes, ...]:
    """How the records of these kinds begin."""
    return tuple(b'{"kind":"%s"' % kind.encode() for kind in kinds)


def inbox(sql: Sql, session: SessionRef) -> list[Mail]:
    return rows.unread_mail(sql, _row(sql, session))


def cursors(sql: Sql, database: Database, session: SessionRef) -> dict[str, int]:
    row, column = _row(sql, session), "cursors" if database.format > 1 else "overview"
    [(stored,)] = sql.execute(f"SELECT {column} FROM sessions WHERE number = ?", (row.number,))
    if database.format == 1:
        return migrations.format_1_cursors(stored)
    return rows.decode_cursors(row.id, stored)


def delivered(sql: Sql, session: str, key: str) -> bool:
    statement = "SELECT 1 FROM deliveries WHERE session = ? AND key = ?"
    return bool(list(sql.execute(statement, (_row(sql, session).number, key))))


def blob(sql: Sql, digest: Digest, of: SessionRef | None) -> bytes:
    found = list(sql.execute("SELECT data FROM blobs WHERE digest = ?", (bytes.fromhex(digest),)))
    data = found[0][0] if found else None
    if of and not found:
        _row(sql, of)
    if not isinstance(data, bytes) or codec.digest(data) != digest:
        raise JournalDamaged(f"blob {digest} is {'damaged' if found else 'missing'}")
    return data


def snapshot(sql: Sql, session: SessionRef) -> Snapshot | None:
    number = _row(sql, session).number
    found = sql.execute("SELECT seq, hash, body FROM snapshots WHERE session = ?", (number,))
    for seq, stored_hash, body in list(found):
        if codec.chain(b"", body) == stored_hash:
            return Snapshot(seq, body)
    return None


@attrs.frozen
class Filter:
    """The conditions of `Journal.sessions`, which it turns into SQL."""

    where: Mapping[str, Json] | None
    status: Status | None
    pending: bool
    parent: str | None
    roots: bool
    search: str
    before: int | None

    def tests(self) -> Iterator[tuple[Any, ...]]:
        """Each condition, with its parameters."""
        yield "(parent IS NULL OR parent <> ?)", rows.DRAFT
        for name, value in (self.where or {}).items():
            labelled = "number IN (SELECT session FROM labels WHERE name = ? AND value = ?)"
            yield labelled, rows.label(name), rows.label(value)
        if self.status is not None:
            has_work = "unread > 0 AND NOT (status = 'waiting' AND coalesce(due, 0) > 0)"
            yield f"CASE WHEN {has_work} THEN 'running' ELSE status END = ?", self.status.value
        if self.pending:
            yield ("pending > 0",)
        if self.parent is not None:
            yield "parent = ?", self.parent
        if self.roots:
            yield ("parent IS NULL",)
        if self.search:
            pattern = re.sub(r"[!%_]", r"!\g<0>", self.search.lower().replace("\0", ""))
            yield "lower(id || ' ' || agent || ' ' || words) LIKE ? ESCAPE '!'", f"%{pattern}%"
        if self.before is not None:
            yield "number < ?", self.before


def sessions(sql: Sql, database: Database, wanted: Filter, limit: int) -> list[SessionInfo]:
    tests = [test for test, *_ in wanted.tests()]
    values = [value for _, *some in wanted.tests() for value in some]
    statement = f"{rows.SELECT_TO_READ} WHERE {' AND '.join(tests)} ORDER BY number DESC LIMIT ?"
    found = [Row(*columns) for columns in sql.execute(statement, (*values, limit))]
    return [row.info(owned=row.is_held(sql, database)) for row in found]


def claimable(
    sql: Sql,
    database: Database,
    agents: Collection[str],
    now: float,
    limit: int,
    among: Collection[str] | None,
) -> list[str]:
    names, living = list(agents), list[str]()
    due = f"SELECT id, held, owner FROM sessions WHERE due <= ? AND agent IN ({rows.marks(names)})"
    if among is not None:
        found = list(_for_ids(sql, f"{due} AND", (now, *names), list(among)))
        living = _living(sql, database, found)
        return [id for id, held, owner in found if not (held and owner in living)][:limit]
    while True:  # each round leaves out the owners that the last one found alive
        free = f"{_NO_RESUMING_PARENT} AND (held = 0 OR owner NOT IN ({rows.marks(living)}))"
        statement = f"{due} AND {free} ORDER BY due, number LIMIT ?"
        found = list(sql.execute(statement, (now, *names, *living, limit)))
        if not (more := _living(sql, database, found)):
            return [id for id, _, _ in found]
        living += more


def _living(sql: Sql, database: Database, found: list[Any]) -> list[str]:
    holders = dict.fromkeys(owner for _, held, owner in found if held)
    return [owner for owner in holders if database.is_alive(sql, owner)]


def heads(sql: Sql, ids: list[str]) -> dict[str, Head]:
    found = _for_ids(sql, "SELECT id, number, seq FROM sessions WHERE", (), ids)
    return {id: Head(number, seq) for id, number, seq in found}


def overtaken(sql: Sql, owner: str, ids: list[str]) -> dict[str, int]:
    start = "SELECT id, epoch FROM sessions WHERE (owner IS NULL OR owner <> ?) AND"
    return dict(_for_ids(sql, start, (owner,), ids))


def _for_ids(sql: Sql, start: str, values: tuple[Any, ...], ids: list[str]) -> Iterator[Any]:
    for some in rows.portions(ids):
        yield from sql.execute(f"{start} id IN ({rows.marks(some)})", (*values, *some))


def mailed(sql: Sql, owner: str, now: float) -> list[str]:
    found = sql.execute(
        "SELECT id FROM sessions"
        " WHERE number IN (SELECT session FROM inbox) AND unread > 0 AND owner = ? AND due <= ?",
        (owner, now),
    )
    return [session_id for (session_id,) in found]

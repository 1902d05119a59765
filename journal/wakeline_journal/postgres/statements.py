"""Runs the journal's SQL on PostgreSQL, with a round trip only where an answer is needed."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from wakeline_journal.postgres.connection import Connection

_PARAMETER = re.compile(r"(NOT )?IN \(([?, ]*)\)|\?")
_QUERY = re.compile(r"^\s*(SELECT|WITH)\b|\bRETURNING\b")


class _Statement(NamedTuple):
    """A statement translated to PostgreSQL's numbered parameters."""

    text: str
    takes: tuple[int | slice, ...] | None
    """If it has `IN` lists, the index or slice of the given values for each parameter."""
    is_query: bool

    def bind(self, values: Sequence[Any]) -> Sequence[Any]:
        if self.takes is None:
            return values
        return [values[at] if isinstance(at, int) else list(values[at]) for at in self.takes]


@functools.lru_cache(maxsize=1024)
def _translate(statement: str) -> _Statement:
    """`?` gets its number. `IN (?, ?)` takes an array, so that one plan serves every length."""
    takes: list[int | slice] = []
    given = 0

    def number(found: re.Match[str]) -> str:
        nonlocal given
        first, given = given, given + found[0].count("?")
        takes.append(first if found[0] == "?" else slice(first, given))
        form = "${}" if found[0] == "?" else "<> ALL(${})" if found[1] else "= ANY(${})"
        return form.format(len(takes))

    text = _PARAMETER.sub(number, statement)
    has_lists = any(isinstance(each, slice) for each in takes)
    return _Statement(text, tuple(takes) if has_lists else None, bool(_QUERY.search(text)))


class Pipeline:
    """A transaction. Statements that give no rows are kept back, and go with the next query."""

    def __init__(self, connection: Connection, begin: str) -> None:
        self.alive: dict[str, bool] = {}
        """What this transaction has learned of owners."""
        self._connection = connection
        self._kept: list[tuple[_Statement, Sequence[Sequence[Any]]]] = []
        self.post(begin)
        if connection.is_pooled:
            self.post(connection.local_settings)

    def post(self, statement: str, parameters: Sequence[Any] = ()) -> None:
        """`execute`, for a query whose answer is not wanted."""
        self._kept.append((_translate(statement), [parameters]))

    def execute(self, statement: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        return self.executemany(statement, [parameters])

    def executemany(self, statement: str, rows: Sequence[Sequence[Any]], /) -> list[Any]:
        translated = _translate(statement)
        if rows and translated.is_query:
            return self._send(translated, rows)
        if rows:
            self._kept.append((translated, rows))
        return []

    def commit(self) -> None:
        if not self._connection.is_pooled:
            self._send(_translate("COMMIT"), [()])
            return
        # psycopg ends a pipeline with a Flush message. If that came after the transaction's end,
        # PgBouncer would give us a server connection for it, and never take that back.
        if self._kept:
            self._send(*self._kept.pop())
        self._connection.execute("COMMIT")

    def _send(self, last: _Statement, rows: Sequence[Sequence[Any]]) -> list[Any]:
        connection, kept, self._kept = self._connection, self._kept, []
        with connection.pipeline():
            for statement, each in kept:
                connection.cursor().executemany(statement.text, map(statement.bind, each))
            cursors = [connection.execute(last.text, last.bind(row), binary=True) for row in rows]
        return [row for cursor in cursors for row in cursor.fetchall()] if last.is_query else []

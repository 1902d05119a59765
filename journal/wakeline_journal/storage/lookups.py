"""What the writes of a commit need to know of their sessions' mail, asked for all at once."""

from collections.abc import Sequence
from typing import Any

from wakeline_journal.storage import rows
from wakeline_journal.storage.database import Sql
from wakeline_journal.storage.rows import Row
from wakeline_journal.write_types import Mail

_DELIVERY = "SELECT session, key, fingerprint, seq FROM deliveries WHERE session = ? AND key = ?"


class Lookups:
    """A cache of prefetched deliveries and inboxes for one transaction.

    A lookup that was not prefetched, or whose answer has changed since, runs its own query.
    """

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._deliveries: dict[tuple[int, str], list[Any]] = {}
        self._inboxes: dict[int, list[Any]] = {}

    def prefetch(self, keys: Sequence[tuple[int, str]], inboxes: Sequence[int]) -> None:
        self._deliveries = {key: [] for key in keys}
        for found in self._sql.executemany(_DELIVERY, keys) if keys else ():
            self._deliveries[found[:2]] = [found]
        self._inboxes = {number: [] for number in inboxes}
        wanted = [(number,) for number in self._inboxes]
        for found in self._sql.executemany(rows.INBOX, wanted) if wanted else ():
            self._inboxes[found[0]].append(found)

    def forget(self, row: Row, key: str) -> None:
        self._deliveries.pop((row.number, key), None)
        self._inboxes.pop(row.number, None)

    def delivery(self, row: Row, key: str) -> list[tuple[bytes, int | None]]:
        """Its fingerprint and seq, if there has been one with this key."""
        found = self._deliveries.get((row.number, key))
        if found is None:
            found = list(self._sql.execute(_DELIVERY, (row.number, key)))
        return [(fingerprint, seq) for _, _, fingerprint, seq in found]

    def inbox(self, row: Row) -> list[Mail]:
        if row.number in self._inboxes:
            return rows.unseal_mail(row, self._inboxes[row.number])
        return rows.unread_mail(self._sql, row) if row.unread else []

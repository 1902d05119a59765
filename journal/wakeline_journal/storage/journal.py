"""The Journal protocol over any SQL database."""

import contextlib
import functools
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import trio

from wakeline_journal.errors import RuntimeClosed, check_not_forked
from wakeline_journal.protocol import PAGE, Journal
from wakeline_journal.records import Digest, Json
from wakeline_journal.records.codec import Entry
from wakeline_journal.relay import Relay
from wakeline_journal.scopes import open_service_nursery
from wakeline_journal.session_info import Head, SessionInfo, SessionRef, Status
from wakeline_journal.storage import reads, removal
from wakeline_journal.storage.database import Database
from wakeline_journal.storage.writer import Offload, Writer
from wakeline_journal.storage.writes import Bid, Transaction
from wakeline_journal.write_types import (
    Appended,
    Batch,
    Claim,
    Delivery,
    Draft,
    Mail,
    Receipt,
    Snapshot,
)

T = TypeVar("T")
Engine = TypeVar("Engine", bound=Database)
POLL_SECONDS = 0.05
_READERS = 4


class SqlJournal:
    """A journal in a SQL database. Reads run in threads, and writes go through group commit."""

    secrets: tuple[str, ...] = ()
    relay: Relay | None = None

    def __init__(self, database: Database, offload: Offload) -> None:
        self.location = database.location
        self.files = database.files
        self.writer = Writer(database, offload)
        self._database = database
        self._offload = offload
        self._cancellable = functools.partial(offload, abandon_on_cancel=True)
        self._readers = trio.CapacityLimiter(_READERS)

    async def run(self) -> None:
        """What goes on in the background, for as long as the journal is open."""
        await self.writer.run()

    def assurance(self) -> Callable[[], bool] | None:
        return None

    async def deliver(self, delivery: Delivery) -> Receipt:
        return await self.writer.write(delivery.session, Transaction.deliver, delivery)

    async def claim(self, session: str, *, again: bool = True) -> Claim | None:
        return await self.writer.write(session, Transaction.claim, Bid(session, again))

    async def draft(self, draft: Draft) -> Claim:
        return await self.writer.write("", Transaction.draft, draft)

    async def delete(
        self, sessions: Collection[SessionRef], *, idle_since: float | None = None
    ) -> list[str]:
        def remove() -> list[str]:
            with self._database.writing() as sql:
                deleted = removal.delete(sql, self._database, sessions, idle_since)
            self._database.scrub()
            return deleted

        return await self._cancellable(self._database.retrying, remove, limiter=self.writer.turn)

    async def check(self) -> list[str]:
        return await self._cancellable(self._database.check, limiter=self._readers)

    async def backup(
        self, path: str | Path, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> None:
        await self._cancellable(self._database.backup, Path(path), progress, limiter=self._readers)

    async def append(self, batch: Batch) -> Appended:
        return await self.writer.write(batch.claim.session, Transaction.append, batch)

    async def abandon(self, session: str) -> None:
        await self.writer.write(session, Transaction.abandon, session)

    async def info(self, session: str) -> SessionInfo | None:
        return await self._query(reads.info, self._database, session)

    async def read(
        self, session: SessionRef, after: int = 0, limit: int = PAGE, skip: Collection[str] = ()
    ) -> list[Entry]:
        return await self._query(reads.entries, session, after, min(limit, PAGE), skip)

    async def select(
        self, session: SessionRef, kinds: Collection[str], after: int = 0, limit: int = PAGE
    ) -> list[Entry]:
        return await self._query(reads.of_kinds, session, list(kinds), after, min(limit, PAGE))

    async def inbox(self, session: SessionRef) -> list[Mail]:
        return await self._query(reads.inbox, session)

    async def cursors(self, session: SessionRef) -> dict[str, int]:
        return await self._query(reads.cursors, self._database, session)

    async def delivered(self, session: str, key: str) -> bool:
        return await self._query(reads.delivered, session, key)

    async def blob(self, digest: Digest, of: SessionRef | None = None) -> bytes:
        return await self._query(reads.blob, digest, of)

    async def snapshot(self, session: SessionRef) -> Snapshot | None:
        return await self._query(reads.snapshot, session)

    async def sessions(
        self,
        *,
        where: Mapping[str, Json] | None = None,
        status: Status | None = None,
        pending: bool = False,
        parent: str | None = None,
        roots: bool = False,
        search: str = "",
        before: int | None = None,
        limit: int = 100,
    ) -> list[SessionInfo]:
        wanted = reads.Filter(
            where=where,
            status=status,
            pending=pending,
            parent=parent,
            roots=roots,
            search=search,
            before=before,
        )
        return await self._query(reads.sessions, self._database, wanted, limit)

    async def claimable(
        self, agents: Collection[str], now: float, limit: int, among: Collection[str] | None = None
    ) -> list[str]:
        return await self._query(reads.claimable, self._database, agents, now, limit, among)

    async def heads(self, sessions: Collection[str]) -> dict[str, Head]:
        return await self._query(reads.heads, list(sessions))

    async def overtaken(self, sessions: Collection[str]) -> dict[str, int]:
        return await self._query(reads.overtaken, self._database.owner, list(sessions))

    async def mailed(self, now: float = math.inf) -> list[str]:
        return await self._query(reads.mailed, self._database.owner, now)

    async def changed(self) -> None:
        while True:
            await trio.sleep(POLL_SECONDS)
            if await self._cancellable(self._database.poll, limiter=self.writer.turn):
                return

    async def _query(self, query: Callable[..., T], *args: Any) -> T:
        def in_view() -> T:
            with self._database.reading() as sql:
                return query(sql, *args)

        return await self._cancellable(self._database.retrying, in_view, limiter=self._readers)


@contextlib.asynccontextmanager
async def open_sql_journal(
    connect: Callable[[], Engine],
    offload: Offload = trio.to_thread.run_sync,
    make: Callable[[Engine, Offload], SqlJournal] = SqlJournal,
) -> AsyncIterator[Journal]:
    alone, offload = trio.CapacityLimiter(1), _in_this_process_only(offload)
    database = await offload(connect, limiter=alone)
    journal = make(database, offload)
    try:
        async with open_service_nursery() as nursery:
            nursery.start_soon(journal.run)
            try:
                yield journal
            finally:
                journal.writer.close()
    finally:
        with trio.CancelScope(shield=True), contextlib.suppress(RuntimeClosed):
            await offload(database.close, limiter=alone)


def _in_this_process_only(offload: Offload) -> Offload:
    """A forked child must not use its parent's connections, nor write as the same owner."""
    process = os.getpid()

    def checked(work: Callable[..., T], /, *args: Any, **options: Any) -> Awaitable[T]:
        check_not_forked(process)
        return offload(work, *args, **options)

    return checked

"""The Journal protocol over any SQL database."""

import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import Any, TypeVar

import trio

from wakeline_journal.protocol import (
    PAGE,
    Appended,
    Batch,
    Claim,
    Delivery,
    Journal,
    Mail,
    Receipt,
    SessionInfo,
    Snapshot,
    Status,
)
from wakeline_journal.records.codec import Entry
from wakeline_journal.records.content import Digest, Json
from wakeline_journal.scopes import open_service_nursery
from wakeline_journal.storage import reads
from wakeline_journal.storage.database import Database
from wakeline_journal.storage.writer import Offload, Writer
from wakeline_journal.storage.writes import Transaction

T = TypeVar("T")
POLL_SECONDS = 0.05
_READERS = 4


class SqlJournal:
    def __init__(self, database: Database, offload: Offload) -> None:
        self.location = database.location
        self.files = database.files
        self.writer = Writer(database, offload)
        self._database = database
        self._offload = offload
        self._readers = trio.CapacityLimiter(_READERS)

    async def deliver(self, delivery: Delivery) -> Receipt:
        return await self.writer.write(delivery.session, Transaction.deliver, delivery)

    async def claim(self, session: str) -> Claim | None:
        return await self.writer.write(session, Transaction.claim, session)

    async def append(self, batch: Batch) -> Appended:
        return await self.writer.write(batch.claim.session, Transaction.append, batch)

    async def abandon(self, session: str) -> None:
        await self.writer.write(session, Transaction.abandon, session)

    async def info(self, session: str) -> SessionInfo | None:
        return await self._query(reads.info, self._database, session)

    async def read(self, session: str, after: int = 0, limit: int = PAGE) -> list[Entry]:
        return await self._query(reads.entries, session, after, min(limit, PAGE))

    async def inbox(self, session: str) -> list[Mail]:
        return await self._query(reads.inbox, session)

    async def delivered(self, session: str, key: str) -> bool:
        return await self._query(reads.delivered, session, key)

    async def blob(self, digest: Digest) -> bytes:
        return await self._query(reads.blob, digest)

    async def snapshot(self, session: str) -> Snapshot | None:
        return await self._query(reads.snapshot, session)

    async def sessions(
        self,
        *,
        where: Mapping[str, Json] | None = None,
        status: Status | None = None,
        pending: bool = False,
        before: int | None = None,
        limit: int = 100,
    ) -> list[SessionInfo]:
        return await self._query(
            reads.sessions, self._database, where, status, pending, before, limit
        )

    async def claimable(
        self, agents: Collection[str], now: float, limit: int, among: Collection[str] | None = None
    ) -> list[str]:
        return await self._query(reads.claimable, self._database, agents, now, limit, among)

    async def heads(self, sessions: Collection[str]) -> dict[str, int]:
        return await self._query(reads.heads, list(sessions))

    async def mailed(self) -> list[str]:
        return await self._query(reads.mailed, self._database.owner)

    async def changed(self) -> None:
        while True:
            await trio.sleep(POLL_SECONDS)
            if await self._offload(self._database.poll, limiter=self.writer.turn):
                return

    async def _query(self, query: Callable[..., T], *args: Any) -> T:
        def in_view() -> T:
            with self._database.reading() as sql:
                return query(sql, *args)

        return await self._offload(in_view, limiter=self._readers)


@contextlib.asynccontextmanager
async def open_sql_journal(
    connect: Callable[[], Database], offload: Offload = trio.to_thread.run_sync
) -> AsyncIterator[Journal]:
    alone = trio.CapacityLimiter(1)
    database = await offload(connect, limiter=alone)
    journal = SqlJournal(database, offload)
    try:
        async with open_service_nursery() as nursery:
            nursery.start_soon(journal.writer.run)
            try:
                yield journal
            finally:
                journal.writer.close()
    finally:
        with trio.CancelScope(shield=True):
            await offload(database.close, limiter=alone)

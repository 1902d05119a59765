"""Adds to a SQL journal what several machines need: lease checks, and hints between workers."""

import functools
import math
import time
from collections.abc import Callable, Collection
from typing import NoReturn, assert_never

import trio

from wakeline_journal.postgres import lease
from wakeline_journal.postgres.database import PostgresDatabase
from wakeline_journal.postgres.hints import EVERYONE, Follow, Hello, Hint, Hints, Look, Told
from wakeline_journal.postgres.relay import PostgresRelay
from wakeline_journal.relay import Advanced
from wakeline_journal.session_info import SessionRef
from wakeline_journal.storage.journal import POLL_SECONDS, SqlJournal
from wakeline_journal.storage.writer import Offload
from wakeline_journal.write_types import Appended, Batch, Delivery, Receipt

UNHINTED_SECONDS = 1.0


class PostgresJournal(SqlJournal):
    """A SQL journal that checks its lease after each append and exchanges hints with workers."""

    def __init__(self, database: PostgresDatabase, offload: Offload) -> None:
        super().__init__(database, offload)
        self.secrets = database.address.secrets
        self._lease = database.lease
        self._hints = Hints(database)
        self._relay = PostgresRelay(self._hints, database.owner)
        # LISTEN belongs to a server connection, so behind a pooler we send hints and hear none.
        self._is_pooled = database.is_pooled
        self.relay = None if database.is_pooled else self._relay
        self._watched = trio.Event()
        self._hinted = trio.Event()
        self._last_change = -math.inf

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._hints.send)
            if self._is_pooled:
                nursery.start_soon(self._poll)
            else:
                nursery.start_soon(self._hints.listen, self._hear)
                nursery.start_soon(self._relay.forget)
            await super().run()

    def assurance(self) -> Callable[[], bool]:
        return functools.partial(self._lease.has_held_since, lease.now())

    async def deliver(self, delivery: Delivery) -> Receipt:
        receipt = await super().deliver(delivery)
        if not receipt.ours:
            self._hints.post(receipt.holder or EVERYONE, Look())
        return receipt

    async def append(self, batch: Batch) -> Appended:
        """Append, and confirm that we still own the session, since the caller acts on that next."""
        began = lease.now()
        appended = await super().append(batch)
        self._relay.send(batch.publish or batch.claim.session, Advanced())
        if appended.released and batch.due is not None and batch.due <= time.time():
            self._hints.post(EVERYONE, Look())
        while not (appended.released or self._lease.has_held_since(began)):
            with trio.CancelScope(shield=True):
                renew = self._database.retrying, self._lease.ensure
                await self._offload(*renew, limiter=self.writer.turn)
            began, seq = lease.now(), batch.after + len(batch.entries)
            appended = await super().append(
                Batch(claim=batch.claim, after=seq, entries=[], overview=batch.overview)
            )
        return appended

    async def delete(
        self, sessions: Collection[SessionRef], *, idle_since: float | None = None
    ) -> list[str]:
        deleted = await super().delete(sessions, idle_since=idle_since)
        self._hints.post(EVERYONE, Look())
        return deleted

    async def changed(self) -> None:
        self._watched.set()
        await trio.sleep_until(self._last_change + POLL_SECONDS)  # one poll for a burst of hints
        with trio.move_on_after(UNHINTED_SECONDS):
            await self._hinted.wait()
        self._hinted, self._last_change = trio.Event(), trio.current_time()

    async def _poll(self) -> NoReturn:
        """Takes the place of hints, from when somebody first waits for a change."""
        await self._watched.wait()
        thread = trio.CapacityLimiter(1)
        while True:
            if await self._offload(self._database.poll, limiter=thread):
                self._hinted.set()
            await trio.sleep(POLL_SECONDS)

    def _hear(self, hint: Hint) -> None:
        match hint:
            case Look():
                self._hinted.set()
            case Hello(sender):
                self._relay.hear_hello()
                if sender == self._lease.token:
                    self._hinted.set()
            case Follow():
                self._relay.hear_follow(hint)
            case Told():
                self._relay.hear_news(hint)
            case _:
                assert_never(hint)

"""Sends hints between workers by LISTEN and NOTIFY. Any may be lost, so workers also poll.

Hints are sent outside the commits, since NOTIFY locks the whole database until its commit ends.
"""

import collections
import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeAlias

import msgspec
import psycopg
import trio

from wakeline_journal.postgres.connection import Connection
from wakeline_journal.postgres.database import PostgresDatabase
from wakeline_journal.postgres.retry import MIN_SILENCE_SECONDS
from wakeline_journal.records import Value
from wakeline_journal.relay import News

log = logging.getLogger("wakeline")

EVERYONE = ""
MAX_WAITING = 20_000
_PAYLOAD_BYTES = 7900
"""PostgreSQL takes less than 8,000."""
_RECONNECT_SECONDS = 1


class Look(Value, frozen=True, tag=True):
    """A hint to poll the journal: a session has new mail, or needs an owner."""


class Hello(Value, frozen=True, tag=True):
    """A worker has begun to listen, and has missed whatever was said before."""

    sender: str


class Follow(Value, frozen=True, tag=True):
    """A worker asks a session's owner for news of the session."""

    sender: str
    key: str
    live: bool
    afresh: bool


class Told(Value, frozen=True, tag=True):
    """News of a session, from its owner to a worker that follows it."""

    key: str
    news: News


Hint: TypeAlias = Look | Hello | Follow | Told
_decode = msgspec.json.Decoder(Hint).decode_lines


class Hints:
    """One worker's queue of outgoing hints, and its listener for incoming ones."""

    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._outbox = collections.deque[tuple[str, Hint]](maxlen=MAX_WAITING)
        self._posted = trio.Event()
        self._threads = trio.CapacityLimiter(2)

    def post(self, to: str, hint: Hint) -> None:
        """To the worker with that token, or to EVERYONE, ourselves included."""
        self._outbox.append((to, hint))
        self._posted.set()

    async def send(self) -> NoReturn:
        try:
            while True:
                await self._posted.wait()
                self._posted = trio.Event()
                await self._flush()
        finally:
            with trio.move_on_after(MIN_SILENCE_SECONDS) as last_chance:
                last_chance.shield = True
                await self._flush()  # a process that delivers one message leaves at once

    async def listen(self, hear: Callable[[Hint], None]) -> NoReturn:
        while True:
            try:
                connection = await trio.to_thread.run_sync(self._subscribe, limiter=self._threads)
                with contextlib.closing(connection):
                    self.post(EVERYONE, Hello(self._database.owner))
                    await self._receive(connection, hear)
            except psycopg.Error as error:
                log.debug("no hints from other workers for now: %s", error)
            await trio.sleep(_RECONNECT_SECONDS)

    async def _receive(self, connection: Connection, hear: Callable[[Hint], None]) -> NoReturn:
        while True:
            for notice in list(connection.notifies(timeout=0)):
                with contextlib.suppress(msgspec.DecodeError):  # from another release
                    for hint in _decode(notice.payload):
                        hear(hint)
            await trio.lowlevel.wait_readable(connection.fileno())

    def _subscribe(self) -> Connection:
        connection = self._database.connect(cancellable=True)
        try:
            if connection.is_pooled:
                raise psycopg.OperationalError("the address now leads to a pooler")
            for to in EVERYONE, self._database.owner:
                connection.execute(psycopg.sql.SQL("LISTEN {}").format(self._identifier(to)))
        except BaseException:
            connection.close()
            raise
        return connection

    def _identifier(self, to: str) -> psycopg.sql.Identifier:
        return psycopg.sql.Identifier(self._database.channel + to)

    async def _flush(self) -> None:
        posted, self._outbox = self._outbox, collections.deque(maxlen=MAX_WAITING)
        if not posted:
            return
        try:
            with contextlib.suppress(psycopg.Error):
                await trio.to_thread.run_sync(self._notify, posted, limiter=self._threads)
        except trio.Cancelled:
            self._outbox.extendleft(reversed(posted))  # for the last flush
            raise

    def _notify(self, posted: collections.deque[tuple[str, Hint]]) -> None:
        packets = list(_pack(posted))
        channels = [self._database.channel + to for to, _ in packets]
        with self._database.readers.connection() as connection:
            connection.execute(
                "SELECT count(pg_notify(channel, payload))"
                " FROM unnest($1::text[], $2::text[]) AS hint (channel, payload)",
                (channels, [payload.decode() for _, payload in packets]),
            )


def _pack(posted: collections.deque[tuple[str, Hint]]) -> Iterator[tuple[str, bytes]]:
    """As lines of JSON, in order for each addressee and without repeats."""
    payloads = collections.defaultdict[str, bytes](bytes)
    for to, hint in dict.fromkeys(posted):
        line = msgspec.json.encode(hint) + b"\n"
        if len(payloads[to]) + len(line) > _PAYLOAD_BYTES:
            yield to, payloads.pop(to)
        payloads[to] += line
    yield from payloads.items()

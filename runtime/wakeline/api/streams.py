"""The iterators that `session.follow` and `session.stream` give."""

import collections
from collections.abc import Awaitable, Callable
from typing import Generic, Self

from wakeline.api.agent import Output
from wakeline.api.result import NoOutput, Result, RunFailed
from wakeline.api.watching import RunWatch, wanting
from wakeline_actors.live.events import Event
from wakeline_actors.live.listener import LiveListener
from wakeline_journal.records.record import Record


class Follower:
    """A session's events, without end. It holds nothing that needs closing."""

    def __init__(self, listen: Callable[[], Awaitable[LiveListener]]) -> None:
        self._listen = listen
        self._listener: LiveListener | None = None
        self._ready = collections.deque[Event]()

    async def __aenter__(self) -> Self:
        self._listener = self._listener or await self._listen()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._listener = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._ready:
            self._listener = self._listener or await self._listen()
            self._ready += await self._listener.events()
        return self._ready.popleft()


class RunStream(Generic[Output]):
    """The events of the run that takes one message, until that run ends or waits.

    A failure or a limit raises RunFailed after the last event. Leaving early does not stop the run.
    """

    def __init__(self, start: Callable[[], Awaitable[tuple[RunWatch, LiveListener]]]) -> None:
        self._start = start
        self._started: tuple[RunWatch, LiveListener] | None = None
        self._ready = collections.deque[Event]()
        self._result: Result[Output] | None = None
        self._failure: RunFailed | None = None

    @property
    def result(self) -> Result[Output]:
        if self._result is None:
            raise NoOutput("a stream has its result once it has been read to its end")
        return self._result

    async def __aenter__(self) -> Self:
        self._started = self._started or await self._start()
        return self

    async def __aexit__(self, *error: object) -> None:
        pass

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._ready:
            if self._result:
                raise self._failure or StopAsyncIteration
            await self._fill()
        return self._ready.popleft()

    async def _fill(self) -> None:
        self._started = watch, listener = self._started or await self._start()
        with wanting(listener, watch.delivery):
            for event in await listener.events():
                if isinstance(event, Record):
                    await self._see(watch, event)
                mine = isinstance(event, Record) and event.seq == watch.input
                if watch.admitted or mine or self._result:
                    self._ready.append(event)
                if self._result:
                    return

    async def _see(self, watch: RunWatch, record: Record) -> None:
        try:
            self._result = await watch.see(record)
        except RunFailed as failure:
            self._result, self._failure = failure.result, failure

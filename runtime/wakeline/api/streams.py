"""The iterators that `session.follow` and `session.stream` give."""

import abc
import collections
from collections.abc import Awaitable, Callable
from typing import Generic, Self

import trio

from wakeline.api.address import Address
from wakeline.api.agent import Output
from wakeline.api.result import NoOutput, Result, RunFailed
from wakeline.api.run_watch import RunWatch
from wakeline.bridge.loop_dispatch import Dispatch, on_runtime_loop
from wakeline_actors.live.channel import Channel
from wakeline_actors.live.events import Event
from wakeline_actors.live.listener import LiveListener
from wakeline_journal.records import Record


class Events(abc.ABC):
    """It holds nothing that needs closing, so `async with` is optional."""

    def __init__(self, dispatch: Dispatch | None) -> None:
        self.dispatch = dispatch
        self._ready = collections.deque[Event]()
        self._turn = trio.Lock()
        self.at_rest: LiveListener | None = None
        """The listener, while no step uses it and all that it gives may go to the reader."""
        self._steps = 0

    async def __aenter__(self) -> Self:
        await self._alone(self._begin)
        return self

    async def __aexit__(self, *error: object) -> None:
        return None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._ready:
            await self._more()
        if not self._ready:
            raise StopAsyncIteration
        return self._ready.popleft()

    async def batch(self) -> list[Event]:
        """All the events that are ready, waiting for at least one. Empty only at the end."""
        if not self._ready:
            await self._more()
        return [self._ready.popleft() for _ in range(len(self._ready))]

    async def _more(self) -> None:
        while self.at_rest and (text := self.at_rest.new_text()) is not None:
            if text:
                return self._ready.extend(text)
            if self.dispatch is None:
                await self.at_rest.channel.wait(eager=True)
            elif (woken := self.dispatch.until_woken(self.at_rest.wake_at_news)) is not None:
                await woken
            else:
                break
        self.at_rest, self._steps = None, self._steps + 1
        try:
            await self._alone(self._fill)
        finally:
            self._steps -= 1
        self.at_rest = None if self._steps else self._caught_up()

    @on_runtime_loop
    async def _alone(self, step: Callable[[], Awaitable[object]]) -> None:
        """A reader on another loop can give up, and ask again, before its last step has ended."""
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            self._turn.acquire_nowait()
        except trio.WouldBlock:
            await self._turn.acquire()
        try:
            if not self._ready:
                await step()
        finally:
            self._turn.release()

    @abc.abstractmethod
    async def _begin(self) -> object: ...

    @abc.abstractmethod
    async def _fill(self) -> None:
        """Events go straight into `_ready`, so that a reader who is cancelled loses none."""

    @abc.abstractmethod
    def _caught_up(self) -> LiveListener | None:
        """The listener, if its next text is the reader's next event."""


class Follower(Events):
    """A session's events, without end."""

    def __init__(
        self, address: Address, listen: Callable[[Channel], LiveListener], dispatch: Dispatch | None
    ) -> None:
        super().__init__(dispatch)
        self._address = address
        self._listen = listen
        self._listener: LiveListener | None = None
        self._is_checked = False
        """Whether the session exists, with the handle's agent and context."""

    async def _begin(self) -> LiveListener:
        if self._listener is None:
            info = await self._address.find()
            self._listener = self._listen(self._address.channel(info.number if info else 0))
            self._is_checked = info is not None
        return self._listener

    async def _fill(self) -> None:
        listener = await self._begin()
        if not self._is_checked:
            if listener.seq:  # only a session that exists has records to go on from
                await self._address.info()
            await self._address.once_opened(listener.channel)
            self._is_checked = True
        self._ready.extend(await listener.events())

    def _caught_up(self) -> LiveListener | None:
        return self._listener


class RunStream(Events, Generic[Output]):
    """The events of the run that takes one message, until that run ends or waits.

    A failure or a limit raises RunFailed after the last event. Leaving early does not stop the run.
    """

    def __init__(
        self,
        start: Callable[[], Awaitable[tuple[RunWatch, LiveListener]]],
        dispatch: Dispatch | None,
    ) -> None:
        super().__init__(dispatch)
        self._start = start
        self._started: tuple[RunWatch, LiveListener] | None = None
        self._unseen = collections.deque[Event]()
        self._result: Result[Output] | None = None
        self._failure: RunFailed | None = None
        self._is_over = False

    @property
    def result(self) -> Result[Output]:
        if self._result is None:
            raise NoOutput("a stream has its result once it has been read to its end")
        return self._result

    async def _begin(self) -> tuple[RunWatch, LiveListener]:
        self._started = self._started or await self._start()
        return self._started

    async def _more(self) -> None:
        if not self._is_over:
            await super()._more()
        if self._failure and not self._ready:
            raise self._failure

    def _caught_up(self) -> LiveListener | None:
        if self._started is None or self._result or self._unseen:
            return None
        watch, listener = self._started
        return listener if watch.admitted else None

    async def _fill(self) -> None:
        watch, listener = await self._begin()
        with listener.wanting(watch.delivery):
            while not self._result and (self._unseen or not self._ready):
                if not self._unseen:
                    self._unseen += await listener.events()
                event, mine = self._unseen[0], False
                if watch.heeds(event):
                    await self._see(watch, event)
                    mine = event.seq == watch.input
                self._unseen.popleft()
                if watch.admitted or mine or self._result:
                    self._ready.append(event)
        self._is_over = self._result is not None

    async def _see(self, watch: RunWatch, record: Record) -> None:
        try:
            self._result = await watch.see(record)
        except RunFailed as failure:
            self._result, self._failure = failure.result, failure

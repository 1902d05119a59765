"""Lets an asyncio program use what runs on a Trio thread."""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic

import trio

from wakeline.bridge.host import Link
from wakeline.bridge.loop_dispatch import Arm
from wakeline.bridge.portal import Held, Portal, PortalCall
from wakeline_journal.errors import InvalidInput, RuntimeClosed, check_not_forked


class AsyncioBridge(Generic[Held]):
    """Holds a runtime or a journal open on a Trio thread, for `async with` under asyncio."""

    def __init__(
        self,
        opening: Callable[[], AbstractAsyncContextManager[Held]],
        parent: Portal[Any] | None = None,
    ) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._waiting = set[asyncio.Future[Any]]()

        def open_linked() -> AbstractAsyncContextManager[Held]:
            self._link = Link(loop)
            return opening()

        self.portal = Portal(open_linked, lambda start: self._link.run(start), parent)
        self.closed = asyncio.wrap_future(self.portal.closed)
        self.closed.add_done_callback(self._turn_away)

    async def __aenter__(self) -> Held:
        try:
            return await asyncio.wrap_future(self.portal.opened)
        except BaseException:
            self.portal.abort()
            await asyncio.shield(self.closed)
            raise

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        # asyncio delivers a Ctrl-C as a cancel. A second one cuts the tools off at once.
        self.portal.leave(interrupted=isinstance(error, asyncio.CancelledError | KeyboardInterrupt))
        try:
            if os.getpid() == self.portal.process:
                await asyncio.shield(self.closed)
        finally:
            self.portal.abort()

    def __call__(self, function: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        check_not_forked(self.portal.process)
        if self.portal.is_inside:
            return function()
        if trio.lowlevel.in_trio_task():
            raise InvalidInput("this runtime was opened under asyncio; under Trio, open another")
        if asyncio.get_running_loop() is self._loop and not self.closed.done():
            return self._batched(function)
        return asyncio.wrap_future(self.portal.submit(function))

    def until_woken(self, arm: Arm) -> Awaitable[None] | None:
        check_not_forked(self.portal.process)
        if threading.get_ident() != self._thread:
            return None
        future = self._loop.create_future()
        wake = functools.partial(_finish, future)
        if not arm(functools.partial(self._link.to_asyncio, wake)):
            wake()
        return future

    async def _batched(self, function: Callable[[], Awaitable[Any]]) -> Any:
        link, future = self._link, self._loop.create_future()
        call = PortalCall(function, future, link.to_asyncio)
        link.to_trio(functools.partial(self.portal.start, call))
        self._waiting.add(future)
        try:
            return await future
        except asyncio.CancelledError:
            link.to_trio(call.scope.cancel)
            raise
        finally:
            self._waiting.remove(future)

    def _turn_away(self, _: object) -> None:
        """Their calls came too late for the Trio thread to see them."""
        for future in self._waiting:
            if not future.done():
                future.set_exception(RuntimeClosed())


def _finish(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)

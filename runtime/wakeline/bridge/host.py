"""Runs users' async functions on an asyncio loop, on behalf of the Trio thread."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wakeline.bridge.call_batcher import Callback, CallBatcher
from wakeline_actors.core.builders import MAY_HAVE_RUN
from wakeline_actors.tools.protocol import ToolError

_CLEAN_UP_SECONDS = 5


class Link:
    """Both ways between the Trio run in which it is made and an asyncio loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._token = trio.lowlevel.current_trio_token()
        self.to_asyncio = CallBatcher(self._on_trio, self.on_asyncio).send
        self.to_trio = CallBatcher(loop.call_soon, self._on_trio).send

    async def run(self, start: Callable[[], Awaitable[Any]]) -> Any:
        """Context variables go with the call. A cancel cancels it, and gives it a moment to end."""
        done, context = trio.Event(), contextvars.copy_context()
        tasks: list[asyncio.Task[tuple[Any, BaseException | None]]] = []

        def begin() -> None:
            tasks.append(self.loop.create_task(_capture(start), context=context))
            tasks[0].add_done_callback(lambda _: self.to_trio(done.set))

        if self.loop.is_closed():
            raise ToolError("The call was not run: its event loop has been closed.")
        self.to_asyncio(begin)
        try:
            await done.wait()
        except trio.Cancelled:
            self.to_asyncio(lambda: tasks[0].cancel())
            with trio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
                await done.wait()
            raise
        if tasks[0].cancelled():
            raise ToolError("The call was cancelled by its event loop." + MAY_HAVE_RUN)
        result, error = tasks[0].result()
        if error is not None:
            raise error
        return result

    def _on_trio(self, callback: Callback) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback)

    def on_asyncio(self, callback: Callback) -> None:
        """From any thread, and at once."""
        with contextlib.suppress(RuntimeError):  # it has been closed
            self.loop.call_soon_threadsafe(callback)


async def _capture(start: Callable[[], Awaitable[Any]]) -> tuple[Any, BaseException | None]:
    try:
        return await start(), None
    except (Exception, SystemExit) as error:  # a task's SystemExit would stop the whole loop
        return None, error


class SpareLoop:
    """For a program with no loop of its own. Its thread starts with the first async function."""

    def __init__(self) -> None:
        self._link: Link | None = None
        self._stop = asyncio.Event()
        self.thread: threading.Thread | None = None

    async def __call__(self, start: Callable[[], Awaitable[Any]]) -> Any:
        if self._link is None:
            self._link = Link(loop := asyncio.new_event_loop())
            serve = functools.partial(self._serve, loop)
            self.thread = threading.Thread(target=serve, name="wakeline asyncio", daemon=True)
            self.thread.start()
        return await self._link.run(start)

    def close(self) -> None:
        if self._link:
            self._link.on_asyncio(self._stop.set)

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._stop.wait())

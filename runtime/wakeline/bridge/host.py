"""Runs users' async functions on an asyncio loop, on behalf of the Trio thread."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wakeline_actors.session.decide import MAY_HAVE_RUN
from wakeline_actors.tools.protocol import ToolError

_CLEAN_UP_SECONDS = 5


async def run_on(loop: asyncio.AbstractEventLoop, start: Callable[[], Awaitable[Any]]) -> Any:
    """Context variables go with the call. A cancel cancels it, and gives it a moment to end."""
    token, done = trio.lowlevel.current_trio_token(), trio.Event()
    tasks: list[asyncio.Task[tuple[Any, BaseException | None]]] = []

    def finished(_: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    def begin() -> None:
        tasks.append(loop.create_task(_capture(start)))
        tasks[0].add_done_callback(finished)

    loop.call_soon_threadsafe(begin)
    try:
        await done.wait()
    except trio.Cancelled:
        with contextlib.suppress(RuntimeError), trio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())  # raises if the loop has closed
            await done.wait()
        raise
    if tasks[0].cancelled():
        raise ToolError("The call was cancelled by its event loop." + MAY_HAVE_RUN)
    result, error = tasks[0].result()
    if error:
        raise error
    return result


async def _capture(start: Callable[[], Awaitable[Any]]) -> tuple[Any, BaseException | None]:
    try:
        return await start(), None
    except (Exception, SystemExit) as error:  # a task's SystemExit would stop the whole loop
        return None, error


class SpareLoop:
    """For a program with no loop of its own. Its thread starts with the first async function."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop = asyncio.Event()
        self.thread: threading.Thread | None = None

    async def __call__(self, start: Callable[[], Awaitable[Any]]) -> Any:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self.thread = threading.Thread(target=self._serve, name="wakeline asyncio", daemon=True)
            self.thread.start()
        return await run_on(self._loop, start)

    def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._stop.set)

    def _serve(self) -> None:
        loop = self._loop
        assert loop
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._stop.wait())

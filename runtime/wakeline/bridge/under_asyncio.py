"""Opens a runtime for an asyncio program."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from wakeline.bridge.host import run_on
from wakeline.bridge.portal import Portal

if TYPE_CHECKING:
    from wakeline.api.runtime import Runtime


@contextlib.asynccontextmanager
async def open_bridged(
    opening: Callable[[], AbstractAsyncContextManager["Runtime"]],
) -> AsyncIterator["Runtime"]:
    portal = Portal(opening, functools.partial(run_on, asyncio.get_running_loop()))

    def cross(call: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        return call() if portal.is_inside else asyncio.wrap_future(portal.submit(call))

    try:
        runtime = await asyncio.wrap_future(portal.opened)
        runtime.cross = cross
        yield runtime
    except (asyncio.CancelledError, KeyboardInterrupt):
        portal.abort()
        raise
    finally:
        portal.leave()
        try:
            await asyncio.wrap_future(portal.closed)
        finally:
            portal.abort()

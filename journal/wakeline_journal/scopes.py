"""A nursery for background services that does not show through to the code inside it."""

import contextlib
from collections.abc import AsyncIterator

import trio


@contextlib.asynccontextmanager
async def open_service_nursery() -> AsyncIterator[trio.Nursery]:
    """Cancels its tasks when the block ends, and lets a lone exception out bare.

    Without this, an error in a user's `async with` body would reach them in nested groups.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
        return
    except BaseExceptionGroup as group:
        _, errors = group.split(trio.Cancelled)
        if errors is None:
            raise
        # The cancel is raised again at the next checkpoint, so the errors can go on alone.
        error = errors.exceptions[0] if len(errors.exceptions) == 1 else errors
    raise error  # outside the handler, so that the group does not become its context


def first_of(error: BaseException) -> BaseException:
    """The first exception in any nest of groups. One failure is often raised in several tasks."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error

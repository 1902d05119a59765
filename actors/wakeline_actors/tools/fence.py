"""Stops a tool from starting if its session was lost while it waited for a thread or a loop."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import attrs

from wakeline_actors.callbacks import call_user


class _OwnershipUncertain(Exception):
    """The session may have been taken over. The tool has not begun."""


@attrs.define
class Fence:
    """Checks that the session is still ours just before a tool's function starts.

    Create it before the tool's start is committed.
    """

    _assurance: Callable[[], Callable[[], bool] | None]
    _confirm: Callable[[], Awaitable[None]]
    """Raises OwnershipLost unless the session is still ours."""
    _holds: Callable[[], bool] | None = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._holds = self._assurance()

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        while self._holds:
            try:
                return await call_user(_guarded(function, self._holds), *args, **kwargs)
            except _OwnershipUncertain:
                self._holds = self._assurance()
            await self._confirm()
        return await call_user(function, *args, **kwargs)


def _guarded(function: Callable[..., Any], holds: Callable[[], bool]) -> Callable[..., Any]:
    def plain(*args: Any, **kwargs: Any) -> Any:
        if not holds():
            raise _OwnershipUncertain
        return function(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    return functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain)

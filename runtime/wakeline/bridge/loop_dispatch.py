"""Lets one API serve Trio and asyncio: under asyncio, each call crosses to the runtime's thread."""

import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeAlias, TypeVar, cast

Arm: TypeAlias = Callable[[Callable[[], object]], bool]
"""Takes a function for the runtime's thread to call later, and says whether to wait for that."""
Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])


class Dispatch(Protocol):
    """The way from the caller's loop to the runtime's."""

    def __call__(self, function: Callable[[], Awaitable[Any]]) -> Awaitable[Any]: ...

    def until_woken(self, arm: Arm) -> Awaitable[None] | None:
        """Waits with no task on the runtime's loop. None if the caller's loop cannot."""


def on_runtime_loop(method: Method) -> Method:
    """For a method of an object that has `dispatch`, which is None under Trio."""

    @functools.wraps(method)
    async def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.dispatch is None:
            return await method(self, *args, **kwargs)
        return await self.dispatch(functools.partial(method, self, *args, **kwargs))

    return cast(Method, call)

"""Lets one API serve Trio and asyncio: under asyncio, each call crosses to the runtime's thread."""

import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias, TypeVar, cast

Dispatch: TypeAlias = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])


def on_runtime_loop(method: Method) -> Method:
    """For a method of an object that has `dispatch`, which is None under Trio."""

    @functools.wraps(method)
    async def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.dispatch is None:
            return await method(self, *args, **kwargs)
        return await self.dispatch(functools.partial(method, self, *args, **kwargs))

    return cast(Method, call)

"""The one way in which users' functions are called: tools, hooks, policies and subscribers."""

import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

import trio

F = TypeVar("F", bound=Callable[..., Any])
Host: TypeAlias = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
HOST = trio.lowlevel.RunVar[Host | None]("wakeline host", default=None)
"""Where users' async functions run, if the program's own loop is not this one."""

IN_TOOL = contextvars.ContextVar("wakeline tool", default=False)
"""Whether the code that is running was called by a tool."""

MAX_THREADS = 256
# Apart from Trio's default limiter, so that blocked tools cannot starve anything else.
_threads = trio.lowlevel.RunVar[trio.CapacityLimiter]("wakeline threads")


def native(function: F) -> F:
    """Marks an async function of our own, which needs Trio whatever loop the caller runs."""
    function.__dict__["needs_trio"] = True
    return function


async def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function; run a plain one in a thread, which a cancel abandons.

    Whatever it raises comes out as an Exception, so that it cannot stop other sessions.
    """
    try:
        return await _call(function, functools.partial(function, *args, **kwargs))
    except BaseException as raised:
        error = _alone(raised)
        if isinstance(error, Exception) or _is_ours(error):
            if error is raised:
                raise
            raise error from error.__cause__
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def _alone(error: BaseException) -> BaseException:
    """A nursery in the function may have wrapped it."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def _is_ours(error: BaseException) -> bool:
    kinds = trio.Cancelled, KeyboardInterrupt, GeneratorExit
    return (
        bool(error.subgroup(kinds))
        if isinstance(error, BaseExceptionGroup)
        else isinstance(error, kinds)
    )


async def _call(function: Callable[..., Any], call: Callable[[], Any]) -> Any:
    host = HOST.get()
    if host and getattr(function, "needs_trio", False):
        host = None
    if inspect.iscoroutinefunction(function):
        return await (host(call) if host else call())
    # In a list, since Trio refuses a thread's coroutine, and a lambda may well give one.
    [result] = await trio.to_thread.run_sync(
        lambda: [call()], abandon_on_cancel=True, limiter=_limiter()
    )
    if inspect.isawaitable(result):
        return await (host(lambda: result) if host else result)
    return result


async def adopt(context: contextvars.Context) -> None:
    """Give this task, and the users' functions that it calls, another's context variables."""
    trio.lowlevel.current_task().context = context.copy()
    await trio.lowlevel.cancel_shielded_checkpoint()  # it holds from the task's next step


def _limiter() -> trio.CapacityLimiter:
    try:
        return _threads.get()
    except LookupError:
        _threads.set(trio.CapacityLimiter(MAX_THREADS))
        return _threads.get()

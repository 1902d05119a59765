"""The one way in which users' functions are called: tools, hooks, policies and subscribers."""

import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

import trio

from wakeline_actors.threads import run_in_thread

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Host: TypeAlias = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
HOST = trio.lowlevel.RunVar[Host | None]("wakeline host", default=None)
"""Where users' async functions run, if the program's own loop is not this one."""

IN_TOOL = contextvars.ContextVar("wakeline tool", default=False)
"""Whether the code that is running was called by a tool."""

_SMALL_VALUES = 2000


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
        error = _unwrapped(raised)
        if isinstance(error, Exception) or _is_ours(error):
            if error is raised:
                raise
            raise error from error.__cause__
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def _unwrapped(error: BaseException) -> BaseException:
    """Unwrap an error that a nursery in the function has put in groups of one."""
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
    # The result is wrapped in a list, because Trio refuses a coroutine as a thread's result and a
    # lambda may well return one.
    [result] = await run_in_thread(function, lambda: [call()])
    if inspect.isawaitable(result):
        return await (host(lambda: result) if host else result)
    return result


async def adopt(context: contextvars.Context) -> None:
    """Give this task, and the users' functions that it calls, another's context variables."""
    trio.lowlevel.current_task().context = context.copy()
    await trio.lowlevel.cancel_shielded_checkpoint()  # it holds from the task's next step


async def convert(
    function: Callable[[Any], T], value: object, *, small: tuple[type, ...] = ()
) -> T:
    """Call a function that walks a user's value, in a thread unless the value is plainly small.

    `small` are types that the function does not look into.
    """
    if _is_small(value, (str, int, float, *small)):
        return function(value)
    with trio.CancelScope(shield=True):  # whatever made the value has had its effect
        return await trio.to_thread.run_sync(function, value)
    raise AssertionError("nothing cancels this scope")


def _is_small(value: object, leaves: tuple[type, ...]) -> bool:
    """Whether a value is cheap to walk. A type that JSON lacks may hide any amount of data."""
    unseen = [value]
    for each in unseen:
        if type(each) is dict or type(each) is list or type(each) is tuple:
            if len(unseen) + len(each) > _SMALL_VALUES:
                return False
            unseen += each.values() if isinstance(each, dict) else each
        elif not (each is None or isinstance(each, leaves)):
            return False
    return True

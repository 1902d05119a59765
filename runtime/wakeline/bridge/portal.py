"""A Trio thread that holds a runtime open, and takes calls from other threads."""

import atexit
import contextlib
import contextvars
import functools
import operator
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, Protocol, TypeVar

import attrs
import trio

from wakeline.bridge.call_batcher import Soon
from wakeline_actors.callbacks import HOST, Host
from wakeline_journal.errors import RuntimeClosed, check_not_forked
from wakeline_journal.scopes import open_service_nursery

T = TypeVar("T")
Held = TypeVar("Held")


class _Future(Protocol):
    """Of asyncio or of threads."""

    def done(self) -> bool: ...

    def set_result(self, result: Any, /) -> None: ...

    def set_exception(self, error: BaseException, /) -> None: ...


@attrs.define
class PortalCall:
    """A function for the Trio thread to run, with the context variables of whoever made this."""

    _function: Callable[[], Awaitable[Any]]
    _future: _Future
    _reply: Soon = operator.call
    """Makes a call on a thread that may touch the future."""
    scope: trio.CancelScope = attrs.field(factory=trio.CancelScope)
    context: contextvars.Context = attrs.field(factory=contextvars.copy_context)

    async def run(self) -> None:
        try:
            with self.scope:
                self.settle(await self._function(), None)
        except Exception as error:
            self.settle(None, error)
        except BaseException:
            self.settle(None, RuntimeClosed())
            raise

    def settle(self, result: Any, error: Exception | None) -> None:
        self._reply(functools.partial(self._settle, result, error))

    def _settle(self, result: Any, error: Exception | None) -> None:
        if self._future.done():
            return
        with contextlib.suppress(InvalidStateError):  # another thread has just cancelled it
            if error is not None:
                self._future.set_exception(error)
            else:
                self._future.set_result(result)


class Portal(Generic[Held]):
    def __init__(
        self, opening: Callable[[], AbstractAsyncContextManager[Held]], host: Host
    ) -> None:
        self._host = host
        self.opened = Future[Held]()
        self.closed = Future[None]()
        self._leave = trio.Event()
        self._interrupted = False
        self._scope = trio.CancelScope()
        self._nursery: trio.Nursery | None = None
        self._token = Future[trio.lowlevel.TrioToken]()
        for future in self.opened, self.closed:
            future.set_running_or_notify_cancel()  # so that a waiter's cancel cannot cancel them
        context = contextvars.copy_context()
        self._thread = threading.Thread(
            target=context.run, args=(self._run, opening, host), name="wakeline", daemon=True
        )
        self.process = os.getpid()
        atexit.register(self._close_at_exit)
        self._thread.start()

    @property
    def is_inside(self) -> bool:
        return threading.get_ident() == self._thread.ident

    @property
    def would_deadlock(self) -> bool:
        """Whether this thread is one that the runtime needs, and so must not wait for it."""
        return self.is_inside or threading.current_thread() is getattr(self._host, "thread", None)

    def submit(self, function: Callable[[], Awaitable[T]]) -> Future[T]:
        """`start`, from any thread. Cancelling the future cancels the function."""
        check_not_forked(self.process)
        call = PortalCall(function, future := Future[T]())
        future.add_done_callback(lambda done: done.cancelled() and self._soon(call.scope.cancel))
        if not self._soon(self.start, call):
            future.set_exception(RuntimeClosed())
        return future

    def start(self, call: PortalCall) -> None:
        """Only from the Trio thread."""
        if self._nursery:
            call.context.run(self._nursery.start_soon, call.run)
        else:
            call.settle(None, RuntimeClosed())

    def leave(self, *, interrupted: bool = False) -> None:
        self._interrupted = interrupted
        self._soon(self._leave.set)

    def abort(self) -> None:
        """Leave with no grace."""
        self._soon(self._scope.cancel)

    def wait_until_closed(self) -> None:
        """In a forked child there is no thread to wait for, and the runtime is the parent's."""
        if os.getpid() == self.process:
            self.closed.result()

    def _close_at_exit(self) -> None:
        """For a runtime that the program left open. After this, its thread would never run."""
        self.leave()
        with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread at this point
            self.wait_until_closed()

    def _soon(self, function: Callable[..., object], *args: Any) -> bool:
        if os.getpid() != self.process:
            return False
        try:
            self._token.result().run_sync_soon(function, *args)
        except trio.RunFinishedError:
            return False
        return True

    def _run(self, opening: Callable[[], AbstractAsyncContextManager[Held]], host: Host) -> None:
        try:
            trio.run(self._main, opening, host)
        except BaseException as error:
            (self.closed if self.opened.done() else self.opened).set_exception(error)
        atexit.unregister(self._close_at_exit)
        if not self.closed.done():
            self.closed.set_result(None)

    async def _main(
        self, opening: Callable[[], AbstractAsyncContextManager[Held]], host: Host
    ) -> None:
        self._token.set_result(trio.lowlevel.current_trio_token())
        HOST.set(host)
        with self._scope, contextlib.suppress(KeyboardInterrupt):
            async with open_service_nursery() as self._nursery:
                try:
                    async with opening() as held:
                        self.opened.set_result(held)
                        await self._leave.wait()
                        if self._interrupted:
                            raise KeyboardInterrupt  # as the runtime would see it under Trio
                finally:
                    self._nursery = None

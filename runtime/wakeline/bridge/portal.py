"""A Trio thread that holds a runtime open, and takes calls from other threads."""

import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

import trio

from wakeline_actors.callbacks import HOST, Host
from wakeline_journal.errors import RuntimeClosed
from wakeline_journal.scopes import open_service_nursery

T = TypeVar("T")
Held = TypeVar("Held")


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
        self._thread.start()

    @property
    def is_inside(self) -> bool:
        return threading.get_ident() == self._thread.ident

    @property
    def would_deadlock(self) -> bool:
        """Whether this thread is one that the runtime needs, and so must not wait for it."""
        return self.is_inside or threading.current_thread() is getattr(self._host, "thread", None)

    def submit(self, function: Callable[..., Awaitable[T]], *args: Any) -> Future[T]:
        """Run a function on the Trio thread, with the caller's context variables.

        Cancelling the future cancels it.
        """
        future, scope = Future[T](), trio.CancelScope()
        future.add_done_callback(lambda done: done.cancelled() and self._soon(scope.cancel))
        context = contextvars.copy_context()
        if not self._soon(context.run, self._start, future, scope, function, args):
            future.set_exception(RuntimeClosed())
        return future

    def leave(self, *, interrupted: bool = False) -> None:
        self._interrupted = interrupted
        self._soon(self._leave.set)

    def abort(self) -> None:
        """Leave with no grace."""
        self._soon(self._scope.cancel)

    def _soon(self, function: Callable[..., object], *args: Any) -> bool:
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

    def _start(self, future: Future[Any], *call: Any) -> None:
        if self._nursery:
            self._nursery.start_soon(self._call, future, *call)
        else:
            _settle(future.set_exception, RuntimeClosed())

    async def _call(
        self,
        future: Future[T],
        scope: trio.CancelScope,
        function: Callable[..., Awaitable[T]],
        args: tuple[Any, ...],
    ) -> None:
        try:
            with scope:
                _settle(future.set_result, await function(*args))
        except Exception as error:
            _settle(future.set_exception, error)
        finally:
            if not future.done():
                _settle(future.set_exception, RuntimeClosed())


def _settle(setter: Callable[[Any], None], value: object) -> None:
    with contextlib.suppress(InvalidStateError):  # the caller has just cancelled
        setter(value)

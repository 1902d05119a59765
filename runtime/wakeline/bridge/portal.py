"""A Trio thread that holds a runtime open, and takes calls from other threads."""

import atexit
import contextlib
import contextvars
import functools
import operator
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, Protocol, TypeVar

import attrs
import trio

from wakeline.bridge.call_batcher import Soon
from wakeline_actors.callbacks import HOST, Host
from wakeline_journal.errors import InvalidInput, RuntimeClosed, check_not_forked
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
        except (Exception, SystemExit) as error:  # the exit is the caller's, not the runtime's
            self.settle(None, error)
        except BaseException:
            self.settle(None, RuntimeClosed())
            raise

    def settle(self, result: Any, error: BaseException | None) -> None:
        self._reply(functools.partial(self._settle, result, error))

    def _settle(self, result: Any, error: BaseException | None) -> None:
        if self._future.done():
            return
        with contextlib.suppress(InvalidStateError):  # another thread has just cancelled it
            if error is not None:
                self._future.set_exception(error)
            else:
                self._future.set_result(result)


class Portal(Generic[Held]):
    """Holds a resource open on a Trio thread: a new one, or that of a `parent`."""

    def __init__(
        self,
        opening: Callable[[], AbstractAsyncContextManager[Held]],
        host: Host,
        parent: "Portal[Any] | None" = None,
    ) -> None:
        self._host: Host = parent._host if parent else host
        self.opened = Future[Held]()
        self.closed = Future[None]()
        self.process = os.getpid()
        self._leave = trio.Event()
        self._interrupted = False
        self._scope = trio.CancelScope()
        self._nursery: trio.Nursery | None = None
        self._token: Future[trio.lowlevel.TrioToken] = parent._token if parent else Future()
        for future in self.opened, self.closed:
            future.set_running_or_notify_cancel()  # so that a waiter's cancel cannot cancel them
        atexit.register(self._close_at_exit)
        if parent:
            self._thread: threading.Thread = parent._thread
            holding = parent.submit(functools.partial(self._hold, opening))
            holding.add_done_callback(lambda done: self._finish(done.exception()))
        else:
            run = functools.partial(contextvars.copy_context().run, self._run, opening)
            self._thread = threading.Thread(target=run, name="wakeline", daemon=True)
            self._thread.start()

    @property
    def is_inside(self) -> bool:
        return threading.get_ident() == self._thread.ident

    def check_may_block(self) -> None:
        check_not_forked(self.process)
        if self.is_inside or threading.current_thread() is getattr(self._host, "thread", None):
            raise InvalidInput(
                "an async function cannot use a blocking runtime; make it a plain def"
            )

    def wait(self, function: Callable[[], Awaitable[T]]) -> T:
        """`submit`, and block until it is done."""
        self.check_may_block()
        future = self.submit(function)
        try:
            return future.result()
        finally:
            future.cancel()  # after a Ctrl-C; the run itself goes on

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
        if getattr(self._host, "thread", True):
            self.abort()  # asyncio's executors are gone, so an async tool could only fail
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

    def _run(self, opening: Callable[[], AbstractAsyncContextManager[Held]]) -> None:
        async def main() -> None:
            self._token.set_result(trio.lowlevel.current_trio_token())
            HOST.set(self._host)
            await self._hold(opening)

        try:
            trio.run(main)
        except BaseException as error:
            self._finish(error)
        else:
            self._finish(None)

    def _finish(self, error: BaseException | None) -> None:
        atexit.unregister(self._close_at_exit)
        if error:
            (self.closed if self.opened.done() else self.opened).set_exception(error)
        if not self.closed.done():
            self.closed.set_result(None)

    async def _hold(self, opening: Callable[[], AbstractAsyncContextManager[Held]]) -> None:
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


@contextlib.contextmanager
def open_blocking_portal(
    opening: Callable[[], AbstractAsyncContextManager[Held]], parent: Portal[Any] | None = None
) -> Iterator[tuple[Portal[Held], Held]]:
    """For code with no event loop. Users' async functions run on an asyncio loop of its own."""
    from wakeline.bridge.host import SpareLoop  # Trio programs need not import asyncio

    loop, interrupted = SpareLoop(), False
    portal = Portal(opening, loop, parent)
    try:
        yield portal, portal.opened.result()
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        portal.leave(interrupted=interrupted)
        with contextlib.closing(loop):
            try:
                portal.wait_until_closed()
            finally:
                portal.abort()

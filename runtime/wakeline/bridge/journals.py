"""A journal as asyncio and blocking code hold it, and functions that take one on any loop."""

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import trio

from wakeline.bridge.loop_dispatch import Dispatch
from wakeline.bridge.portal import Portal
from wakeline_journal.errors import InvalidInput, RuntimeClosed
from wakeline_journal.protocol import Journal

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_BATCH_SECONDS = 0.02


class JournalProxy:
    """Has the methods of a `Journal`, and runs each on the Trio thread that holds it."""

    def __init__(self, inner: Journal, portal: Portal[Any]) -> None:
        self.inner = inner
        self.portal = portal

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.inner, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *args, **kwargs: self.run(functools.partial(found, *args, **kwargs))

    def run(self, function: Callable[[], Awaitable[Any]]) -> Any:
        raise NotImplementedError

    def iterate(self, items: AsyncGenerator[Any, None]) -> Any:
        raise NotImplementedError


class AsyncioJournal(JournalProxy):
    """A `Journal` under asyncio."""

    def __init__(self, inner: Journal, portal: Portal[Any], dispatch: Dispatch) -> None:
        super().__init__(inner, portal)
        self._dispatch = dispatch

    async def run(self, function: Callable[[], Awaitable[Any]]) -> Any:
        return await self._dispatch(function)

    async def iterate(self, items: AsyncGenerator[Any, None]) -> AsyncIterator[Any]:
        batches = _Batches(items)
        try:
            while batch := await self.run(batches.next):
                for item in batch:
                    yield item
        finally:
            with contextlib.suppress(RuntimeClosed):
                await self.run(batches.close)


class BlockingJournal(JournalProxy):
    """A journal for code with no event loop. Whatever is given it blocks, and needs no `await`."""

    def run(self, function: Callable[[], Awaitable[Any]]) -> Any:
        return self.portal.wait(function)

    def iterate(self, items: AsyncGenerator[Any, None]) -> Iterator[Any]:
        batches = _Batches(items)
        try:
            while batch := self.run(batches.next):
                yield from batch
        finally:
            with contextlib.suppress(RuntimeClosed, InvalidInput):  # any thread may collect it
                self.run(batches.close)


class _Batches:
    """Reads an iterator in batches, since a hop between threads costs more than an item."""

    def __init__(self, items: AsyncGenerator[Any, None]) -> None:
        self._items = items
        self._error: Exception | None = None

    async def next(self) -> list[Any]:
        """Empty at the end. An error is raised only after the items that came before it."""
        batch, deadline = [], trio.current_time() + _BATCH_SECONDS
        try:
            async for item in self._items:
                batch.append(item)
                if trio.current_time() > deadline:
                    break
        except Exception as error:
            self._error = error
        if self._error and not batch:
            raise self._error
        return batch

    async def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # a cancelled read is ending it by itself
            await self._items.aclose()


class JournalFunction(Protocol[P, T_co]):
    @overload
    def __call__(self, journal: BlockingJournal, /, *args: P.args, **kwargs: P.kwargs) -> T_co: ...
    @overload
    def __call__(
        self, journal: Journal, /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T_co]: ...


class JournalGenerator(Protocol[P, T_co]):
    @overload
    def __call__(
        self, journal: BlockingJournal, /, *args: P.args, **kwargs: P.kwargs
    ) -> Iterator[T_co]: ...
    @overload
    def __call__(
        self, journal: Journal, /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncIterator[T_co]: ...


@overload
def on_any_loop(
    function: Callable[Concatenate[Journal, P], AsyncIterator[T]],
) -> JournalGenerator[P, T]: ...
@overload
def on_any_loop(
    function: Callable[Concatenate[Journal, P], Awaitable[T]],
) -> JournalFunction[P, T]: ...
def on_any_loop(function: Callable[..., Any]) -> Any:
    """For a Trio function or generator of a journal. It runs on the loop of the one it is given."""

    @functools.wraps(function)
    def call(journal: Journal | JournalProxy, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(journal, JournalProxy):
            return function(journal, *args, **kwargs)
        start = functools.partial(function, journal.inner, *args, **kwargs)
        return (
            journal.iterate(start()) if inspect.isasyncgenfunction(function) else journal.run(start)
        )

    return cast(Any, call)

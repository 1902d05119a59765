"""Trio, asyncio and threads behind one interface. A process imports only the one that it uses."""

import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeAlias, TypeVar, cast

T = TypeVar("T")
Task: TypeAlias = Callable[[], Coroutine[Any, Any, T]]


class Loop(Protocol):
    def run(self, main: Task[T]) -> T: ...

    async def run_copies(self, task: Task[None], count: int) -> None:
        """Run `count` copies of a task at once, and wait for them all."""

    async def sleep(self, seconds: float) -> None: ...


class Trio:
    def run(self, main: Task[T]) -> T:
        import trio

        return trio.run(main)

    async def run_copies(self, task: Task[None], count: int) -> None:
        import trio

        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(task)

    async def sleep(self, seconds: float) -> None:
        import trio

        await trio.sleep(seconds)


class Asyncio:
    def run(self, main: Task[T]) -> T:
        import asyncio

        return asyncio.run(main())

    async def run_copies(self, task: Task[None], count: int) -> None:
        import asyncio

        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(task())

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


class Threads:
    """For a blocking driver. Its coroutines block and never suspend, so they need no loop."""

    def run(self, main: Task[T]) -> T:
        try:
            main().send(None)
        except StopIteration as finished:
            return cast(T, finished.value)
        raise RuntimeError("a blocking driver awaited something that needs an event loop")

    async def run_copies(self, task: Task[None], count: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(count) as pool:
            list(pool.map(self.run, [task] * count))

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

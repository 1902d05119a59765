"""The two event loops behind one interface. A process imports only the one that it runs on."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Task: TypeAlias = Callable[[], Coroutine[Any, Any, T]]


class Loop(Protocol):
    def run(self, main: Task[T]) -> T: ...

    async def run_copies(self, task: Task[None], count: int) -> None:
        """Run `count` copies of a task at once, and wait for them all."""


class Trio:
    def run(self, main: Task[T]) -> T:
        import trio

        return trio.run(main)

    async def run_copies(self, task: Task[None], count: int) -> None:
        import trio

        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(task)


class Asyncio:
    def run(self, main: Task[T]) -> T:
        import asyncio

        return asyncio.run(main())

    async def run_copies(self, task: Task[None], count: int) -> None:
        import asyncio

        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(task())

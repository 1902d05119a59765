"""What a driver is: a module with a `LOOP` and an `open_sessions`."""

from collections.abc import Callable, Sized
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeAlias

from bench.drivers.loops import Loop
from bench.workloads import Job

Read: TypeAlias = Callable[[str], str]
"""Sees a piece of text at the moment that it reaches the reader's loop, and gives it back."""


class Session(Protocol):
    async def turn(self, prompt: str, read: Read = str) -> str:
        """Run one turn, and join the streamed pieces of its answer, passing each through `read`."""

    async def history(self) -> Sized:
        """Every message of the session."""

    def close(self) -> None:
        """Let go of whatever the session holds."""


Sessions: TypeAlias = Callable[[str], Session]
"""Gives the session that has an id, new or stored."""


class Driver(Protocol):
    LOOP: Loop

    def open_sessions(self, job: Job) -> AbstractAsyncContextManager[Sessions]:
        """Make the model's client and the agent, and open the store."""

"""What a SQL engine must supply to hold a journal. Every call here blocks."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Sql(Protocol):
    """An open transaction. Statements use `?` for parameters."""

    def execute(self, statement: str, parameters: Sequence[Any] = (), /) -> Iterable[Any]: ...

    def executemany(self, statement: str, rows: Sequence[Sequence[Any]], /) -> Iterable[Any]:
        """For a query, it gives the results of all the executions."""


class Database(Protocol):
    """A SQL engine that holds a journal.

    Its errors leave `retrying` as StorageFailed or JournalDamaged.
    """

    @property
    def location(self) -> str: ...

    @property
    def files(self) -> tuple[Path, ...]: ...

    @property
    def format(self) -> int:
        """The tables' format. It is older than the release's only if they were opened read-only."""

    @property
    def owner(self) -> str:
        """A random token that stands for this connection to the journal."""

    def writing(self) -> AbstractContextManager[Sql]:
        """A transaction that is durable when the block ends. One thread uses it at a time."""

    def reading(self) -> AbstractContextManager[Sql]:
        """A consistent view. Several threads may each have one."""

    def retrying(self, transact: Callable[[], T]) -> T:
        """Call `transact`, and again if it fails with a transient error and was rolled back."""

    def lock(self, sql: Sql, query: str, ids: Sequence[str]) -> Iterable[Any]:
        """Run a query for these sessions, and keep other writers from them until the commit."""

    def lock_blobs(self, sql: Sql, *, deleting: bool) -> None:
        """Keep the deleting of unused blobs and the making of new uses apart, until the commit."""

    def enlist(self, sql: Sql) -> None:
        """Make sure that others see `owner` as alive, before it claims a session."""

    def is_alive(self, sql: Sql, owner: str) -> bool: ...

    def poll(self) -> bool:
        """Whether others may have committed since the last poll. Never called during `writing`."""

    def scrub(self) -> None:
        """Erase deleted data from the files. Never called during `writing`."""

    def check(self) -> list[str]:
        """What the engine finds wrong with its own files."""

    def backup(self, path: Path, progress: Callable[[int, int], None]) -> None: ...

    def close(self) -> None: ...

"""Finds a journal by its path or URL, and opens it on any loop or none."""

import contextlib
import os
import re
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias, cast

import trio

from wakeline.bridge.journals import AsyncioJournal, BlockingJournal
from wakeline.bridge.portal import open_blocking_portal
from wakeline_journal.errors import InvalidInput
from wakeline_journal.postgres import SCHEMES, open_postgres_journal
from wakeline_journal.protocol import Journal
from wakeline_journal.sqlite import open_sqlite_journal

Location: TypeAlias = str | os.PathLike[str]

_NOT_A_PATH = re.compile(r"://|^postgres(ql)?:/|(^| )(host|dbname|password)=")


class JournalOpener:
    """What `open_journal` gives: a manager for `async with`, or for `with`."""

    def __init__(self, opening: AbstractAsyncContextManager[Journal]) -> None:
        self._opening = opening
        self._stack = contextlib.ExitStack()

    async def __aenter__(self) -> Journal:
        if trio.lowlevel.in_trio_task():
            self._entered: AbstractAsyncContextManager[Journal] = self._opening
            return await self._entered.__aenter__()
        from wakeline.bridge.under_asyncio import AsyncioBridge

        self._entered = bridge = AsyncioBridge(lambda: self._opening)
        return cast(Journal, AsyncioJournal(await bridge.__aenter__(), bridge.portal, bridge))

    async def __aexit__(self, *error: Any) -> bool | None:
        return await self._entered.__aexit__(*error)

    def __enter__(self) -> BlockingJournal:
        portal, journal = self._stack.enter_context(open_blocking_portal(lambda: self._opening))
        return BlockingJournal(journal, portal)

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)


def open_journal(location: Location | None = None, *, readonly: bool = False) -> JournalOpener:
    """Opens a SQLite or PostgreSQL journal with no runtime, for `async with` or for `with`."""
    location = os.fspath(default_journal() if location is None else location)
    if location.startswith(SCHEMES):
        usual = os.environ.get("WAKELINE_JOURNAL", "")
        return JournalOpener(open_postgres_journal(location, readonly=readonly, usual=usual))
    if location in ("", ":memory:") or _NOT_A_PATH.search(location):
        scheme = re.match(r"[\w+]*://", location)  # the rest may hold a password
        got = f"; got {scheme[0]!r}" if scheme else ""
        raise InvalidInput(f"a journal is the path of a file, or a postgresql:// URL{got}")
    return JournalOpener(open_sqlite_journal(location, readonly=readonly))


def default_journal() -> str:
    if location := os.environ.get("WAKELINE_JOURNAL"):
        return location
    import platformdirs

    return str(platformdirs.user_data_path("wakeline", appauthor=False) / "journal.db")

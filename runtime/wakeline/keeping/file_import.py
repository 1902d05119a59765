"""Imports a file: an export, OpenAI message lists, or a pi session. All of it, or nothing."""

import contextlib
import io
import itertools
import json
import os
import secrets as random
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import IO, TypeAlias

import attrs
import trio

from wakeline.bridge.journals import on_any_loop
from wakeline.importers import pi
from wakeline.importers.conversations import record_history, warn_of_ignored
from wakeline.importers.openai_chat import read_request
from wakeline.importers.turns import ForeignConversation
from wakeline.keeping import export_restore
from wakeline_actors.sanitize import Secrets
from wakeline_journal.errors import InputTooLarge, InvalidInput, SessionExists, WakelineError
from wakeline_journal.names import checked_name
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import Progress, no_progress
from wakeline_journal.records import IMPORTED, Json

MAX_LINE_CHARS = 1_100_000_000
"""Holds the largest result that a journal keeps, as Base64. A JSON document counts as a line."""

Readable: TypeAlias = str | os.PathLike[str] | IO[bytes]


@on_any_loop
async def import_file(
    journal: Journal,
    file: Readable,
    *,
    id: str | None = None,
    agent: str = IMPORTED,
    secrets: Secrets | Iterable[str] = (),
    wake: bool = False,
    progress: Progress = no_progress,
) -> list[str]:
    """Make sessions of a file, and give their ids. They rest until someone names them.

    The whole file is checked before anything is written.

    Args:
        id: For the session. Several conversations get `-1`, `-2` and so on after it.
        agent: Who is to go on with conversations from other programs. Exports name their own.
        secrets: What to mask in such conversations.
        wake: Let workers take up the exported sessions that were unfinished.
    """
    id = id if id is None else checked_name("a session id", id)
    with _opened(file) as text:
        source, now = _ImportSource(text, progress), round(time.time(), 3)
        if not source.is_export():
            stem = Path(file).stem if isinstance(file, str | os.PathLike) else None
            name = checked_name("an agent's name", agent)
            return await _import_foreign(journal, source, id, stem, name, Secrets.of(secrets), now)
        destinations = await export_restore.place(journal, source.lines(), id)
        restored = export_restore.restore(journal, source.lines(), destinations, wake=wake, now=now)
        return await _all_or_none(journal, [each.id for each in destinations.values()], restored)


async def _import_foreign(
    journal: Journal,
    source: "_ImportSource",
    id: str | None,
    stem: str | None,
    agent: str,
    secrets: Secrets,
    now: float,
) -> list[str]:
    own_ids = [own for own, _ in source.histories()]
    name = checked_name("a session id", id or own_ids[0] or stem or f"s-{random.token_hex(6)}")
    ids = [f"{name}-{number}" for number in range(1, len(own_ids) + 1)] if own_ids[1:] else [name]

    async def write() -> AsyncIterator[str]:
        ignored = set[str]()
        for session, (_, history) in zip(ids, source.histories(), strict=True):
            ignored |= history.ignored
            await record_history(journal, history, session, agent, {}, secrets, now)
            yield session
        warn_of_ignored(ignored)

    return await _all_or_none(journal, ids, write())


async def _all_or_none(journal: Journal, ids: list[str], writing: AsyncIterator[str]) -> list[str]:
    if taken := await journal.heads(ids):
        raise SessionExists(next(id for id in ids if id in taken))
    written: list[str] = []
    try:
        async for id in writing:
            written.append(id)
    except BaseException:
        if written:
            with trio.CancelScope(shield=True), contextlib.suppress(WakelineError):
                await journal.delete(written)
        raise
    return written


@contextlib.contextmanager
def _opened(file: Readable) -> Iterator[IO[str]]:
    """Open the file as seekable text.

    It is read twice, so a pipe is first copied to a temporary file.
    """
    with contextlib.ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(Path(file).expanduser().open("rb"))
        if not file.seekable() or file.tell():
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, spool)
            file = spool
        text = io.TextIOWrapper(file, encoding="utf-8-sig")
        stack.callback(text.detach)  # the caller's file stays open
        try:
            yield text
        except UnicodeDecodeError:
            raise InvalidInput("the file is not UTF-8; save it as that") from None


@attrs.define
class _ImportSource:
    """A file to import, which detects its own format and can be read more than once."""

    _text: IO[str]
    _progress: Progress
    _readings: int = 0

    def is_export(self) -> bool:
        first = self._first_value()
        return isinstance(first, dict) and "wakeline" in first

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield the lines that are not blank, with their numbers.

        Progress assumes that the file is read twice.
        """
        size, read = self._text.seek(0, os.SEEK_END), 0
        before, self._readings = size * self._readings, self._readings + 1
        for number, line in self._numbered():
            read = min(size, read + len(line))
            self._progress(before + read, 2 * size)
            yield number, line

    def histories(self) -> Iterator[tuple[str | None, ForeignConversation]]:
        """Each conversation, with its id if it has one."""
        first = self._first_value()
        if first is None:
            self._text.seek(0)
            yield from _conversations(_parsed(_bounded(self._text.read(MAX_LINE_CHARS + 1))))
            return
        values = ((number, _parsed(line.rstrip(), number)) for number, line in self.lines())
        if pi.is_pi_header(first):
            yield pi.read_pi_session(values)
        elif isinstance(first, dict) and "role" in first:
            yield from _conversations([message for _, message in values])
        else:
            for number, value in values:
                with _naming(f"line {number}"):
                    yield from _conversations(value)

    def _numbered(self) -> Iterator[tuple[int, str]]:
        self._text.seek(0)
        for number in itertools.count(1):
            if not (line := _bounded(self._text.readline(MAX_LINE_CHARS + 1))):
                return
            if not line.isspace():
                yield number, line

    def _first_value(self) -> Json:
        """The JSON value on the first line, or None if that line is not a complete value."""
        number, line = next(self._numbered(), (0, ""))
        if not number:
            raise InvalidInput("the file is empty")
        with contextlib.suppress(InvalidInput):
            return _parsed(line)
        return None


def _bounded(text: str) -> str:
    if len(text) > MAX_LINE_CHARS:
        raise InputTooLarge(f"a line is over the limit of {MAX_LINE_CHARS:,} characters")
    return text


def _parsed(text: str, line: int = 1) -> Json:
    try:
        # Not msgspec, which refuses the lone surrogates that other programs' logs do hold.
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise InvalidInput(f"{place} is not JSON, or is cut short: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputTooLarge(f"line {line} is nested too deeply, or has too long a number") from None


def _conversations(value: Json) -> Iterable[tuple[None, ForeignConversation]]:
    match value:
        case {"messages": _}:
            yield None, read_request(value)
        case [{"messages": _} | list(), *_]:
            for number, item in enumerate(value, 1):
                with _naming(f"conversation {number}"):
                    yield None, read_request(item if isinstance(item, dict) else {"messages": item})
        case list():
            yield None, read_request({"messages": value})
        case _:
            raise InvalidInput(
                'it is not an export, a pi session, a list of messages or {"messages": [...]}'
            )


@contextlib.contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{place}: {error}") from None

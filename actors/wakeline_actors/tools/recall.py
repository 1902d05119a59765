"""The built-in `recall` tool: bounded search and paged reading of a session's own journal."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Annotated, TypeGuard

import msgspec
import trio

from wakeline_actors.tools.protocol import Invocation, ToolContext, ToolError, ToolOutput
from wakeline_journal import reader
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import pages
from wakeline_journal.records import (
    InputReceived,
    Json,
    ModelReturned,
    Record,
    Text,
    ToolCall,
    ToolReturned,
    ToolSpec,
)
from wakeline_journal.session_info import Incarnation

RECALL = ToolSpec(
    "recall",
    "Get back text that was cut from this conversation. Search by query, or read a record.",
    {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "Words that must all appear"},
            "record": {"type": "integer", "description": "The record to read, or to search from"},
            "offset": {"type": "integer", "description": "The character to read from"},
        },
    },
)
_MAX_HITS = 10
_MAX_WORDS = 16
_MAX_RECORDS = 50_000
_MAX_CHARS = 100_000_000
_FRAME = 150
"""The characters that are reserved in a page for its heading."""


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    query: Annotated[str, msgspec.Meta(max_length=1000)] | None = None
    record: Annotated[int, msgspec.Meta(ge=0, le=2**53)] | None = None
    offset: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Recall:
    """The tool with which a model searches and reads its own session's journal."""

    spec = RECALL
    readonly = idempotent = True
    pinned = approval = False
    timeout = None

    def __init__(
        self, journal: Journal, session: Incarnation, cap: int, visible: Callable[[Record], bool]
    ) -> None:
        self._journal = journal
        self._session = session
        self._page = max(cap - _FRAME, _FRAME)
        self._visible = visible

    def bind(self, arguments: Mapping[str, Json]) -> Invocation:
        try:
            wanted = msgspec.convert(arguments, _Arguments, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"Invalid arguments: {error}") from None
        if words := (wanted.query or "").lower().split()[:_MAX_WORDS]:
            return functools.partial(self._search, words, wanted.record or 1)
        if wanted.record:
            return functools.partial(self._read, wanted.record, wanted.offset or 0)
        raise ToolError("Give a query to search for, or a record to read.")

    async def _read(self, seq: int, offset: int, context: ToolContext) -> ToolOutput:
        found = await reader.record_at(self._journal, self._session, seq)
        who, text = await self._author_and_text(found) if found else ("", "")
        if not text:
            raise ToolError(f"Record {seq} holds no message or result. Search with a query.")
        if offset >= len(text):
            raise ToolError(f"Record {seq} has only {len(text):,} characters.")
        end = min(offset + self._page, len(text))
        more = f"; offset={end} reads on" if end < len(text) else ""
        title = f"[record {seq}, {who}, characters {offset} to {end} of {len(text)}{more}]"
        return ToolOutput(f"{title}\n{text[offset:end]}")

    async def _search(self, words: list[str], first: int, context: ToolContext) -> ToolOutput:
        hits: list[str] = []
        own_calls: set[int] = set()
        budget, room = _MAX_CHARS, self._page
        async for page in pages(self._journal, self._session, first - 1):
            for record, _, _ in page:
                if isinstance(record, ModelReturned):
                    own_calls |= {p.id for p in record.parts if _is_call(p, RECALL.name)}
                if isinstance(record, ToolReturned) and record.call in own_calls:
                    continue
                who, text = await self._author_and_text(record)
                hit = await _find(words, text, f"record {record.seq}, {who}") if text else None
                spent = budget < 0 or record.seq - first >= _MAX_RECORDS
                if spent or (hit and hits and (len(hits) == _MAX_HITS or len(hit) > room)):
                    hits.append(f"[Stopped here. Search with record={record.seq} for more.]")
                    return ToolOutput("\n".join(hits))
                budget -= len(text)
                if hit:
                    hits.append(hit)
                    room -= len(hit) + 1
        return ToolOutput("\n".join(hits) or "Nothing has all of those words.")

    async def _author_and_text(self, record: Record) -> tuple[str, str]:
        """Who said what in a record; nothing if it was never part of the conversation."""
        match record:
            case InputReceived() if self._visible(record):
                return f"message from {record.source}", record.text
            case ToolReturned() if self._visible(record):
                whole = (
                    await self._journal.blob(record.whole, self._session) if record.whole else None
                )
                return "tool result", whole.decode() if whole else record.text
            case ModelReturned(purpose="reply") if self._visible(record):
                lines = [
                    part.text if isinstance(part, Text) else f"{part.name}({part.arguments})"
                    for part in record.parts
                    if isinstance(part, Text | ToolCall) and not _is_call(part, RECALL.name)
                ]
                return "your reply", "\n".join(lines)
        return "", ""


def _is_call(part: object, name: str) -> TypeGuard[ToolCall]:
    return isinstance(part, ToolCall) and part.name == name


async def _find(words: list[str], text: str, title: str) -> str | None:
    """An excerpt around the whole phrase, or else around the rarest word."""
    if len(text) > 1_000_000:
        await trio.lowlevel.checkpoint()
    folded = text.lower()
    if not all(word in folded for word in words):
        return None
    phrase = " ".join(words)
    needle = phrase if phrase in folded else min(words, key=folded.count)
    at = folded.find(needle)
    if len(folded) != len(text):  # a few letters grow when lowered, which moves every offset
        at = found.start() if (found := re.search(re.escape(needle), text, re.I)) else 0
    start = max(0, at - 100)
    return f"[{title}, offset {start}] {text[start : at + len(needle) + 200]}"

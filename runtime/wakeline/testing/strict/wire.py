"""What a dialect must supply to be served, and the values that pass through it."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

import attrs

from wakeline.testing.prompt import ScriptedCall
from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.prefix import Position, Prefix
from wakeline.testing.strict.rules import DialectName
from wakeline_journal.records import Json, Usage

Ending: TypeAlias = Literal["end", "length", "window", "refusal", "pause", "torn"]
"""Why an answer ends. A torn one has no closing events."""


@attrs.frozen
class RequestHead:
    """What a request says beside its conversation."""

    model: str
    system: str
    tools: tuple[str, ...]
    max_tokens: int | None
    wants_usage: bool = True
    blocks: int = 0
    """How many blocks the tools and the system prompt take."""
    message_settings: str = ""
    """A change in these loses the cache of the messages, but not of what comes before them."""
    automatic_ttl: int | None = None
    """Asks for a cache mark on the last block."""


@attrs.frozen
class GeneratedReply:
    """A reply as the provider gives it: cut to its limits, counted, and with every id made."""

    id: str
    model: str
    reasoning: str | None
    text: str
    calls: tuple[ScriptedCall, ...]
    ending: Ending
    usage: Usage | None
    after: Position
    """Where the prompt ended."""


@attrs.frozen(kw_only=True)
class Wire:
    """The endpoint, the request checks and the stream writers of one dialect."""

    name: DialectName
    path: str
    array: str
    """The field that holds the conversation."""
    fields: frozenset[str]
    """All that may stand at the top of a body."""
    call_prefix: str
    read_head: Callable[[dict[str, Json], Prefix], RequestHead]
    read_item: Callable[[Json, int, Prefix], None]
    finish: Callable[[RequestHead, Prefix], None]
    """Checks what can be judged only of the whole request."""
    events: Callable[[GeneratedReply], Iterator[bytes]]
    error_events: Callable[[GeneratedReply, Refusal], Iterator[bytes]]


def pieces(text: str) -> list[str]:
    """Pieces of 8 characters, or longer where there would be more than 64."""
    size = max(8, math.ceil(len(text) / 64))
    return [text[at : at + size] for at in range(0, len(text), size)]


def encode(value: Json) -> bytes:
    """JSON in which only lone surrogates are escaped: U+2028 goes raw, as providers send it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "backslashreplace")


def event(kind: str, /, **fields: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), encode({"type": kind, **fields}))

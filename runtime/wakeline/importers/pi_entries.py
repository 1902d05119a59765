"""The fields of a pi session's entries that are read. Any others are passed over."""

import datetime
from decimal import Decimal
from typing import Annotated, Literal, TypeAlias

import msgspec

from wakeline_journal.records import Json

_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Moment: TypeAlias = Annotated[datetime.datetime, msgspec.Meta(tz=True)]


class _Shape(msgspec.Struct, rename="camel", kw_only=True):
    pass


class Text(_Shape, tag="text"):
    text: str


class Image(_Shape, tag="image"):
    data: str


class Thinking(_Shape, tag="thinking"):
    thinking: str


class Call(_Shape, tag="toolCall"):
    id: str
    name: str
    arguments: Json = None


class Cost(_Shape):
    total: Decimal


class Usage(_Shape):
    input: _Count
    output: _Count
    cache_read: _Count = 0
    cache_write: _Count = 0
    cost: Cost | None = None


Content: TypeAlias = str | list[Text | Image]


class User(_Shape, tag_field="role", tag="user"):
    content: Content


class Assistant(_Shape, tag_field="role", tag="assistant"):
    content: list[Text | Thinking | Call]
    provider: str
    model: str
    stop_reason: Literal["stop", "length", "toolUse", "error", "aborted"]
    api: str = ""
    usage: Usage | None = None
    error_message: str | None = None
    timestamp: _Count = 0
    """When it was asked for, in milliseconds."""


class Result(_Shape, tag_field="role", tag="toolResult"):
    tool_call_id: str
    tool_name: str
    content: Content
    is_error: bool = False
    usage: Usage | None = None


class Shell(_Shape, tag_field="role", tag="bashExecution"):
    command: str
    output: str
    exit_code: int | None = None
    cancelled: bool = False
    truncated: bool = False
    exclude_from_context: bool = False


class Custom(_Shape, tag_field="role", tag="custom"):
    content: Content


class Hooked(Custom, tag="hookMessage"):
    pass


class Entry(_Shape):
    type: str
    timestamp: _Moment
    id: str | None = None
    parent_id: str | None = None
    version: int = 1
    message: User | Assistant | Result | Shell | Custom | Hooked | None = None
    content: Content = ""
    summary: str = ""
    usage: Usage | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    retained_tail: list[Json] | None = None

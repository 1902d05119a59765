"""The fields of a pi session's entries that are read. Any others are passed over."""

import datetime
from decimal import Decimal
from typing import Annotated, Literal, TypeAlias

import msgspec

from wakeline_journal.records import Json

_Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Moment: TypeAlias = Annotated[datetime.datetime, msgspec.Meta(tz=True)]


class _CamelCaseStruct(msgspec.Struct, rename="camel", kw_only=True):
    """A struct whose fields are spelled in camel case in the file."""


class PiText(_CamelCaseStruct, tag="text"):
    text: str


class PiImage(_CamelCaseStruct, tag="image"):
    data: str


class PiThinking(_CamelCaseStruct, tag="thinking"):
    thinking: str


class PiToolCall(_CamelCaseStruct, tag="toolCall"):
    id: str
    name: str
    arguments: Json = None


class PiCost(_CamelCaseStruct):
    total: Decimal


class PiUsage(_CamelCaseStruct):
    input: _Count
    output: _Count
    cache_read: _Count = 0
    cache_write: _Count = 0
    cost: PiCost | None = None


Content: TypeAlias = str | list[PiText | PiImage]


class PiUserMessage(_CamelCaseStruct, tag_field="role", tag="user"):
    content: Content


class PiAssistantMessage(_CamelCaseStruct, tag_field="role", tag="assistant"):
    content: list[PiText | PiThinking | PiToolCall]
    provider: str
    model: str
    stop_reason: Literal["stop", "length", "toolUse", "error", "aborted"]
    api: str = ""
    usage: PiUsage | None = None
    error_message: str | None = None
    timestamp: _Count = 0
    """When it was asked for, in milliseconds."""


class PiToolResult(_CamelCaseStruct, tag_field="role", tag="toolResult"):
    tool_call_id: str
    tool_name: str
    content: Content
    is_error: bool = False
    usage: PiUsage | None = None


class PiShellRun(_CamelCaseStruct, tag_field="role", tag="bashExecution"):
    """A shell command that the user ran from pi, with its output."""

    command: str
    output: str
    exit_code: int | None = None
    cancelled: bool = False
    truncated: bool = False
    exclude_from_context: bool = False


class PiCustomMessage(_CamelCaseStruct, tag_field="role", tag="custom"):
    """A message that an extension of pi added."""

    content: Content


class PiHookMessage(PiCustomMessage, tag="hookMessage"):
    """A custom message that has the role `hookMessage`."""


class PiEntry(_CamelCaseStruct):
    """One line of a pi session file. Its `type` decides which of the other fields are set."""

    type: str
    timestamp: _Moment
    id: str | None = None
    parent_id: str | None = None
    version: int = 1
    message: (
        PiUserMessage
        | PiAssistantMessage
        | PiToolResult
        | PiShellRun
        | PiCustomMessage
        | PiHookMessage
        | None
    ) = None
    content: Content = ""
    summary: str = ""
    usage: PiUsage | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    retained_tail: list[Json] | None = None

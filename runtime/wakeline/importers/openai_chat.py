"""Reads conversations in the form of OpenAI's Chat Completions."""

import itertools
from collections.abc import Collection, Mapping
from typing import Literal, TypeAlias

import msgspec

from wakeline.importers.turns import (
    ForeignConversation,
    ModelCall,
    ReplyTurn,
    ResultTurn,
    Turn,
    UserTurn,
    attachment_of,
    foreign_target,
)
from wakeline_actors.sanitize import NO_SECRETS
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.errors import InputTooLarge, InvalidInput
from wakeline_journal.records import IMPORTED, Json, Opaque, Part, Text, ToolCall, ToolSpec, codec

_INSTRUCTING = ("system", "developer")
_READ_BY_ROLE = {
    "assistant": ("refusal", "reasoning_content", "tool_calls", "function_call"),
    "tool": ("name", "tool_call_id"),
    "function": ("name", "tool_call_id"),
}
_MOST_NAMED = 20


class _ImportedText(msgspec.Struct, tag="text"):
    text: str


class _ImportedRefusal(msgspec.Struct, tag="refusal"):
    refusal: str


class _ImportedUrl(msgspec.Struct):
    url: str


class _ImportedImage(msgspec.Struct, tag="image_url"):
    image_url: _ImportedUrl | str


class _ImportedFileData(msgspec.Struct):
    file_data: str | None = None
    file_id: str | None = None
    filename: str | None = None


class _ImportedFile(msgspec.Struct, tag="file"):
    file: _ImportedFileData


class _ImportedAudio(msgspec.Struct, tag="input_audio"):
    pass


_Part: TypeAlias = (
    _ImportedText | _ImportedRefusal | _ImportedImage | _ImportedFile | _ImportedAudio
)


class _ImportedFunctionCall(msgspec.Struct):
    name: str
    arguments: str | dict[str, Json] | None = None


class _ImportedCustomCall(msgspec.Struct):
    """A call of a custom tool, whose input is free text and not JSON."""

    name: str
    input: str


class _ImportedToolCall(msgspec.Struct):
    id: str | int | None = None
    function: _ImportedFunctionCall | None = None
    custom: _ImportedCustomCall | None = None


class _ImportedMessage(msgspec.Struct):
    """One message of an OpenAI message list, in any role."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | msgspec.UnsetType | None = msgspec.UNSET
    name: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ImportedToolCall] | None = None
    function_call: _ImportedFunctionCall | None = None
    tool_call_id: str | int | None = None


class _ImportedFunction(msgspec.Struct):
    """The definition of a function that was offered to the model."""

    name: str
    description: str | None = None
    parameters: dict[str, Json] | None = None


class _ImportedTool(msgspec.Struct):
    """An entry of `tools`. Its function is either nested, or written flat in the entry."""

    function: _ImportedFunction | None = None
    name: str | None = None
    description: str | None = None
    parameters: dict[str, Json] | None = None

    @property
    def definition(self) -> _ImportedFunction | None:
        flat = (
            _ImportedFunction(self.name, self.description, self.parameters) if self.name else None
        )
        return self.function or flat


class _ImportedRequest(msgspec.Struct):
    """The fields that are read from a request beside its messages."""

    model: str | None = None
    system: str | None = None
    tools: list[_ImportedTool] | None = None
    functions: list[_ImportedFunction] | None = None


def listed(keys: Collection[str]) -> str:
    """List keys for a message, within bounds: a file may have any number of keys, of any length."""
    more = f" and {len(keys) - _MOST_NAMED:,} more" if len(keys) > _MOST_NAMED else ""
    return ", ".join(repr(key[:80]) for key in sorted(keys)[:_MOST_NAMED]) + more


def read_request(body: Mapping[str, Json]) -> ForeignConversation:
    """Read a request body: its `messages`, and its `model` and `tools` if they are there.

    System messages at the start are the prompt. A later one is a message from "system".
    """
    messages = body.get("messages")
    if not isinstance(messages, list | tuple) or not messages:
        raise InvalidInput("the messages must be a list that is not empty")
    try:
        beside = {name: body.get(name) for name in _ImportedRequest.__struct_fields__}
        request = msgspec.convert(NO_SECRETS.clean_json(beside), _ImportedRequest)
    except msgspec.ValidationError as error:
        raise InvalidInput(str(error)) from None
    spent = ModelCall(foreign_target(IMPORTED, request.model or "unknown"))
    turns = [_numbered(number, message, spent) for number, message in enumerate(messages, 1)]
    opening = [
        turn for turn in itertools.takewhile(_instructs, turns) if isinstance(turn, UserTurn)
    ]
    if not any(isinstance(turn, ReplyTurn) for turn in turns):
        opening = []  # only an attempt records a prompt
    prompt = "\n\n".join(filter(None, [request.system, *(said.text for said in opening)]))
    ignored = _unread(body, ("messages", *beside)).union(*map(_unread_in_message, messages))
    if not all(tool.definition for tool in request.tools or ()):
        ignored |= {"tools that are not functions"}
    return ForeignConversation(turns[len(opening) :], prompt, _tools(request), ignored=ignored)


def _tools(request: _ImportedRequest) -> tuple[ToolSpec, ...]:
    functions = [*(request.functions or ()), *(tool.definition for tool in request.tools or ())]
    tools = {
        o.name: ToolSpec(o.name, o.description or "", o.parameters or {}) for o in functions if o
    }
    return tuple(tools.values())


def _unread(given: Mapping[str, Json], read: Collection[str]) -> frozenset[str]:
    return frozenset(key for key, value in given.items() if value and key not in read)


def _unread_in_message(message: Mapping[str, Json]) -> frozenset[str]:
    return _unread(message, ("role", "content", *_READ_BY_ROLE.get(message["role"], ())))


def _instructs(turn: Turn) -> bool:
    return isinstance(turn, UserTurn) and turn.source in _INSTRUCTING and not turn.attachments


def _numbered(number: int, message: object, spent: ModelCall) -> Turn:
    try:
        given = NO_SECRETS.clean_json(message)
        turn = _turn(msgspec.convert(given, _ImportedMessage), spent)
        is_empty = isinstance(turn, ReplyTurn) and not turn.parts
        if is_empty and (unknown := _unread(given, _ImportedMessage.__struct_fields__)):
            raise InvalidInput(
                f"the reply is empty but for keys that are not known: {listed(unknown)}. Put its"
                " text in `content`, and its calls in `tool_calls`"
            )
        return turn
    except (InvalidInput, msgspec.ValidationError) as error:
        kind = InputTooLarge if isinstance(error, InputTooLarge) else InvalidInput
        raise kind(f"message {number}: {error}") from None


def _turn(message: _ImportedMessage, spent: ModelCall) -> Turn:
    text, attachments = _content(message)
    if message.role == "assistant":
        if attachments:
            raise InvalidInput("an assistant's message cannot hold an image or a file")
        return _reply(message, text, spent)
    if message.content is msgspec.UNSET:
        raise InvalidInput(f"a {message.role} message needs `content`")
    if message.role in ("tool", "function"):
        label = _label(message.tool_call_id)
        return ResultTurn(label, message.name or "", ToolOutput(text, attachments))
    return UserTurn(text, attachments, message.role)


def _reply(message: _ImportedMessage, text: str, spent: ModelCall) -> ReplyTurn:
    calls = list(message.tool_calls or ())
    calls += [_ImportedToolCall(function=message.function_call)] if message.function_call else []
    if message.content is msgspec.UNSET and not (calls or message.refusal):
        raise InvalidInput("an assistant's message needs `content` or `tool_calls`")
    parts: list[Part] = []
    if message.reasoning_content:
        parts.append(Opaque({"reasoning_content": message.reasoning_content}))
    parts += [Text(said) for said in (text, message.refusal) if said]
    return ReplyTurn(spent, (*parts, *map(_call, calls)), tuple(_label(call.id) for call in calls))


def _label(id: str | int | None) -> str:
    return "" if id is None else str(id)


def _call(call: _ImportedToolCall) -> ToolCall:
    if call.custom:
        return ToolCall(call.custom.name, codec.encode({"input": call.custom.input}).decode())
    if call.function is None:
        raise InvalidInput("a tool call needs a `function`")
    arguments = call.function.arguments or {}
    text = arguments if isinstance(arguments, str) else codec.encode(arguments).decode()
    return ToolCall(call.function.name, text)


def _content(message: _ImportedMessage) -> tuple[str, tuple[Attachment, ...]]:
    if not isinstance(message.content, list):
        return message.content or "", ()
    parts = [_part(part) for part in message.content]
    texts = [part for part in parts if isinstance(part, str)]
    return "\n\n".join(texts), tuple(part for part in parts if isinstance(part, Attachment))


def _part(part: _Part) -> str | Attachment:
    """Convert a content part. An image or a file that is only linked to is never fetched."""
    match part:
        case _ImportedText(text) | _ImportedRefusal(text):
            return text
        case _ImportedImage(_ImportedUrl(url) | str(url)):
            is_data = url[:5].lower() == "data:"
            return attachment_of(url) if is_data else f"[an image that was not imported: {url}]"
        case _ImportedFile(_ImportedFileData(str(data), _, name)):
            return attachment_of(data, name or "")
        case _ImportedFile(upload):
            return f"[a file that was not imported: {upload.filename or upload.file_id}]"
    return "[audio that was not imported]"

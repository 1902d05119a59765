"""What was said, in the conventions' message format. Attachments and reasoning stay out."""

import itertools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from wakeline_actors.core.messages import AssistantMessage, ToolMessage, UserMessage
from wakeline_actors.tools.arguments import parse_arguments
from wakeline_actors.tools.protocol import ToolError
from wakeline_journal.records import Json, Part, Text, ToolCall

Message: TypeAlias = UserMessage | AssistantMessage | ToolMessage


def new_messages(messages: Sequence[Message], before: int) -> list[Json]:
    """The messages that a request adds after the last reply.

    To record all of them each time would grow quadratically.
    """
    sent = (message for message in reversed(messages) if message.seq < before)
    added = itertools.takewhile(lambda message: not isinstance(message, AssistantMessage), sent)
    shown: list[Json] = []
    for message in map(_message, reversed(list(added))):
        if shown and shown[-1]["role"] == message["role"] == "tool":
            shown[-1]["parts"] += message["parts"]  # the results of one step are one message
        else:
            shown.append(message)
    return shown


def asked(messages: Sequence[Message], seq: int) -> list[Json] | None:
    found = next((message for message in reversed(messages) if message.seq == seq), None)
    return [_message(found)] if found else None


def reply(parts: Iterable[Part]) -> list[Json]:
    shown = [_part(part) for part in parts if isinstance(part, Text | ToolCall)]
    return [{"role": "assistant", "parts": shown}]


def arguments(call: ToolCall) -> dict[str, Json] | None:
    try:
        return parse_arguments(call.arguments)
    except ToolError:
        return None


def result(text: str) -> dict[str, Json]:
    """Wrap a tool's result, since the conventions want an object."""
    return {"content": text}


def _message(message: Message) -> Json:
    match message:
        case UserMessage():
            return {"role": "user", "parts": [_part(Text(message.presented))]}
        case ToolMessage():
            part = {"type": "tool_call_response", "id": str(message.call), "response": message.text}
            return {"role": "tool", "parts": [part]}
    return reply(message.parts)[0]


def _part(part: Text | ToolCall) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "content": part.text}
    return {
        "type": "tool_call",
        "id": str(part.id),
        "name": part.name,
        "arguments": arguments(part),
    }

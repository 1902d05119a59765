"""Writes Responses requests. The server stores nothing, so each carries the whole history."""

import re
from collections.abc import Iterator, Sequence
from typing import assert_never

from wakeline.providers.wire import encoder as wire
from wakeline.providers.wire.schemas import enforced_schema
from wakeline_actors.core.messages import (
    AssistantMessage,
    Message,
    Results,
    ToolMessage,
    UserMessage,
)
from wakeline_actors.model.protocol import Place, Preamble
from wakeline_journal.records import Json, Media, Opaque, Part, Target, Text, ToolCall, ToolSpec

_NEVER_REASONS = r"(ft:)?(gpt-[34]|chatgpt-)"
"""Models that may refuse to be asked for encrypted reasoning."""


class ResponsesEncoder:
    version = "responses/1"

    def head(self, target: Target, preamble: Preamble, breakpoints: Sequence[str]) -> bytes:
        fields = _settings(target, preamble) | {
            "tools": [_tool(tool) for tool in preamble.tools] or None,
            "instructions": wire.system_prompt(preamble) or None,
        }
        return wire.open_body(target, fields, "input")

    def message(self, target: Target, message: Message, place: Place) -> bytes:
        match message:
            case UserMessage():
                content = _content(target, message.presented, message.media, place, wire.NO_TEXT)
                return wire.joined([{"type": "message", "role": "user", "content": content}])
            case AssistantMessage():
                return wire.joined(_reply(target, message))
            case Results():
                return wire.joined([_result(target, result, place) for result in message.results])
            case _:
                assert_never(message)


def _settings(target: Target, preamble: Preamble) -> dict[str, Json]:
    settings, schema = target.settings, enforced_schema(target, preamble)
    output = {"type": "json_schema", "name": "output", "strict": True, "schema": schema}
    reasons = not re.match(_NEVER_REASONS, target.model)
    return {
        "model": target.model,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "max_output_tokens": settings.max_tokens,
        "reasoning": {"effort": settings.effort} if settings.effort else None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "text": {"format": output} if schema else None,
        "prompt_cache_key": wire.cache_key(target, preamble),
    }


def _tool(tool: ToolSpec) -> dict[str, Json]:
    """Left to itself, the server would make the schema strict and every argument required."""
    named = {"type": "function", "name": tool.name, "description": wire.description(tool)}
    return wire.present(named) | {"parameters": tool.schema, "strict": False}


def _content(
    target: Target, text: str, media: Sequence[Media], place: Place, placeholder: str
) -> Json:
    if not media:
        return wire.or_else(text, placeholder)
    parts = [] if wire.is_blank(text) else [{"type": "input_text", "text": text}]
    return parts + [_media(target, item, place) for item in media]


def _media(target: Target, media: Media, place: Place) -> dict[str, Json]:
    if line := wire.left_out(target, media):
        return {"type": "input_text", "text": line}
    url = wire.data_url(media, place)
    if wire.is_image(media):
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "filename": wire.file_name(media), "file_data": url}


def _result(target: Target, result: ToolMessage, place: Place) -> dict[str, Json]:
    output = _content(target, wire.flagged_text(result), result.media, place, wire.NO_OUTPUT)
    return {"type": "function_call_output", "call_id": wire.wire_id(result.call), "output": output}


def _reply(target: Target, message: AssistantMessage) -> list[dict[str, Json]]:
    """Reasoning and the items after it vouch for each other by id: all go back, or none."""
    parts = list(message.parts)
    own = message.origin == target.identity
    linked = own and not any(map(_is_only_an_id, parts))
    items = list(_items(parts, own, linked))
    while items and items[-1].get("type") == "reasoning":  # nothing follows it, as at the limit
        items.pop()
    return items or [_said(wire.NO_TEXT, {}, linked=False)]


def _is_reasoning(part: Part) -> bool:
    return isinstance(part, Opaque) and part.block.get("type") == "reasoning"


def _is_only_an_id(part: Part) -> bool:
    """The server would look such an item up, and find that it stored nothing."""
    block = part.block if isinstance(part, Opaque) else {}
    return _is_reasoning(part) and not (block.get("encrypted_content") or block.get("content"))


def _items(parts: list[Part], own: bool, linked: bool) -> Iterator[dict[str, Json]]:
    label: dict[str, Json] = {}
    for part in parts:
        match part:
            case Opaque({"type": "message"}) if own:
                label = part.block
            case Opaque(block) if linked:
                yield block
            case Text(text):
                if not wire.is_blank(text) or (linked and "id" in label):
                    yield _said(wire.or_else(text, wire.NO_TEXT), label, linked=linked)
                label = {}
            case ToolCall():
                yield _call(part, linked)


def _said(text: str, label: dict[str, Json], *, linked: bool) -> dict[str, Json]:
    item = wire.present({"type": "message", "role": "assistant", "phase": label.get("phase")})
    if not (linked and "id" in label):
        return item | {"content": text}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return item | {"id": label["id"], "status": "completed", "content": content}


def _call(call: ToolCall, linked: bool) -> dict[str, Json]:
    item = {
        "type": "function_call",
        "call_id": wire.wire_id(call.id),
        "name": wire.wire_name(call.name),
        "arguments": wire.wire_arguments(call.arguments),
    }
    return item | call.opaque if linked and call.opaque else item

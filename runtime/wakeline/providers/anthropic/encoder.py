"""Writes Anthropic Messages requests."""

import base64
from collections.abc import Sequence
from typing import assert_never

import msgspec

from wakeline.providers.presets import PRESETS
from wakeline.providers.wire import encoder as wire
from wakeline.providers.wire.schemas import enforced_schema
from wakeline_actors.core.messages import (
    AssistantMessage,
    Message,
    Results,
    ToolMessage,
    UserMessage,
)
from wakeline_actors.model.protocol import Place, Preamble, is_bound_to_prefix
from wakeline_journal.records import Json, Media, Opaque, Target, Text, ToolCall, ToolSpec


class AnthropicEncoder:
    version = "anthropic/1"

    def head(self, target: Target, preamble: Preamble, breakpoints: Sequence[str]) -> bytes:
        parts = {
            "tools": [_tool(tool) for tool in preamble.tools],
            "system": [_text(slot.text) for slot in preamble.slots],
        }
        for name in breakpoints:
            wire.mark_end(target, parts[name])
        fields = _settings(target, preamble) | {name: part or None for name, part in parts.items()}
        return wire.open_body(target, fields, "messages")

    def message(self, target: Target, message: Message, place: Place) -> bytes:
        """Always one message: the server joins neighbours that have the same role."""
        match message:
            case UserMessage():
                role, blocks = "user", _content(target, message.presented, message.media, place)
                blocks = blocks or [_text(wire.NO_TEXT)]
            case AssistantMessage():
                role, blocks = "assistant", _reply(target, message, place)
            case Results():
                role, blocks = "user", [_result(target, each, place) for each in message.results]
            case _:
                assert_never(message)
        if place.breakpoint:
            wire.mark_end(target, blocks)
        return wire.joined([{"role": role, "content": blocks}])


def _settings(target: Target, preamble: Preamble) -> dict[str, Json]:
    settings, schema = target.settings, enforced_schema(target, preamble)
    output = {
        "effort": settings.effort,
        "format": {"type": "json_schema", "schema": schema} if schema else None,
    }
    return {
        "model": target.model,
        "stream": True,
        "max_tokens": settings.max_tokens or PRESETS["anthropic"].max_tokens,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "output_config": wire.present(output) or None,
    }


def _tool(tool: ToolSpec) -> dict[str, Json]:
    return wire.present(
        {"name": tool.name, "description": wire.description(tool), "input_schema": tool.schema}
    )


def _text(text: str) -> dict[str, Json]:
    return {"type": "text", "text": text}


def _content(
    target: Target, text: str, media: Sequence[Media], place: Place
) -> list[dict[str, Json]]:
    blocks = [] if wire.is_blank(text) else [_text(text)]
    return blocks + [_media(target, item, place) for item in media]


def _media(target: Target, media: Media, place: Place) -> dict[str, Json]:
    if line := wire.left_out(target, media):
        return _text(line)
    data = base64.b64encode(place.blobs[media.blob]).decode()
    source = {"type": "base64", "media_type": media.media_type, "data": data}
    if wire.is_image(media):
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": wire.file_name(media)}


def _result(target: Target, result: ToolMessage, place: Place) -> dict[str, Json]:
    block: dict[str, Json] = {"type": "tool_result", "tool_use_id": wire.wire_id(result.call)}
    if result.media:  # with `is_error`, a result may hold nothing but text
        return block | {"content": _content(target, wire.flagged_text(result), result.media, place)}
    block["content"] = wire.or_else(result.text, wire.NO_OUTPUT)
    return block | {"is_error": True} if result.error else block


def _reply(target: Target, message: AssistantMessage, place: Place) -> list[dict[str, Json]]:
    own = message.origin == target.identity
    same_prefix = message.generation == place.generation
    blocks = []
    for part in message.parts:
        match part:
            case Text(text) if not wire.is_blank(text):
                blocks.append(_text(text))
            case ToolCall():
                blocks.append(_call(part, own))
            case Opaque(block) if own and (same_prefix or not is_bound_to_prefix(block)):
                blocks.append(dict(block))  # a copy, as it may get a cache mark
    # A reply may not end in thinking. That also keeps a cache mark off it.
    if not blocks or is_bound_to_prefix(blocks[-1]):
        blocks.append(_text(wire.NO_TEXT))
    return blocks


def _call(call: ToolCall, own: bool) -> dict[str, Json]:
    block = {
        "type": "tool_use",
        "id": wire.wire_id(call.id),
        "name": wire.wire_name(call.name),
        "input": msgspec.Raw(wire.wire_arguments(call.arguments)),
    }
    return block | call.opaque if own and call.opaque else block

"""Writes Chat Completions requests."""

from collections.abc import Sequence
from typing import assert_never

from wakeline.providers.presets import Preset, preset_of
from wakeline.providers.wire import encoder as wire
from wakeline.providers.wire.schemas import enforced_schema
from wakeline_actors.core.messages import AssistantMessage, Message, Results, UserMessage
from wakeline_actors.model.protocol import Place, Preamble, is_bound_to_prefix
from wakeline_journal.records import Json, Media, Opaque, Target, ToolCall, ToolSpec

_BRIDGE = {"role": "assistant", "content": "I have the results."}
"""For servers that refuse a user's message straight after a tool's."""
_FOREIGN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini takes for a call that it did not sign."""


class ChatEncoder:
    version = "chat/1"

    def head(self, target: Target, preamble: Preamble, breakpoints: Sequence[str]) -> bytes:
        tools = [_tool(tool) for tool in preamble.tools]
        if "tools" in breakpoints:
            wire.mark_end(target, tools)
        fields = _settings(target, preamble) | {"tools": tools or None}
        head = wire.open_body(target, fields, "messages")
        if not preamble.slots:
            return head
        prompt = _content(target, [_text(wire.system_prompt(preamble))], "system" in breakpoints)
        return head + wire.joined([{"role": "system", "content": prompt}]) + b","

    def message(self, target: Target, message: Message, place: Place) -> bytes:
        match message:
            case UserMessage():
                return wire.joined(_user(target, message, place))
            case AssistantMessage():
                return wire.joined([_assistant(target, message, place)])
            case Results():
                return wire.joined(_results(target, message, place))
            case _:
                assert_never(message)


def _settings(target: Target, preamble: Preamble) -> dict[str, Json]:
    preset, settings = preset_of(target), target.settings
    fields: dict[str, Json] = {
        "model": target.model,
        "stream": True,
        "stream_options": {"include_usage": True} if preset.usage_option else None,
        preset.limit_field: settings.max_tokens,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "prompt_cache_key": wire.cache_key(target, preamble),
    }
    if settings.effort and preset.nested_effort:
        fields["reasoning"] = {"effort": settings.effort}
    else:
        fields["reasoning_effort"] = settings.effort
    if schema := enforced_schema(target, preamble):
        named = {"name": "output", "strict": True, "schema": schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": named}
    return fields


def _tool(tool: ToolSpec) -> dict[str, Json]:
    function = {"name": tool.name, "description": wire.description(tool), "parameters": tool.schema}
    return {"type": "function", "function": wire.present(function)}


def _text(text: str) -> dict[str, Json]:
    return {"type": "text", "text": text}


def _content(target: Target, parts: list[dict[str, Json]], marked: bool) -> Json:
    """A plain string where that will do, as some servers take nothing else."""
    if target.caching and target.caching.breakpoints:
        if marked:
            wire.mark_end(target, parts)
        return parts
    if len(parts) == 1:
        return parts[0].get("text", parts)
    texts = [part["text"] for part in parts if "text" in part]
    return "\n\n".join(texts) if len(texts) == len(parts) else parts


def _media(target: Target, media: Media, place: Place) -> dict[str, Json]:
    if line := wire.left_out(target, media):
        return _text(line)
    url = wire.data_url(media, place)
    match "image_url" if wire.is_image(media) else preset_of(target).pdf_part:
        case "file":
            return {"type": "file", "file": {"filename": wire.file_name(media), "file_data": url}}
        case "document_url":
            return {"type": "document_url", "document_url": url}
    return {"type": "image_url", "image_url": {"url": url}}


def _user(target: Target, message: UserMessage, place: Place) -> list[Json]:
    preset, text = preset_of(target), message.presented
    parts = [_media(target, media, place) for media in message.media]
    if not (parts and wire.is_blank(text)):
        parts.insert(0, _text(wire.or_else(text, wire.NO_TEXT)))
    user = {"role": "user", "content": _content(target, parts, place.breakpoint)}
    if not preset.user_after_tool and _ends_with_tool(place.previous):
        return [_BRIDGE, user]
    return [user]


def _ends_with_tool(message: Message | None) -> bool:
    return isinstance(message, Results) and not any(result.media for result in message.results)


def _results(target: Target, message: Results, place: Place) -> list[Json]:
    """A tool's message holds only text, so its media follow in a message of the user's."""
    preset = preset_of(target)
    items: list[Json] = []
    attached: list[dict[str, Json]] = []
    for result in message.results:
        call = wire.wire_id(result.call)
        if result.media:
            attached.append(_text(f"[From call {call} of {result.tool}, not from the user]"))
            attached += [_media(target, media, place) for media in result.media]
        placeholder = "(attached below)" if result.media else wire.NO_OUTPUT
        text = wire.or_else(wire.flagged_text(result), placeholder)
        marked = place.breakpoint and result is message.results[-1] and not attached
        content = _content(target, [_text(text)], marked)
        items.append({"role": "tool", "tool_call_id": call, "content": content})
    if attached:
        items += [] if preset.user_after_tool else [_BRIDGE]
        items.append({"role": "user", "content": _content(target, attached, place.breakpoint)})
    return items


def _assistant(target: Target, message: AssistantMessage, place: Place) -> dict[str, Json]:
    preset, own = preset_of(target), message.origin == target.identity
    calls = [_call(call, own) for call in message.calls]
    text = wire.or_else(message.text, "" if calls else wire.NO_TEXT)
    item: dict[str, Json] = {"role": "assistant", "content": text or None}
    if own:
        item |= _reasoning(preset, message, place)
    if thinking := item.pop("thinking", None):  # Mistral keeps it in the content
        thought = {"type": "thinking", "thinking": [_text(thinking)]}
        item["content"] = [thought, _text(text)] if text else [thought]
    if preset.needs_reasoning:
        item.setdefault("reasoning_content", "")
    if calls:
        item["tool_calls"] = calls
        if preset.needs_signature and "extra_content" not in item:
            calls[0].setdefault("extra_content", _FOREIGN_SIGNATURE)
    return item


def _call(call: ToolCall, own: bool) -> dict[str, Json]:
    function = {"name": wire.wire_name(call.name), "arguments": wire.wire_arguments(call.arguments)}
    item = {"id": wire.wire_id(call.id), "type": "function", "function": function}
    return item | call.opaque if own and call.opaque else item


def _reasoning(preset: Preset, message: AssistantMessage, place: Place) -> dict[str, Json]:
    fields = {
        name: value
        for part in message.parts
        if isinstance(part, Opaque)
        for name, value in part.block.items()
        if name in preset.reasoning_fields
    }
    return {} if message.generation != place.generation and is_bound_to_prefix(fields) else fields

"""Holds a Messages request to the rules. Messages of one role in a row are one turn."""

from typing import assert_never

import msgspec

from wakeline.testing.prompt import PromptMessage, ScriptedCall
from wakeline.testing.strict.anthropic import shapes
from wakeline.testing.strict.anthropic.thinking import verify
from wakeline.testing.strict.errors import BAD_IMAGE, Refusal, shaped
from wakeline.testing.strict.media import DOCUMENTS, IMAGES, check_base64, check_url
from wakeline.testing.strict.prefix import Mark, Prefix, fingerprint
from wakeline.testing.strict.wire import RequestHead
from wakeline_journal.records import Json

MAX_MARKS = 4
MAX_IMAGE = 5 * 1024 * 1024
"""Characters of base64."""
_ALLOWED = {
    "user": (shapes.TextBlock, shapes.ImageBlock, shapes.DocumentBlock, shapes.ToolResultBlock),
    "assistant": (
        shapes.TextBlock,
        shapes.ToolUseBlock,
        shapes.ThinkingBlock,
        shapes.ServerToolUseBlock,
    ),
    "system": (shapes.TextBlock,),
}


def read_head(fields: dict[str, Json], prefix: Prefix) -> RequestHead:
    body = shaped(fields, shapes.MessagesBody, "body")
    if body.thinking and (body.thinking.budget_tokens or 0) >= body.max_tokens:
        raise Refusal("`max_tokens` must be greater than `thinking.budget_tokens`.")
    names = tuple(tool.name for tool in body.tools)
    if len(set(names)) < len(names):
        raise Refusal("tools: Tool names must be unique.")
    prefix.begin(body.model, "anthropic")
    for at, tool in enumerate(body.tools):
        _read_tool(tool, f"tools.{at}", prefix)
    system = _blocks(body.system) if isinstance(body.system, str) else body.system
    for block in system:
        _read_text(block, "system", "system", prefix)
    effort = shaped(fields.get("output_config", {}), dict[str, Json], "output_config").get("effort")
    return RequestHead(
        model=body.model,
        system="\n\n".join(block.text for block in system),
        tools=names,
        max_tokens=body.max_tokens,
        blocks=len(prefix.blocks) - 1,
        message_settings=repr((fields.get("tool_choice"), body.thinking, effort)),
        automatic_ttl=body.cache_control.seconds if body.cache_control else None,
    )


def read_item(item: Json, at: int, prefix: Prefix) -> None:
    path = f"messages.{at}"
    message = shaped(item, shapes.MessageParam, path)
    role, content = message.role, message.content
    blocks = _blocks(content) if isinstance(content, str) else content
    if not blocks:
        raise Refusal(f"{path}: all messages must have non-empty content")
    if isinstance(blocks[-1], shapes.ThinkingBlock):
        raise Refusal(f"{path}: The final block in an assistant message cannot be `thinking`.")
    parts = []
    for index, block in enumerate(blocks):
        _check_place(block, role, f"{path}.content.{index}", prefix)
        parts.append(_read_block(block, role, f"{path}.content.{index}", prefix))
        paused = isinstance(block, shapes.ServerToolUseBlock)
        prefix.move(last="paused" if paused else role)
    if role == "assistant":
        prefix.move(origin=path)
    prefix.messages += [part for part in parts if part.role == "tool"]
    if said := [part for part in parts if part.role != "tool"]:
        prefix.messages.append(_joined(PromptMessage(role), said))


def finish(head: RequestHead, prefix: Prefix) -> None:
    _check_no_open_calls(prefix)
    if prefix.position.last == "assistant":
        raise Refusal(
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message."
        )
    _check_marks(marks(head, prefix))
    window, tokens, reply = prefix.rules.window, prefix.tokens, head.max_tokens or 0
    if window and tokens > window:
        raise Refusal(f"prompt is too long: {tokens} tokens > {window} maximum", window=window)
    if window and prefix.rules.reserve_reply and tokens + reply > window:
        raise Refusal(
            f"input length and `max_tokens` exceed context limit: {tokens} + {reply} > {window}, "
            "decrease input length or `max_tokens` and try again",
            window=window,
            counts_reply=True,
        )


def marks(head: RequestHead, prefix: Prefix) -> list[Mark]:
    """The request's cache marks, with the one that a top-level `cache_control` asks for."""
    if head.automatic_ttl is None:
        return prefix.marks
    last = Mark(len(prefix.blocks) - 1, head.automatic_ttl)
    return prefix.marks if last in prefix.marks else [*prefix.marks, last]


def _blocks(text: str) -> list[shapes.TextBlock]:
    return [shapes.TextBlock(text)] if text else []


def _read_tool(tool: shapes.ToolParam, path: str, prefix: Prefix) -> None:
    if tool.type in (None, "custom") and tool.input_schema.get("type") != "object":
        raise Refusal(f"{path}.custom.input_schema.type: Input should be 'object'")
    schema = msgspec.json.encode(tool.input_schema).decode()
    _add(f"tool {tool.type}", tool.name + tool.description + schema, tool.cache_control, prefix)


def _check_place(block: shapes.Block, role: str, path: str, prefix: Prefix) -> None:
    if not isinstance(block, _ALLOWED[role]):
        kind = block.__struct_config__.tag
        raise Refusal(f"{path}: `{kind!s}` blocks are not allowed in `{role}` messages")
    same_reply = role == "assistant" and prefix.position.last in ("assistant", "paused")
    if not (same_reply or isinstance(block, shapes.ToolResultBlock)):
        _check_no_open_calls(prefix)


def _read_block(block: shapes.Block, role: str, path: str, prefix: Prefix) -> PromptMessage:
    """Returns what the block adds to its message."""
    match block:
        case shapes.TextBlock():
            _read_text(block, role, path, prefix)
            return PromptMessage("user", block.text)
        case shapes.ImageBlock() | shapes.DocumentBlock():
            media_type = _check_media(block, path)
            _add(repr(block.source), "", block.cache_control, prefix, media=1)
            return PromptMessage("user", media=(media_type,))
        case shapes.ToolUseBlock():
            return PromptMessage("assistant", calls=(_read_call(block, path, prefix),))
        case shapes.ToolResultBlock():
            return _read_result(block, path, prefix)
        case shapes.ThinkingBlock():
            verify(prefix.model, block.thinking, block.signature, prefix.position, path)
            prefix.add("thinking", block.thinking)
            prefix.move(signature=block.signature)
            return PromptMessage("assistant", reasoning=block.thinking)
        case shapes.ServerToolUseBlock():
            _add(f"server {block.id}", block.name, block.cache_control, prefix)
            return PromptMessage("assistant")
        case _:
            assert_never(block)


def _read_text(block: shapes.TextBlock, role: str, path: str, prefix: Prefix) -> None:
    _check_text(block, path)
    _add(role, block.text, block.cache_control, prefix)


def _read_call(block: shapes.ToolUseBlock, path: str, prefix: Prefix) -> ScriptedCall:
    if block.id in prefix.ids:
        raise Refusal(f"{path}: `tool_use` ids must be unique")
    arguments = msgspec.json.encode(block.input).decode()
    _add(f"call {block.id}", block.name + arguments, block.cache_control, prefix)
    prefix.ids[block.id] = block.name
    prefix.move(open_calls=(*prefix.position.open_calls, block.id))
    return ScriptedCall(block.name, arguments, block.id)


def _read_result(block: shapes.ToolResultBlock, path: str, prefix: Prefix) -> PromptMessage:
    if not prefix.close_call(block.tool_use_id):
        raise Refusal(
            f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {block.tool_use_id}. "
            "Each `tool_result` block must have a corresponding `tool_use` block in the previous "
            "message."
        )
    if block.is_error and not block.content:
        raise Refusal(f"{path}.tool_result: content cannot be empty if `is_error` is true")
    inner = [] if isinstance(block.content, str) else block.content
    texts = [_check_text(part, path) for part in inner if isinstance(part, shapes.TextBlock)]
    files = [part for part in inner if not isinstance(part, shapes.TextBlock)]
    if block.is_error and files:
        raise Refusal(f"{path}.tool_result: all content must be type `text` if `is_error` is true")
    media = tuple(_check_media(part, path) for part in files)
    text = block.content if isinstance(block.content, str) else "\n\n".join(texts)
    label = f"result {block.tool_use_id} {block.is_error} {[part.source for part in files]}"
    _add(label, text, block.cache_control, prefix, len(media))
    for part in inner:
        _mark(part.cache_control, prefix)
    return PromptMessage(
        role="tool", text=text, calls=(), tool=prefix.ids[block.tool_use_id], media=media
    )


def _add(
    label: str, text: str, control: shapes.CacheControl | None, prefix: Prefix, media: int = 0
) -> None:
    prefix.add(label, text, media)
    prefix.move(spoken=fingerprint(prefix.position.spoken, label, text))
    _mark(control, prefix)


def _mark(control: shapes.CacheControl | None, prefix: Prefix) -> None:
    if control:
        prefix.marks.append(Mark(len(prefix.blocks) - 1, control.seconds))


def _joined(message: PromptMessage, parts: list[PromptMessage]) -> PromptMessage:
    return PromptMessage(
        message.role,
        "\n\n".join(part.text for part in parts if part.text),
        tuple(call for part in parts for call in part.calls),
        media=tuple(media for part in parts for media in part.media),
        reasoning="".join(part.reasoning for part in parts),
    )


def _check_text(block: shapes.TextBlock, path: str) -> str:
    if not block.text and block.cache_control:
        raise Refusal(f"{path}: cache_control cannot be set for empty text blocks")
    if not block.text:
        raise Refusal(f"{path}: text content blocks must be non-empty")
    if not block.text.strip():
        raise Refusal(f"{path}: text content blocks must contain non-whitespace text")
    return block.text


def _check_media(block: shapes.ImageBlock | shapes.DocumentBlock, path: str) -> str:
    source, image = block.source, isinstance(block, shapes.ImageBlock)
    allowed, size = IMAGES if image else DOCUMENTS, len(source.data)
    path += f".{'image' if image else 'pdf'}.source.{source.type}"
    if source.type == "url":
        return check_url(source.url, allowed, path)
    if source.type == "text" and not image:
        return source.media_type
    if image and size > MAX_IMAGE:
        why = f"image exceeds 5 MB maximum: {size} bytes > {MAX_IMAGE} bytes"
        raise Refusal(f"{path}: {why}", code=BAD_IMAGE)
    return check_base64(source.media_type, source.data, allowed, path)


def _check_marks(found: list[Mark]) -> None:
    if len(found) > MAX_MARKS:
        raise Refusal(
            f"A maximum of {MAX_MARKS} blocks with cache_control may be provided. "
            f"Found {len(found)}."
        )
    ttls = [mark.ttl for mark in found]
    if ttls != sorted(ttls, reverse=True):
        raise Refusal(
            "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block."
        )


def _check_no_open_calls(prefix: Prefix) -> None:
    if open_calls := prefix.position.open_calls:
        raise Refusal(
            f"{prefix.position.origin}: `tool_use` ids were found without `tool_result` blocks "
            f"immediately after: {', '.join(open_calls)}. Each `tool_use` block must have a "
            "corresponding `tool_result` block in the next message."
        )

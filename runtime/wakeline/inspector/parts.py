"""Takes a request's body apart for reading, in any dialect."""

import json
from typing import Literal

import msgspec

from wakeline.debugging.request_diffs import CACHE_MARK, CONVERSATIONS
from wakeline_journal.records import Json

_PROMPTS = "system", "instructions"
_MEDIA = "image", "image_url", "input_image", "document", "document_url", "file", "input_file"
_PLUMBING = "role", "content", "tool_calls", "tool_call_id", "type", "id", "status", CACHE_MARK


class BodyPart(msgspec.Struct):
    """One readable part of a request's body: its settings, a tool, the prompt or a message."""

    section: Literal["settings", "tool", "system", "message"]
    name: str
    """A tool's name, or a message's role."""
    text: str
    """Attachments are only named."""
    size: int
    """In bytes of the body."""
    marked: bool
    """Whether it carries a cache mark."""


def parts_of(body: bytes) -> list[BodyPart]:
    fields = json.loads(body)
    tools = fields.pop("tools", ())
    prompts = [fields.pop(name) for name in _PROMPTS if name in fields]
    messages = [item for name in CONVERSATIONS for item in fields.pop(name, ())]
    return [
        BodyPart(
            section="settings",
            name="settings",
            text=_pretty(fields),
            size=_size(fields),
            marked=False,
        ),
        *(_part("tool", each, *_tool(each)) for each in tools),
        *(_part("system", each, "system", _text(each)) for each in prompts),
        *(_part("message", each, *_message(each)) for each in messages),
    ]


def _part(
    section: Literal["tool", "system", "message"], value: Json, name: str, text: str
) -> BodyPart:
    return BodyPart(
        section=section, name=name, text=text, size=_size(value), marked=_is_marked(value)
    )


def _tool(tool: Json) -> tuple[str, str]:
    match tool.get("function", tool):
        case {"name": str(name), **rest}:
            schema = rest.get("input_schema", rest.get("parameters"))
            return name, f"{rest.get('description', '')}\n\n{_pretty(schema)}".lstrip()
    return str(tool.get("type")), _pretty(tool)


def _message(item: Json) -> tuple[str, str]:
    if "role" not in item:
        return str(item.get("type")), _text(item)
    others = {key: value for key, value in item.items() if key not in _PLUMBING and value}
    pieces = [others, item.get("content"), *item.get("tool_calls", ())]
    return str(item["role"]), _text([piece for piece in pieces if piece])


def _text(content: Json) -> str:
    match content:
        case str():
            return content
        case list():
            return "\n\n".join(map(_text, content))
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return text
        case {"type": "thinking", "thinking": thought}:
            return f"[thinking]\n{_text(thought)}"
        case {"type": "tool_use", "name": name, "input": arguments}:
            return f"[call of {name}]\n{_pretty(arguments)}"
        case {"name": name, "arguments": text} | {"function": {"name": name, "arguments": text}}:
            return f"[call of {name}]\n{text}"
        case {"type": "tool_result", "content": result}:
            return f"[{'error' if content.get('is_error') else 'result'}]\n{_text(result)}"
        case {"type": "function_call_output", "output": result}:
            return _text(result)
        case {"type": kind} if kind in _MEDIA:
            return f"[{kind}, {_size(content):,} bytes as sent]"
    return _pretty(content)


def _is_marked(part: Json) -> bool:
    match part:
        case [*_, last]:
            return _is_marked(last)
        case dict():
            return CACHE_MARK in part or _is_marked(part.get("content"))
    return False


def _size(value: Json) -> int:
    return len(
        json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    )


def _pretty(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)

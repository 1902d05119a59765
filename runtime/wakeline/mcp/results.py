"""From an MCP result to the text and attachments that the model gets."""

import base64
import json
from typing import TYPE_CHECKING, assert_never

from wakeline.tools import to_text
from wakeline_actors.sanitize import Secrets
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.records import Json

if TYPE_CHECKING:
    from mcp import types


def to_output(result: "types.CallToolResult", secrets: Secrets) -> ToolOutput:
    parts = [_read(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    data = result.structured_content
    if data is not None and not _repeats(texts, data):
        texts.append(to_text(data, secrets))
    attachments = tuple(part for part in parts if isinstance(part, Attachment))
    return ToolOutput("\n".join(texts), attachments, result.is_error)


def _read(block: "types.ContentBlock") -> str | Attachment:
    match block.type:
        case "text":
            return block.text
        case "image" | "audio":
            return _decode(block.data, block.mime_type, "")
        case "resource_link":
            return f"[link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case "resource":
            resource = block.resource
            if hasattr(resource, "text"):
                return f"[resource {resource.uri}]\n{resource.text}"
            return _decode(resource.blob, resource.mime_type or "data", resource.uri)
    assert_never(block)


def _decode(encoded: str, media_type: str, uri: str) -> str | Attachment:
    try:
        data = base64.b64decode(encoded)
        if uri and media_type.startswith(("text/", "application/json")):
            return f"[resource {uri}]\n{data.decode(errors='replace')}"
        return Attachment(data, uri)
    except ValueError:
        what = f"{media_type} at {uri}" if uri else media_type
        return f"[{what} is left out: only a PNG, JPEG, GIF, WebP or PDF up to 20 MB can be shown]"


def _repeats(texts: list[str], data: Json) -> bool:
    """Whether the text blocks repeat the structured content.

    Servers send both, and wrap a value that is not an object in one.
    """
    meanings = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    values = [_parsed(text) for text in texts]
    return bool(texts) and any(said in meanings for said in (texts, values, *texts, *values))


def _parsed(text: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text

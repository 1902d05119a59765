"""What every encoder does to make a history acceptable, whatever a model or a tool put in it."""

import base64
import json
import math
import re

import msgspec

from wakeline.providers.presets import preset_of
from wakeline_actors.core.messages import ToolMessage
from wakeline_actors.model.protocol import Place, Preamble
from wakeline_actors.sanitize import MAX_DEPTH, NO_SECRETS
from wakeline_journal.records import Json, Media, Target, ToolSpec

NO_TEXT = "(no text)"
NO_OUTPUT = "(no output)"
MAX_ARGUMENT_CHARS = 1_048_576
"""OpenAI refuses longer arguments in a history, though its models can write them."""

_EXCERPT_CHARS = 2000
_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")
_encode = msgspec.json.Encoder().encode
_decode_object = msgspec.json.Decoder(dict[str, Json]).decode


def open_body(target: Target, fields: dict[str, Json], array: str) -> bytes:
    """The fields that are not None, with the user's own, up to the start of the last array."""
    body = _merged(fields, target.settings.extra_body or {})
    return _encode(body | {array: []})[:-2]


def _merged(ours: dict[str, Json], theirs: dict[str, Json]) -> dict[str, Json]:
    merged = present(ours)
    for name, value in theirs.items():
        match merged.get(name), value:
            case _, None:
                merged.pop(name, None)
            case dict() as known, dict():
                merged[name] = _merged(known, value)
            case list() as known, list():
                merged[name] = known + value
            case _:
                merged[name] = value
    return merged


def present(fields: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value is not None}


def joined(items: list[Json]) -> bytes:
    return _encode(items)[1:-1]


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def or_else(text: str, placeholder: str) -> str:
    return placeholder if is_blank(text) else text


def system_prompt(preamble: Preamble) -> str:
    return "\n\n".join([slot.text for slot in preamble.slots])


def description(tool: ToolSpec) -> str | None:
    return None if is_blank(tool.description) else tool.description


def cache_key(target: Target, preamble: Preamble) -> str | None:
    """OpenAI takes at most 64 characters."""
    return preamble.cache_key[-64:] if target.settings.cache_key and preamble.cache_key else None


def mark_end(target: Target, blocks: list[dict[str, Json]]) -> None:
    """Ask for everything up to the last of these blocks to be cached."""
    if blocks:
        hour = {"ttl": "1h"} if target.caching and target.caching.ttl >= 3600 else {}
        blocks[-1]["cache_control"] = {"type": "ephemeral", **hour}


def flagged_text(result: ToolMessage) -> str:
    """A result's text, for where there is no other way to say that the call failed."""
    if not result.error or result.text[:5].lower() == "error":
        return result.text
    return f"Error: {or_else(result.text, NO_OUTPUT)}"


def wire_id(call: int) -> str:
    """Nine letters and digits: Mistral takes nothing else, and all the others take that."""
    return f"c{call:08d}"


def wire_name(name: str) -> str:
    """A model can call a tool by any name, but providers check the names in a history."""
    return _NOT_IN_NAMES.sub("_", name[:64]) or "unnamed"


def wire_arguments(text: str) -> str:
    """The text itself if providers take it as a JSON object, or else an object that shows it."""
    if len(text) <= MAX_ARGUMENT_CHARS:
        if is_object(text):
            return text
        if (readable := _reencoded(text)) and len(readable) <= MAX_ARGUMENT_CHARS:
            return readable
    rest = len(text) - _EXCERPT_CHARS
    excerpt = text[:_EXCERPT_CHARS] + (f"[{rest} more characters]" if rest > 0 else "")
    return _encode({"raw_arguments": excerpt}).decode()


def is_object(text: str) -> bool:
    try:
        value = _decode_object(text)
        if text.count("{") + text.count("[") > MAX_DEPTH:
            NO_SECRETS.clean_json(value)
    except (ValueError, RecursionError):
        return False
    return True


def _reencoded(text: str) -> str | None:
    """What the tool was given, where the text is blank or has lone surrogate escapes."""
    try:
        value = NO_SECRETS.clean_json(json.loads(text.strip() or "{}"))
    except (ValueError, RecursionError):
        return None
    return _encode(value).decode() if isinstance(value, dict) else None


def is_image(media: Media) -> bool:
    return media.media_type.startswith("image/")


def file_name(media: Media) -> str:
    return or_else(media.name, "image" if is_image(media) else "document.pdf")


def left_out(target: Target, media: Media) -> str | None:
    """The line that stands for an attachment, if the provider is known to refuse it."""
    preset, image = preset_of(target), is_image(media)
    limit = (preset.max_image if image else None) or target.max_bytes
    if not (preset.images if image else preset.pdf_part):
        why = media.media_type
    elif limit and math.ceil(media.size / 3) * 4 > limit:
        why = f"one of over {limit // 4 * 3:,} bytes, and it has {media.size:,}"
    else:
        return None
    return f"[{file_name(media)} is left out: this model cannot be sent {why}]"


def data_url(media: Media, place: Place) -> str:
    return f"data:{media.media_type};base64,{base64.b64encode(place.blobs[media.blob]).decode()}"

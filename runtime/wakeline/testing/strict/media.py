"""Checks that each attachment is what it claims to be, and that there are not too many."""

import base64
import re
from collections.abc import Collection

from wakeline.testing.strict.errors import BAD_FILE, BAD_IMAGE, Refusal
from wakeline.testing.strict.rules import DialectName

_OPENINGS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
DOCUMENTS = ("application/pdf",)
LINKED = "url"
"""Stands for the media type of a linked file, which is never fetched."""


def check_base64(media_type: str, data: str, allowed: Collection[str], path: str) -> str:
    """Returns the media type."""
    if media_type not in allowed:
        why = f"unsupported media type {media_type!r}; use {', '.join(allowed)}"
        raise _invalid(path, why, allowed)
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise _invalid(path, "invalid base64 data", allowed) from None
    if not re.match(_OPENINGS[media_type], content, re.DOTALL):
        why = f"the data does not match the provided media type {media_type}"
        raise _invalid(path, why, allowed)
    return media_type


def check_url(url: str, allowed: Collection[str], path: str) -> str:
    """Returns the media type."""
    if url.startswith(("https://", "http://")):
        return LINKED
    opening = re.match(r"data:([^;,]*);base64,", url)
    if not opening:
        why = "expected a URL, or a base64-encoded data URL with a media type"
        raise _invalid(path, why, allowed)
    return check_base64(opening[1], url[opening.end() :], allowed, path)


def check_count(dialect: DialectName, count: int, most: int) -> None:
    if count <= most:
        return
    if not most:
        why = "This model does not support image input."
    elif dialect == "anthropic":
        why = f"Too much media: {count} images and documents > {most}"
    else:
        why = f"Too many images in request: {count}, maximum allowed: {most}."
    raise Refusal(why, code=BAD_IMAGE)


def _invalid(path: str, why: str, allowed: Collection[str]) -> Refusal:
    code = BAD_FILE if allowed == DOCUMENTS else BAD_IMAGE
    return Refusal(f"{path}: {why}", param=path, code=code)

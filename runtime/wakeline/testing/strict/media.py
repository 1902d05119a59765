"""Checks that an attachment is what it claims to be."""

import base64
import re
from collections.abc import Collection

from wakeline.testing.strict.errors import Refusal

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
        raise _invalid(path, f"unsupported media type {media_type!r}; use {', '.join(allowed)}")
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise _invalid(path, "invalid base64 data") from None
    if not re.match(_OPENINGS[media_type], content, re.DOTALL):
        raise _invalid(path, f"the data does not match the provided media type {media_type}")
    return media_type


def check_url(url: str, allowed: Collection[str], path: str) -> str:
    """Returns the media type."""
    if url.startswith(("https://", "http://")):
        return LINKED
    opening = re.match(r"data:([^;,]*);base64,", url)
    if not opening:
        raise _invalid(path, "expected a URL, or a base64-encoded data URL with a media type")
    return check_base64(opening[1], url[opening.end() :], allowed, path)


def _invalid(path: str, why: str) -> Refusal:
    return Refusal(f"{path}: {why}", param=path, code="invalid_value")

"""An image or a PDF on its way into a message or a tool's result."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import attrs

from wakeline_actors.sanitize import Secrets
from wakeline_actors.validators import must_be
from wakeline_journal.errors import InputTooLarge, InvalidInput
from wakeline_journal.records import Digest, Media, codec

MAX_ATTACHMENT_BYTES = 20_000_000
PDF = "application/pdf"
# The formats that all three dialects take. Providers check the bytes against the declared
# type and refuse the whole request over a mismatch, so a file's name is not trusted.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"%PDF-"),
}


def media_type_of(data: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if start.match(data)), None)


def _check_size(size: int, name: str) -> None:
    if size > MAX_ATTACHMENT_BYTES:
        raise InputTooLarge(
            f"attachment {name!r} has {size:,} bytes; the limit is {MAX_ATTACHMENT_BYTES:,}"
        )


@attrs.frozen
class Attachment:
    """The bytes of a PNG, JPEG, GIF, WebP or PDF file."""

    data: bytes = attrs.field(repr=False, converter=bytes)
    name: str = attrs.field(default="", validator=must_be(str, "a string"))
    media_type: str = attrs.field(init=False)

    @media_type.default
    def _recognise(self) -> str:
        _check_size(len(self.data), self.name)
        if media_type := media_type_of(self.data):
            return media_type
        raise InvalidInput(f"attachment {self.name!r} is not a PNG, JPEG, GIF, WebP or PDF file")

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        file = Path(path)
        _check_size(file.stat().st_size, file.name)
        return cls(file.read_bytes(), file.name)


_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")


def keep_media(
    attachments: Iterable[Attachment], blobs: dict[Digest, bytes], secrets: Secrets
) -> tuple[Media, ...]:
    media = []
    for item in attachments:
        blobs[address := codec.digest(item.data)] = item.data
        name = secrets.clean(item.name)
        media.append(
            Media(
                media_type=item.media_type,
                blob=address,
                size=len(item.data),
                name=name,
                pages=_pages(item),
            )
        )
    return tuple(media)


def _pages(item: Attachment) -> int:
    """A rough count, for estimates. A compressed PDF hides its pages, and counts as one."""
    return max(1, len(_PDF_PAGE.findall(item.data))) if item.media_type == PDF else 1

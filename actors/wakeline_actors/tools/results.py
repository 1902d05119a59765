"""From a tool's output to its record: cleaned, capped, and with the whole kept as a blob."""

import re
from collections.abc import Iterable

from wakeline_actors.sanitize import Secrets
from wakeline_actors.tools.attachment import PDF, Attachment
from wakeline_journal.records import codec
from wakeline_journal.records import Digest, Media

MAX_RESULT_CHARS = 200_000_000
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")


def cap(text: str, limit: int, seq: int, *, recall: bool) -> str:
    """The head and the tail of a long text, with how to read the rest from record `seq`."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    tail = limit - head
    handle = f"; recall(record={seq}, offset={head}) reads on" if recall else ""
    return f"{text[:head]}\n[{len(text) - limit:,} characters left out{handle}]\n{text[-tail:]}"


def keep_whole(text: str, blobs: dict[Digest, bytes]) -> Digest:
    if len(text) > MAX_RESULT_CHARS:
        text = f"{text[:MAX_RESULT_CHARS]}\n[cut at the limit of {MAX_RESULT_CHARS:,} characters]"
    data = text.encode()
    blobs[address := codec.digest(data)] = data
    return address


def keep_media(
    attachments: Iterable[Attachment], blobs: dict[Digest, bytes], secrets: Secrets
) -> tuple[Media, ...]:
    media = []
    for item in attachments:
        blobs[address := codec.digest(item.data)] = item.data
        name = secrets.clean(item.name)
        media.append(Media(item.media_type, address, len(item.data), name, _pages(item)))
    return tuple(media)


def _pages(item: Attachment) -> int:
    """A rough count, for estimates. A compressed PDF hides its pages, and counts as one."""
    return max(1, len(_PDF_PAGE.findall(item.data))) if item.media_type == PDF else 1

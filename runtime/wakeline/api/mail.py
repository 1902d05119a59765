"""Makes what callers send into records for a session's inbox: checked, cleaned and masked."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeVar

from wakeline.tools import to_text
from wakeline_actors.core.messages import RUNTIME
from wakeline_actors.sanitize import Secrets, has_more_values
from wakeline_actors.tools.attachment import MAX_ATTACHMENT_BYTES, Attachment, keep_media
from wakeline_journal.errors import InputTooLarge, InvalidInput
from wakeline_journal.names import checked_name
from wakeline_journal.records import (
    Decided,
    Decision,
    Digest,
    InputReceived,
    Json,
    Lane,
    codec,
)

MAX_MESSAGE_CHARS = 10_000_000
MAX_ATTACHMENTS = 100
MAX_CONTEXT_BYTES = 64_000

Choice = TypeVar("Choice", bound=StrEnum)


def message(
    secrets: Secrets,
    text: str,
    id: str,
    lane: str,
    source: str,
    attachments: Iterable[Attachment],
    pinned: bool,
) -> tuple[InputReceived, dict[Digest, bytes]]:
    """The record, and the blobs of its attachments."""
    text, attached = _text(secrets, "a message", text), list(attachments)
    if not all(isinstance(item, Attachment) for item in attached):
        raise InvalidInput("attachments must be Attachment objects; see Attachment.from_path")
    if len(attached) > MAX_ATTACHMENTS:
        raise InputTooLarge(f"a message has {len(attached)} files; the limit is {MAX_ATTACHMENTS}")
    if (size := sum(len(item.data) for item in attached)) > MAX_ATTACHMENT_BYTES:
        raise InputTooLarge(
            f"a message's files have {size:,} bytes; the limit is {MAX_ATTACHMENT_BYTES:,}"
        )
    if source == RUNTIME:
        raise InvalidInput(f"the source {RUNTIME!r} is kept for the runtime's own messages")
    if not (text.strip() or attached):
        raise InvalidInput("a message may not be blank")
    blobs: dict[Digest, bytes] = {}
    record = InputReceived(
        checked_name("a delivery id", id),
        text,
        choice(Lane, "lane", lane),
        secrets.clean(checked_name("a source", source)),
        keep_media(attached, blobs, secrets),
        bool(pinned),
    )
    return record, blobs


def decision(secrets: Secrets, request: int, decided: Decision, value: object, by: str) -> Decided:
    text = None if value is None else _text(secrets, "an answer", to_text(value, secrets))
    name = "" if by == "" else secrets.clean(checked_name("`by`", by))
    return Decided(request, decided, text=text, by=name)


def context(secrets: Secrets, value: object) -> dict[str, Json]:
    if has_more_values(value, MAX_CONTEXT_BYTES):  # each takes a byte at least
        raise InputTooLarge(f"a context is over the limit of {MAX_CONTEXT_BYTES:,} bytes")
    cleaned = secrets.clean_json(value)
    if not isinstance(cleaned, dict):
        raise InvalidInput(f"a context must be a dict, not {type(value).__name__}")
    if (size := len(codec.encode(cleaned))) > MAX_CONTEXT_BYTES:
        raise InputTooLarge(f"a context has {size:,} bytes; the limit is {MAX_CONTEXT_BYTES:,}")
    return cleaned


def choice(options: type[Choice], what: str, value: str) -> Choice:
    try:
        return options(value)
    except ValueError:
        raise InvalidInput(f"{what} must be one of {', '.join(options)}; got {value!r}") from None


def _text(secrets: Secrets, what: str, text: object) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"{what} must be a string, not {type(text).__name__}")
    if len(text) > MAX_MESSAGE_CHARS:
        raise InputTooLarge(
            f"{what} has {len(text):,} characters; the limit is {MAX_MESSAGE_CHARS:,}"
        )
    return secrets.clean(text)

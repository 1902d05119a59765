"""Which records travel through a session's inbox, and when two of them are the same delivery."""

import hashlib

from wakeline_journal.records import codec
from wakeline_journal.records.calls import Decided, Decision
from wakeline_journal.records.compaction import CompactionRequested
from wakeline_journal.records.record import Record
from wakeline_journal.records.session import (
    CancelRequested,
    Hidden,
    InputReceived,
    InputRefused,
    RetryRequested,
)

ANY_CONTENT = b""
"""The fingerprint of a delivery whose content is no longer known as it was sent."""


def key_of(record: Record) -> str | None:
    """The key of a record that travels as mail, or None.

    It is unique in a session for ever. A request has one key, so it cannot be decided twice.
    """
    match record:
        case InputReceived() | InputRefused() | RetryRequested():
            return f"id {record.id}"  # one space, since a cancel names its run by this id
        case CancelRequested():
            return f"cancel {record.run}"
        case Decided() if record.decision is not Decision.EXPIRED:
            return f"decision {record.request}"
        case CompactionRequested() if record.id:
            return f"compact {record.id}"
        case Hidden():
            return f"hide {record.item}"
    return None


def fingerprint_of(record: Record) -> bytes:
    """A hash of the content that must be the same when a key is sent again."""
    content: object = None
    if isinstance(record, InputReceived):
        content = record.text, [item.blob for item in record.media]
    elif isinstance(record, Decided):
        content = record.decision, None if record.decision is Decision.DENIED else record.text
    return hashlib.sha256(codec.encode(content)).digest()[:8]

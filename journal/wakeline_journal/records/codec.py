"""Records to bytes and back, and the hash chain that joins them."""

import hashlib
from typing import NamedTuple, cast

import msgspec

from wakeline_journal.errors import InvalidInput, JournalDamaged, UnsupportedFormat
from wakeline_journal.records import AnyRecord
from wakeline_journal.records.content import Digest
from wakeline_journal.records.mistyped import decode_mistyped
from wakeline_journal.records.record import Record

FORMAT = 2
GENESIS = b""
"""What the first record is chained to."""

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(AnyRecord).decode


class Entry(NamedTuple):
    """A record with the bytes that are stored for it."""

    record: Record
    body: bytes
    hash: bytes


def digest(data: bytes) -> Digest:
    return hashlib.sha256(data).hexdigest()


def chain(previous: bytes, body: bytes) -> bytes:
    return hashlib.sha256(previous + body).digest()[:16]


def encode_checked(record: Record) -> bytes:
    """Raises InvalidInput for a record that could be stored, but not read back."""
    try:
        body = encode(record)
        _decode(body)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidInput(f"a {record.kind} record cannot hold that value: {error}") from None
    return body


def seal(record: Record, seq: int, time: float, previous: bytes) -> Entry:
    """Give a record its place in a stream, after the record whose hash is `previous`."""
    record = msgspec.structs.replace(record, seq=seq, time=time)
    body = encode_checked(record)
    return Entry(record, body, chain(previous, body))


def decode(body: bytes) -> Record:
    try:
        record: Record = _decode(body)
    except msgspec.ValidationError as error:
        try:
            return cast(Record, decode_mistyped(body, AnyRecord))
        except msgspec.ValidationError:
            raise UnsupportedFormat(f"this release cannot read it ({error}); upgrade") from None
    except ValueError as error:
        raise JournalDamaged(f"it is not a record ({error})") from None
    return record


def unseal(session_id: str, seq: int, body: bytes, stored_hash: bytes, previous: bytes) -> Entry:
    """The entry at `seq`, if these bytes are what was written there."""
    try:
        if chain(previous, body) != stored_hash:
            raise JournalDamaged("its hash does not match")
        record = decode(body)
        if record.seq != seq:
            raise JournalDamaged(f"record {record.seq} is in its place")
    except JournalDamaged as error:
        raise damaged(session_id, seq, str(error)) from None
    except UnsupportedFormat as error:
        raise UnsupportedFormat(f"session {session_id!r}, record {seq}: {error}") from None
    return Entry(record, body, stored_hash)


def damaged(session_id: str, seq: int, cause: str) -> JournalDamaged:
    return JournalDamaged(
        f"session {session_id!r} is damaged at record {seq}: {cause}; see wakeline verify --help"
    )

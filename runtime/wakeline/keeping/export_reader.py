"""Reads an export's lines, and checks their hashes, their blobs and their counts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import msgspec

from wakeline.keeping.export_writer import Heading
from wakeline.keeping.lines import split_line
from wakeline_journal.errors import InvalidInput, JournalDamaged, UnsupportedFormat
from wakeline_journal.names import checked_name
from wakeline_journal.records import Digest, Record, SessionOpened, codec
from wakeline_journal.records.codec import Entry
from wakeline_journal.records.mail import key_of


class Blob(msgspec.Struct):
    """A line of an export that holds one blob and its digest."""

    blob: Digest
    base64: bytes


class Unread(NamedTuple):
    """A record that was still in the session's inbox when it was exported."""

    record: Record


Item: TypeAlias = Entry | Blob | Unread


class _MailLine(msgspec.Struct):
    """A line of unread mail, with its record not yet decoded."""

    record: msgspec.Raw


class _VersionLine(msgspec.Struct):
    """The format version in a heading, which is checked before the rest is decoded."""

    wakeline: int


class ExportReader:
    """Reads and checks an export.

    For each heading from `sessions`, consume all of its `items` before taking the next heading.
    """

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        self._lines = iter(lines)
        self._blobs: set[Digest] = set()

    def sessions(self) -> Iterator[Heading]:
        heading = None
        for number, line in self._lines:
            try:
                heading = _heading(line.strip().encode())
            except (ValueError, RecursionError) as error:
                raise _refusal(number, f"a session should begin here, but {error}") from None
            yield heading
        if heading and heading.more:
            raise InvalidInput(f"the export is cut short after session {heading.session!r}")

    def items(self, heading: Heading) -> Iterator[Item]:
        seq, link, unread = 0, codec.GENESIS, 0
        while seq < heading.records or unread < heading.unread:
            number, line = next(self._lines, (0, ""))
            if not number:
                raise InvalidInput(
                    f"the export is cut short: session {heading.session!r} has {seq:,} of its"
                    f" {heading.records:,} records, and {unread} of {heading.unread} unread"
                )
            try:
                item = self._item(line.strip().encode(), seq < heading.records, seq, link)
            except (ValueError, RecursionError, JournalDamaged) as error:
                raise _refusal(number, str(error)) from None
            except UnsupportedFormat as error:
                raise UnsupportedFormat(f"line {number} of the export: {error}") from None
            if isinstance(item, Entry):
                seq, link = seq + 1, item.hash
            unread += isinstance(item, Unread)
            yield item

    def _item(self, line: bytes, is_record: bool, seq: int, link: bytes) -> Item:
        if line.startswith(b'{"blob":'):
            blob = msgspec.json.decode(line, type=Blob)
            if codec.digest(blob.base64) != blob.blob:
                raise ValueError("the blob does not match its hash")
            self._blobs.add(blob.blob)
            return blob
        item = _entry(line, seq + 1, link) if is_record else _unread(line)
        if missing := set(item.record.blobs()) - self._blobs:
            raise ValueError(f"it needs the blob {min(missing)}, which is not before it")
        return item


def _checked(line: bytes, previous: bytes = codec.GENESIS) -> tuple[bytes, bytes]:
    body, link = split_line(line)
    if codec.chain(previous, body) != link:
        raise ValueError("its hash does not match")
    return body, link


def _heading(line: bytes) -> Heading:
    if not 1 <= (version := msgspec.json.decode(line, type=_VersionLine).wakeline) <= codec.FORMAT:
        raise UnsupportedFormat(
            f"the export has format {version}, and this release reads up to {codec.FORMAT}; upgrade"
        )
    heading = msgspec.json.decode(_checked(line)[0], type=Heading)
    checked_name("its id", heading.session)
    if heading.records < 1 or heading.parent in ("", heading.session):
        raise ValueError("no session has such a heading")
    return heading


def _entry(line: bytes, seq: int, previous: bytes) -> Entry:
    body, link = _checked(line, previous)
    record = codec.decode(body)
    if record.seq != seq or isinstance(record, SessionOpened) != (seq == 1):
        raise ValueError(f"it cannot be record {seq}")
    return Entry(record, body, link)


def _unread(line: bytes) -> Unread:
    record = codec.decode(bytes(msgspec.json.decode(_checked(line)[0], type=_MailLine).record))
    if key_of(record) is None:
        raise ValueError(f"a {record.kind} is not mail")
    return Unread(record)


def _refusal(number: int, cause: str) -> InvalidInput:
    return InvalidInput(f"the export was cut short or altered at line {number}: {cause}")

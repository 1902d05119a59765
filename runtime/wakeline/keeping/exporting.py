"""Writes out all that a journal holds of one session, as JSON Lines."""

from collections.abc import AsyncIterator

from wakeline.keeping.lines import json_line, record_line
from wakeline_journal.errors import UnknownSession
from wakeline_journal.protocol import Journal, Mail, SessionInfo
from wakeline_journal.records import codec
from wakeline_journal.records.content import Digest
from wakeline_journal.records.record import Record


async def export(journal: Journal, session: str) -> AsyncIterator[bytes]:
    """A heading, the records, then the unread mail, with each blob before its first use.

    Each item is one line. A session that is running is given as it stood at the start.
    """
    info, inbox = await _standing(journal, session)
    yield _heading(info, len(inbox))
    written: set[Digest] = set()
    after = 0
    while page := await journal.read(session, after, info.seq - after):
        for entry in page:
            for digest in _first_uses(entry.record, written):
                yield await _blob_line(journal, digest)
            yield record_line(entry)
        after = page[-1].record.seq
    for mail in inbox:
        for digest in _first_uses(mail.record, written):
            yield await _blob_line(journal, digest)
        yield json_line(codec.encode({"mail": mail.key, "record": mail.record}))


async def _standing(journal: Journal, session: str) -> tuple[SessionInfo, list[Mail]]:
    """The head and the inbox at one moment, so that no message is in both or in neither."""
    while info := await journal.info(session):
        if not info.unread:
            return info, []
        inbox, again = await journal.inbox(session), await journal.info(session)
        if again and again.seq == info.seq:
            return info, inbox
    raise UnknownSession(session)


def _heading(info: SessionInfo, unread: int) -> bytes:
    heading = {
        "wakeline": codec.FORMAT,
        "session": info.id,
        "records": info.seq,
        "unread": unread,
        "cursors": info.overview.cursors or {},
    }
    return json_line(codec.encode(heading))


def _first_uses(record: Record, written: set[Digest]) -> list[Digest]:
    fresh = [digest for digest in dict.fromkeys(record.blobs()) if digest not in written]
    written.update(fresh)
    return fresh


async def _blob_line(journal: Journal, digest: Digest) -> bytes:
    return json_line(codec.encode({"blob": digest, "base64": await journal.blob(digest)}))

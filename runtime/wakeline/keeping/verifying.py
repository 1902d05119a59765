"""Checks that sessions are as they were written: the chain, the fold and the blobs."""

from collections.abc import AsyncIterator

import attrs

from wakeline_actors.session.loading import apply_stored
from wakeline_actors.session.state import SessionState
from wakeline_journal.errors import JournalDamaged, UnknownSession, UnsupportedFormat
from wakeline_journal.protocol import Journal, read_all
from wakeline_journal.records.content import Digest
from wakeline_journal.records.record import Record


@attrs.frozen
class Verification:
    session: str
    records: int
    """How many are sound, from the first on."""
    problem: str | None = None
    damaged_record: int | None = None
    """The seq of the first that is not. None also if the problem is with unread mail."""


async def verify(journal: Journal, session: str | None = None) -> AsyncIterator[Verification]:
    """Check one session or, newest first, all of them. Damage to one does not stop the rest."""
    sound_blobs: set[Digest] = set()
    if session is not None:
        yield await _verify(journal, session, sound_blobs)
        return
    before = None
    while page := await journal.sessions(before=before):
        for info in page:
            try:
                yield await _verify(journal, info.id, sound_blobs)
            except UnknownSession:
                continue  # deleted since it was listed
        before = page[-1].number


async def _verify(journal: Journal, session: str, sound_blobs: set[Digest]) -> Verification:
    state, sound = SessionState(), 0
    try:
        async for page in read_all(journal, session):
            for entry in page:
                apply_stored(state, entry.record, session)
                await _check_blobs(journal, entry.record, sound_blobs)
                sound += 1
    except (JournalDamaged, UnsupportedFormat) as error:
        return Verification(session, sound, _cause(error, sound + 1), sound + 1)
    try:
        for mail in await journal.inbox(session):
            await _check_blobs(journal, mail.record, sound_blobs)
    except (JournalDamaged, UnsupportedFormat) as error:
        return Verification(session, sound, str(error))
    return Verification(session, sound)


async def _check_blobs(journal: Journal, record: Record, sound: set[Digest]) -> None:
    for digest in record.blobs():
        if digest not in sound:
            await journal.blob(digest)
            sound.add(digest)


def _cause(error: Exception, seq: int) -> str:
    """The journal's message, less the place and the advice to verify."""
    return str(error).rpartition(f"record {seq}: ")[2].partition("; see wakeline verify")[0]

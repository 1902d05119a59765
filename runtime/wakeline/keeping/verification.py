"""Checks that sessions are as they were written: the chain, the fold and the blobs."""

from collections.abc import AsyncIterator, Callable

import attrs

from wakeline.debugging.walking import Progress, unwatched
from wakeline_journal import reader
from wakeline_actors.session.replay import apply_stored
from wakeline_actors.session.replay import overview
from wakeline_actors.session.offline_writer import DeliveredIds
from wakeline_actors.core.state import SessionState
from wakeline_journal.errors import JournalDamaged, UnknownSession, UnsupportedFormat
from wakeline_journal.protocol import Journal, read_all
from wakeline_journal.records import Digest
from wakeline_journal.records.mail import key_of
from wakeline_journal.records import Record
from wakeline_journal.records import InputReceived
from wakeline_journal.session_info import Incarnation


@attrs.frozen
class Verification:
    session: str
    records: int
    """How many are sound, from the first on."""
    problem: str | None = None
    damaged_record: int | None = None
    """The seq of the first that is not. None also if the problem is in no record."""


async def verify(
    journal: Journal, session: str | None = None, *, progress: Progress = unwatched
) -> AsyncIterator[Verification]:
    """Check one session or, newest first, all of them. Damage to one does not stop the rest."""
    if session is None:
        sizes = {info.incarnation: info.seq async for info in reader.sessions(journal)}
    else:
        info = await reader.find(journal, session)
        sizes = {info.incarnation: info.seq}
    sound_blobs, done, total = set[Digest](), 0, sum(sizes.values())

    def advance(seq: int) -> None:
        progress(done + seq, total)

    for each, size in sizes.items():
        try:
            yield await _verify(journal, each, sound_blobs, advance)
        except UnknownSession:
            if session is not None:  # otherwise it was deleted since it was listed
                raise
        done += size
    if session is None and (problems := await journal.check()):
        raise JournalDamaged(f"the file {journal.location} is damaged: {'; '.join(problems)}")


async def _verify(
    journal: Journal, session: Incarnation, sound_blobs: set[Digest], advance: Callable[[int], None]
) -> Verification:
    state, sound, delivered = SessionState(), 0, DeliveredIds()
    try:
        async for page in read_all(journal, session):
            for entry in page:
                apply_stored(state, entry.record, session.id)
                await _check_blobs(journal, session, entry.record, sound_blobs)
                delivered.take(entry.record)
                sound += 1
            advance(sound)
    except (JournalDamaged, UnsupportedFormat) as error:
        return Verification(session.id, sound, _cause(error, sound + 1), sound + 1)
    try:
        await _check_beside(journal, session, state, delivered)
        for mail in await journal.inbox(session):
            await _check_blobs(journal, session, mail.record, sound_blobs)
    except (JournalDamaged, UnsupportedFormat) as error:
        return Verification(session.id, sound, str(error))
    return Verification(session.id, sound)


async def _check_beside(
    journal: Journal, session: Incarnation, state: SessionState, delivered: DeliveredIds
) -> None:
    """What is kept beside the records must agree with them."""
    forgotten = [
        said.id
        for said in delivered
        if isinstance(said, InputReceived)
        and said.seq > state.forked_at  # a fork of format 1 did not keep the ids that it copied
        and not await journal.delivered(session.id, key_of(said) or "")
    ]
    await journal.cursors(session)
    info = await reader.find(journal, session)  # afterwards, lest a namesake have answered
    if (info.agent, info.context) != (state.agent, state.context):
        raise JournalDamaged("its agent or context differs from its records'")
    if info.seq == state.seq > 1 and info.overview != overview(state):
        raise JournalDamaged("its status or totals differ from its records'")
    if forgotten:
        raise JournalDamaged(f"the delivery id {forgotten[0]!r} is forgotten, and could run again")


async def _check_blobs(
    journal: Journal, session: Incarnation, record: Record, sound: set[Digest]
) -> None:
    for digest in record.blobs():
        if digest not in sound:
            await journal.blob(digest, session)
            sound.add(digest)


def _cause(error: Exception, seq: int) -> str:
    """The journal's message, less the place and the advice to verify."""
    return str(error).rpartition(f"record {seq}: ")[2].partition("; see wakeline verify")[0]

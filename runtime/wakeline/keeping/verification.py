"""Checks that sessions are as they were written: the chain, the fold and the blobs."""

import itertools
import time
from collections.abc import AsyncIterator, Callable

import attrs

from wakeline.bridge.journals import on_any_loop
from wakeline_actors.core.state import SessionState
from wakeline_actors.session.branches import fork
from wakeline_actors.session.offline_writer import DeliveredIds
from wakeline_actors.session.replay import apply_stored, overview
from wakeline_journal import reader
from wakeline_journal.errors import JournalDamaged, UnknownSession, UnsupportedFormat
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import Progress, find, no_progress, pages, record_at, records
from wakeline_journal.records import Digest, Forked, InputReceived, Record
from wakeline_journal.records.mail import key_of
from wakeline_journal.session_info import Incarnation


@attrs.frozen
class Verification:
    """The result of checking one session for damage."""

    session: str
    records: int
    """How many records are sound, from the first on."""
    problem: str | None = None
    damaged_record: int | None = None
    """The seq of the first damaged record. None if there is no damage, or it is in no record."""


@on_any_loop
async def verify(
    journal: Journal, session: str | None = None, *, progress: Progress = no_progress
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
        async for page in pages(journal, session):
            for entry in page:
                apply_stored(state, entry.record, session.id)
                await _check_blobs(journal, session, entry.record, sound_blobs)
                delivered.take(entry.record)
                sound += 1
            advance(sound)
    except (JournalDamaged, UnsupportedFormat) as error:
        return Verification(
            session=session.id,
            records=sound,
            problem=_cause(error, sound + 1),
            damaged_record=sound + 1,
        )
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
    """Check that the session's row and its delivery ids agree with its records."""
    forgotten = [
        said.id
        for said in delivered
        if isinstance(said, InputReceived)
        and said.seq > state.forked_at  # a fork of format 1 did not keep the ids that it copied
        and not await journal.delivered(session.id, key_of(said) or "")
    ]
    await journal.cursors(session)
    # This comes last, so that it fails if a new session with the same id answered the above.
    info = await reader.find(journal, session)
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


@on_any_loop
async def salvage(journal: Journal, damaged: Verification) -> str | None:
    """Fork the sound records to a new session, and give its id. None if there are none.

    Its open calls are closed, its queue is empty and its delivery ids stay used, so nothing in
    it runs again. The damaged session is left as it is, and salvaging it again gives the same fork.
    """
    if not damaged.records:
        return None
    info = await find(journal, damaged.session)
    names = (f"{info.id[:480]}-salvaged" + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    while taken := await journal.info(name := next(names)):
        if await _is_fork(journal, taken.incarnation, info.incarnation, damaged.records):
            return name
    await fork(
        journal, info, damaged.records, name, info.agent, round(time.time(), 3), replacing=True
    )
    return name


async def _is_fork(journal: Journal, session: Incarnation, of: Incarnation, at: int) -> bool:
    match await records(journal, session, at - 1, at + 1):
        case [copied, Forked(parent=of.id)]:
            return copied == await record_at(journal, of, at)
    return False

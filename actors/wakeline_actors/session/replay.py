"""From a journal to a session's state, and from the state to the caches kept beside it."""

import functools

import msgspec

from wakeline_actors.session.fold import apply
from wakeline_actors.core.state import SessionState
from wakeline_journal.protocol import Journal, read_all
from wakeline_journal.records import codec
from wakeline_journal.records import Tally
from wakeline_journal.records import Record
from wakeline_journal.session_info import Incarnation
from wakeline_journal.session_info import Overview
from wakeline_journal.session_info import Status
from wakeline_journal.write_types import Snapshot

EVERYONE = ""
"""The cursor of subscribers that have none of their own."""
_NOTHING = Tally()


async def load(journal: Journal, session: Incarnation) -> SessionState:
    """The state after the last record. It reads from the last snapshot on."""
    state = _restore(await journal.snapshot(session))
    async for page in read_all(journal, session, state.seq):
        for entry in page:
            apply_stored(state, entry.record, session.id)
    return state


def apply_stored(state: SessionState, record: Record, session: str) -> None:
    """`apply`, for a record that something other than this release may have written."""
    try:
        apply(state, record)
    except (AssertionError, LookupError, StopIteration) as error:
        cause = f"a {record.kind} cannot follow the records before it"
        raise codec.damaged(session, record.seq, cause) from error


def take_snapshot(state: SessionState) -> Snapshot:
    return Snapshot(state.seq, _layout() + codec.encode(state))


def _restore(snapshot: Snapshot | None) -> SessionState:
    if snapshot is None or not snapshot.data.startswith(_layout()):
        return SessionState()
    try:
        return msgspec.json.decode(snapshot.data[len(_layout()) :], type=SessionState)
    except msgspec.ValidationError:
        return SessionState()


@functools.cache
def _layout() -> bytes:
    """Changes with the state's classes, so that another release's snapshot is passed over."""
    return codec.digest(repr(msgspec.inspect.type_info(SessionState)).encode())[:16].encode()


def overview(state: SessionState) -> Overview:
    run = state.run
    if run:
        status = Status.WAITING if run.announced and run.step else Status.RUNNING
    elif state.queued:
        status = Status.RUNNING
    else:
        status = Status(state.outcome) if state.outcome else Status.NEW
    return Overview(
        status,
        state.title,
        run.opener if run else state.queued[0].id if state.queued else None,
        len(state.queued),
        state.pending,
        state.settled,
        run.reply if run else 0,
        run.tally if run and status is Status.WAITING else _NOTHING,
        state.tally,
        state.extent,
        state.forked_at,
        state.held,
    )

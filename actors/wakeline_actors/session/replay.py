"""Loads a session's state from the journal, and makes its snapshot and its overview."""

import functools
import hashlib
from pathlib import Path
from typing import Self

import msgspec

import wakeline_actors.core
from wakeline_actors.core.fold import apply
from wakeline_actors.core.state import SessionState
from wakeline_journal import RELEASE, reader
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import Progress, pages
from wakeline_journal.records import Record, Tally, codec
from wakeline_journal.session_info import Incarnation, Overview, SessionInfo, Status
from wakeline_journal.write_types import Snapshot

EVERYONE = ""
"""The cursor of subscribers that have none of their own."""
_NOTHING = Tally()


async def load(journal: Journal, session: Incarnation) -> SessionState:
    """The state after the last record. It reads from the last snapshot on."""
    state = _restore(await journal.snapshot(session))
    async for page in pages(journal, session, state.seq):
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
    return Snapshot(state.seq, _release() + codec.encode(state))


def _restore(snapshot: Snapshot | None) -> SessionState:
    if snapshot is None or not snapshot.data.startswith(_release()):
        return SessionState()
    try:
        return msgspec.json.decode(snapshot.data[len(_release()) :], type=SessionState)
    except msgspec.ValidationError:
        return SessionState()


@functools.cache
def _release() -> bytes:
    """A hash of the version and the core's source, so that no other code's snapshot is loaded."""
    digest = hashlib.sha256(RELEASE.encode())
    core = Path(wakeline_actors.core.__file__).parent
    for source in sorted(core.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16].encode()


def overview(state: SessionState) -> Overview:
    run = state.run
    if run:
        status = Status.WAITING if run.announced and run.step else Status.RUNNING
    elif state.queued:
        status = Status.RUNNING
    else:
        status = Status(state.outcome) if state.outcome else Status.NEW
    return Overview(
        status=status,
        title=state.title,
        run=run.opener if run else state.queued[0].id if state.queued else None,
        queued=len(state.queued),
        pending=state.pending,
        settled=state.settled,
        reply=run.reply if run else 0,
        run_tally=run.tally if run and status is Status.WAITING else _NOTHING,
        tally=state.tally,
        extent=state.extent,
        forked_at=state.forked_at,
        held=state.held,
    )


class Walk:
    """An async iterator that replays a session's records up to `until`.

    Each record is folded into `state` when the next one is asked for.
    """

    def __init__(
        self,
        journal: Journal,
        info: SessionInfo,
        until: int | None,
        progress: Progress = reader.no_progress,
    ) -> None:
        self.state = SessionState()
        self._journal = journal
        self._session = info.incarnation
        self._until = info.checked_seq(until)
        self._progress = progress
        self._ahead: list[Record] = []
        """The current page in reverse order. Its last record is the one that was just yielded."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        state = self.state
        if self._ahead:
            apply_stored(state, self._ahead.pop(), self._session.id)
        if not self._ahead:
            self._progress(state.seq, self._until)
            if state.seq >= self._until:
                raise StopAsyncIteration
            left = self._until - state.seq
            self._ahead = (await reader.page(self._journal, self._session, state.seq, left))[::-1]
        return self._ahead[-1]


async def state_at(journal: Journal, info: SessionInfo, seq: int) -> SessionState:
    walk = Walk(journal, info, seq)
    async for _ in walk:
        pass
    return walk.state

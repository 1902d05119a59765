"""Walks through a session's records, beside the state that each of them met."""

from collections.abc import Callable
from typing import Self, TypeAlias

from wakeline_actors.session.loading import apply_stored
from wakeline_actors.session.state import SessionState
from wakeline_journal.errors import InvalidInput, UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records.record import Record
from wakeline_journal.standing import SessionInfo

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how much is done, and how much there is in all."""


def unwatched(done: int, total: int) -> None:
    """The progress of work that nobody watches."""


def checked_seq(info: SessionInfo, seq: int | None) -> int:
    """The last, if none is given."""
    if seq is not None and not 1 <= seq <= info.seq:
        raise InvalidInput(f"session {info.id!r} has records 1 to {info.seq}, and no {seq}")
    return info.seq if seq is None else seq


class Walk:
    """Gives the records up to `until`. Each is folded into `state` when the next is asked for."""

    def __init__(
        self, journal: Journal, session: str, until: int, progress: Progress = unwatched
    ) -> None:
        self.state = SessionState()
        self._journal = journal
        self._session = session
        self._until = until
        self._progress = progress
        self._ahead: list[Record] = []
        """The last is the one that was given."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        state = self.state
        if self._ahead:
            apply_stored(state, self._ahead.pop(), self._session)
        if not self._ahead:
            self._progress(state.seq, self._until)
            if state.seq >= self._until:
                raise StopAsyncIteration
            page = await self._journal.read(self._session, state.seq, self._until - state.seq)
            if not page:  # it was deleted, and a shorter one has taken its id
                raise UnknownSession(self._session)
            self._ahead = [entry.record for entry in reversed(page)]
        return self._ahead[-1]


async def state_at(journal: Journal, session: str, seq: int) -> SessionState:
    walk = Walk(journal, session, seq)
    async for _ in walk:
        pass
    return walk.state

"""Walks through a session's records, beside the state that each of them met."""

from collections.abc import Callable
from typing import Self, TypeAlias

from wakeline_actors.session.replay import apply_stored
from wakeline_actors.core.state import SessionState
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Record
from wakeline_journal.session_info import SessionInfo

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how much is done, and how much there is in all."""


def unwatched(done: int, total: int) -> None:
    """The progress of work that nobody watches."""


class Walk:
    """Gives the records up to `until`. Each is folded into `state` when the next is asked for."""

    def __init__(
        self, journal: Journal, info: SessionInfo, until: int | None, progress: Progress = unwatched
    ) -> None:
        self.state = SessionState()
        self._journal = journal
        self._session = info.incarnation
        self._until = info.checked_seq(until)
        self._progress = progress
        self._ahead: list[Record] = []
        """The last is the one that was given."""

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
            page = await self._journal.read(self._session, state.seq, self._until - state.seq)
            self._ahead = [entry.record for entry in reversed(page)]
        return self._ahead[-1]


async def state_at(journal: Journal, info: SessionInfo, seq: int) -> SessionState:
    walk = Walk(journal, info, seq)
    async for _ in walk:
        pass
    return walk.state

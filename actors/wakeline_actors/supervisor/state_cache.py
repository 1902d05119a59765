"""Keeps the state of a few sessions that have just gone idle, so that a next turn need not load."""

import collections
import math

import trio

from wakeline_actors.core.fold import apply
from wakeline_actors.core.state import SessionState
from wakeline_actors.session.bound_agent import CachedState
from wakeline_actors.session.replay import load
from wakeline_journal.errors import OwnershipLost
from wakeline_journal.protocol import Journal
from wakeline_journal.write_types import Claim

_FIRST_ROOM, _MOST_ROOM = 32, 1024
"""The capacity, in sessions. It grows by one for each session that returns soon after eviction."""
_CHARS = 32_000_000
_SECONDS = 30


class StateCache:
    """An LRU cache of idle sessions' states, bounded by count, size and age."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._kept = collections.OrderedDict[str, tuple[float, CachedState]]()
        self._chars = 0
        self._room = _FIRST_ROOM
        self._crowded_out = collections.OrderedDict[str, float]()

    async def take(self, claim: Claim) -> CachedState:
        memory = self.forget(claim.session)
        if memory and (memory.state.seq, memory.hash) == (claim.seq, claim.hash):
            return memory
        if self._crowded_out.pop(claim.session, -math.inf) > trio.current_time() - _SECONDS:
            self._room = min(self._room + 1, _MOST_ROOM)
        if claim.opened:
            apply(state := SessionState(), claim.opened)
        else:
            state = await load(self._journal, claim.incarnation)
        if state.seq != claim.seq:
            raise OwnershipLost(f"session {claim.session!r} was claimed again while it loaded")
        return CachedState(state)

    def put(self, session: str, memory: CachedState) -> None:
        self._kept[session] = trio.current_time(), memory
        self._chars += memory.state.conversation.chars
        self.tidy()

    def forget(self, session: str) -> CachedState | None:
        if session not in self._kept:
            return None
        _, memory = self._kept.pop(session)
        self._chars -= memory.state.conversation.chars
        return memory

    def tidy(self) -> None:
        stale = trio.current_time() - _SECONDS
        while self._kept:
            session, (since, _) = next(iter(self._kept.items()))
            if since > stale and len(self._kept) <= self._room and self._chars <= _CHARS:
                return
            self.forget(session)
            self._crowded_out[session] = since
            if len(self._crowded_out) > _MOST_ROOM:
                self._crowded_out.popitem(last=False)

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

_FIRST_CAPACITY, _MAX_CAPACITY = 32, 1024
"""The capacity, in sessions. It grows by one for each session that returns soon after eviction."""
_CHARS = 32_000_000
_SECONDS = 30


class StateCache:
    """An LRU cache of idle sessions' states, bounded by count, size and age."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._kept = collections.OrderedDict[str, tuple[float, CachedState]]()
        self._chars = 0
        self._capacity = _FIRST_CAPACITY
        self._evicted = collections.OrderedDict[str, float]()

    async def take(self, claim: Claim) -> CachedState:
        cached = self.forget(claim.session)
        if cached and (cached.state.seq, cached.hash) == (claim.seq, claim.hash):
            return cached
        if self._evicted.pop(claim.session, -math.inf) > trio.current_time() - _SECONDS:
            self._capacity = min(self._capacity + 1, _MAX_CAPACITY)
        if claim.opened:
            apply(state := SessionState(), claim.opened)
        else:
            state = await load(self._journal, claim.incarnation)
        if state.seq != claim.seq:
            raise OwnershipLost(f"session {claim.session!r} was claimed again while it loaded")
        return CachedState(state)

    def put(self, session: str, cached: CachedState) -> None:
        self._kept[session] = trio.current_time(), cached
        self._chars += cached.state.conversation.chars
        self.evict()

    def forget(self, session: str) -> CachedState | None:
        if session not in self._kept:
            return None
        _, cached = self._kept.pop(session)
        self._chars -= cached.state.conversation.chars
        return cached

    def evict(self) -> None:
        stale = trio.current_time() - _SECONDS
        while self._kept:
            session, (since, _) = next(iter(self._kept.items()))
            if since > stale and len(self._kept) <= self._capacity and self._chars <= _CHARS:
                return
            self.forget(session)
            self._evicted[session] = since
            if len(self._evicted) > _MAX_CAPACITY:
                self._evicted.popitem(last=False)

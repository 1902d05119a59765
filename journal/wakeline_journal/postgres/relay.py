"""Carries news of a session from its owner to the workers that have said they follow it.

Who follows what is known only in memory, and is forgotten unless it is said again.
"""

import collections
import hashlib
import itertools
import math
from typing import NoReturn

import attrs
import trio

from wakeline_journal.postgres.hints import EVERYONE, MAX_WAITING, Follow, Hints, Told
from wakeline_journal.relay import Advanced, News, Piece, Report

_REPEAT_SECONDS = 4
_FORGET_SECONDS = 10
_CHARS = 1200
"""The most characters in one hint.

JSON takes up to 6 bytes for each, and a hint must fit in a NOTIFY payload.
"""


@attrs.define
class _Audience:
    """The other workers that follow one session."""

    number: int = 0
    followers: dict[tuple[str, bool], float] = attrs.field(factory=dict)
    """When each worker last said that it follows, by its token and whether live."""

    def tokens(self, *, live: bool) -> set[str]:
        return {token for token, is_live in self.followers if is_live or not live}


class PostgresRelay:
    """The `Relay` protocol over LISTEN and NOTIFY."""

    def __init__(self, hints: Hints, token: str) -> None:
        self._hints = hints
        self._token = token
        self._follow_sent_at: dict[tuple[str, bool], float] = {}
        self._following: dict[str, str] = {}
        self._news = collections.deque[tuple[str, News]](maxlen=MAX_WAITING)
        self._arrived = trio.Event()
        self._last_hello = -math.inf
        self._audiences: dict[str, _Audience] = {}
        self._numbers = itertools.count(1)
        self._followed_live = trio.Event()

    # As a follower

    def follow(self, session: str, *, live: bool, afresh: bool = False) -> None:
        now, sent_at = trio.current_time(), self._follow_sent_at.get((session, live))
        if afresh or sent_at is None or sent_at < max(now - _REPEAT_SECONDS, self._last_hello):
            self._follow_sent_at[session, live] = now
            self._following[key := _key(session)] = session
            self._hints.post(
                EVERYONE,
                Follow(sender=self._token, key=key, live=live, afresh=afresh or sent_at is None),
            )

    async def receive(self) -> list[tuple[str, News]]:
        await self._arrived.wait()
        self._arrived = trio.Event()
        return [self._news.popleft() for _ in range(len(self._news))]

    def hear_hello(self) -> None:
        self._last_hello = trio.current_time()

    def hear_news(self, told: Told) -> None:
        if session := self._following.get(told.key):
            self._news.append((session, told.news))
            self._arrived.set()

    # As an owner

    def hear_follow(self, follow: Follow) -> None:
        if follow.sender == self._token:
            if follow.afresh:  # the owner has only now heard it too, and may have moved before
                self.hear_news(Told(follow.key, Advanced()))
            return
        audience = self._audiences.setdefault(follow.key, _Audience())
        audience.followers[follow.sender, follow.live] = trio.current_time()
        if follow.live:
            self._followed_live.set()
            if follow.afresh or not audience.number:
                audience.number = next(self._numbers)

    async def until_followed(self) -> None:
        await self._followed_live.wait()

    def audience(self, session: str) -> int:
        audience = self._audiences.get(_key(session))
        return audience.number if audience else 0

    def send(self, session: str, news: News) -> None:
        if self._audiences and (audience := self._audiences.get(key := _key(session))):
            for token in audience.tokens(live=not isinstance(news, Advanced)):
                for part in _fitted(news):
                    self._hints.post(token, Told(key, part))

    async def forget(self) -> NoReturn:
        while True:
            await trio.sleep(_REPEAT_SECONDS)
            stale = trio.current_time() - _FORGET_SECONDS
            self._follow_sent_at = {
                asked: time for asked, time in self._follow_sent_at.items() if time > stale
            }
            sessions = {session for session, _ in self._follow_sent_at}
            self._following = {k: s for k, s in self._following.items() if s in sessions}
            self._forget_followers(stale)

    def _forget_followers(self, stale: float) -> None:
        for key, audience in list(self._audiences.items()):
            audience.followers = {f: time for f, time in audience.followers.items() if time > stale}
            if not audience.tokens(live=True):
                audience.number = 0
            if not audience.followers:
                del self._audiences[key]
        if self._followed_live.is_set() and not any(a.number for a in self._audiences.values()):
            self._followed_live = trio.Event()


def _key(session: str) -> str:
    """A key for the session that has a fixed length, which its id does not."""
    return hashlib.blake2b(session.encode(), digest_size=12).hexdigest()


def _fitted(news: News) -> list[News]:
    match news:
        case Piece(head, attempt, start, text):
            cuts = range(0, len(text) or 1, _CHARS)  # an empty piece still tells its position
            return [
                Piece(head=head, attempt=attempt, start=start + at, text=text[at : at + _CHARS])
                for at in cuts
            ]
        case Report(head, call, text):
            return [Report(head, call, text[:_CHARS])]
    return [news]

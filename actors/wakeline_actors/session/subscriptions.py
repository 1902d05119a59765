"""Feeds one session's records to the subscribers, each at its own pace.

A pure subscriber that is up to date is called as each record is appended. Any other gets a
task, which reads durable records from its cursor until it has caught up.
"""

import contextvars
import functools
import inspect
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Sequence
from typing import cast

import attrs
import trio

from wakeline_actors.callbacks import adopt, call_user
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.session.replay import EVERYONE
from wakeline_actors.core.state import SessionState
from wakeline_actors.subscribers.protocol import Emitted, Subscriber
from wakeline_actors.core import breaker
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import codec
from wakeline_journal.records import Rent, Shape
from wakeline_journal.records import Breaker, BreakerChanged
from wakeline_journal.records import Record
from wakeline_journal.records import Note, RunStarted

log = logging.getLogger("wakeline")

REACT_SECONDS = 60


@attrs.frozen
class Subscription:
    subscriber: Subscriber
    name: str
    kinds: frozenset[type[Record]]
    pure: bool
    built_in: bool

    @classmethod
    def of(cls, subscriber: Subscriber, *, built_in: bool = False) -> "Subscription":
        _check_can_run(subscriber)
        names = set(getattr(subscriber, "kinds", None) or codec.KINDS.keys() - {"note"})
        if unknown := names - codec.KINDS.keys():
            raise InvalidInput(f"subscriber {subscriber.name!r} wants unknown kinds: {unknown}")
        kinds = frozenset(codec.KINDS[name] for name in names)
        return cls(subscriber, subscriber.name, kinds, getattr(subscriber, "pure", False), built_in)

    def react_now(self, session: OwnedSession, record: Record) -> Emitted:
        return cast(Emitted, self.subscriber.react(session, record))

    async def react(self, session: OwnedSession, record: Record) -> Emitted:
        emitted: Emitted = await call_user(self.subscriber.react, session, record)
        if isinstance(emitted, Iterator):  # a generator does its work as it is read
            emitted = await call_user(functools.partial(list, emitted))
        return emitted

    def wants(self, record: Record) -> bool:
        return type(record) in self.kinds and not (type(record) is Note and record.by == self.name)


class Subscriptions:
    def __init__(self, session: OwnedSession, subscriptions: Sequence[Subscription]) -> None:
        self._session = session
        self._all = subscriptions
        self._kinds = frozenset[type[Record]]().union(*[each.kinds for each in subscriptions])
        self._stored = session.claim.cursors
        self._behind: dict[str, int] = {}
        """The cursor of each subscriber that has not seen everything."""
        self._contexts: dict[int, contextvars.Context] = {}
        """The senders' context variables, for runs that some subscriber has yet to reach."""

    def resume(self) -> None:
        for each in self._all:
            cursor = self._stored.get(each.name, self._stored.get(EVERYONE, 0))
            if cursor == 0 and (opened := self._session.claim.opened):
                self._offer(each, opened)
            elif cursor < self._session.state.seq:
                self._fall_behind(each, cursor)

    def appended(self, record: Record) -> None:
        if type(record) in self._kinds:
            for each in self._all:
                self._offer(each, record)
        if type(record) is RunStarted and self._behind and (run := self._session.state.run):
            self._contexts[record.seq] = self._session.variables_of(run.opener)

    def cursors(self) -> dict[str, int]:
        seq = self._session.state.seq
        return self._stored | {each.name: seq for each in self._all} | self._behind

    def has_backlog(self) -> bool:
        """Whether a user's subscriber is catching up."""
        return any(self.is_catching_up(each.name) for each in self._all if not each.built_in)

    def is_catching_up(self, name: str | None = None) -> bool:
        """Whether a subscriber, or this one, is behind and not kept there by its breaker."""
        behind = (each for each in self._behind if name in (each, None))
        return any(breaker.allows(self._breaker(each), self._session.clock()) for each in behind)

    def next_probe(self) -> float | None:
        """When the first subscriber whose breaker is open should be tried again."""
        return min((self._breaker(name).until or 0.0 for name in self._behind), default=None)

    def _offer(self, each: Subscription, record: Record) -> None:
        if not each.wants(record) or each.name in self._behind:
            return
        if each.pure:
            try:
                emitted = self._vet(each, record, each.react_now(self._session, record))
            except Exception as error:
                self._fall_behind(each, record.seq - 1)
                self._failed(each, error)
            else:
                for new in emitted:
                    self._session.log.append(new)
        else:
            self._fall_behind(each, record.seq - 1)

    def _fall_behind(self, each: Subscription, cursor: int) -> None:
        self._behind[each.name] = cursor
        self._session.nursery.start_soon(self._catch_up, each, name=each.name)

    async def _catch_up(self, each: Subscription) -> None:
        session = self._session
        while (cursor := self._behind[each.name]) < session.state.seq:
            if pause := breaker.pause(self._breaker(each.name), session.clock()):
                await session.log.commit()
                session.notify()
                await trio.sleep(pause)
            for record in await session.durable_after(cursor):
                if record.seq in self._contexts:
                    await adopt(self._contexts[record.seq])
                if each.wants(record) and not await self._feed(each, record):
                    break
                self._behind[each.name] = record.seq
        del self._behind[each.name]
        if not self._behind:
            self._contexts.clear()
        session.notify()

    async def _feed(self, each: Subscription, record: Record) -> bool:
        session = self._session
        try:
            if each.pure:
                emitted = self._vet(each, record, each.react_now(session, record))
            else:
                with trio.fail_after(math.inf if each.built_in else REACT_SECONDS):
                    emitted = self._vet(each, record, await each.react(session, record))
        except Exception as error:
            self._failed(each, error)
            return False
        for new in emitted:
            session.log.append(new)
        if self._breaker(each.name).failures:
            session.log.append(BreakerChanged(_actor(each.name), breaker.CLOSED))
        session.notify()
        return True

    def _vet(self, each: Subscription, about: Record, emitted: Emitted) -> list[Record]:
        """What may enter the stream: notes, cleaned, and what the session is still owed."""
        session = self._session
        records: list[Record] = []
        if emitted is None:
            return records
        if isinstance(emitted, Awaitable | AsyncIterator):  # a wrapper hid it from `_check_can_run`
            raise InvalidInput(f"it returned a {type(emitted).__name__}, which is never run")
        many = not isinstance(emitted, Record) and isinstance(emitted, list | tuple | Iterator)
        for record in cast("Iterable[object]", emitted) if many else [emitted]:
            if isinstance(record, Note):
                data = session.secrets.clean_json(record.data)
                records.append(Note(data, about.seq, each.name))
            elif each.built_in and isinstance(record, Record):
                records += [record] * _is_owed(session.state, record)
            elif record is not None:  # its work is done, and failing it would repeat that
                log.warning("%r returned a %s, which is no Note", each.name, type(record).__name__)
        return records

    def _failed(self, each: Subscription, error: Exception) -> None:
        session = self._session
        cause = session.secrets.clean(f"{type(error).__name__}: {error}")[:500]
        changed = breaker.after_failure(self._breaker(each.name), session.clock(), cause)
        session.log.append(BreakerChanged(_actor(each.name), changed))
        log.warning("subscriber %r failed on session %r: %s", each.name, session.id, cause)

    def _breaker(self, name: str) -> Breaker:
        return self._session.state.breakers.get(_actor(name), breaker.CLOSED)


def _check_can_run(subscriber: Subscriber) -> None:
    react = getattr(subscriber, "react", None)
    forms = (react, inspect.unwrap(react), type(react).__call__) if callable(react) else ()
    if not forms:
        problem = "has no method `react`"
    elif any(map(inspect.isasyncgenfunction, forms)):
        problem = "is an async generator; return a list of notes instead"
    elif getattr(subscriber, "pure", False) and any(map(inspect.iscoroutinefunction, forms)):
        problem = "is pure, so its `react` must be a plain def; or leave `pure` out"
    elif isinstance(getattr(subscriber, "kinds", None), str):
        problem = "has one string as its `kinds`; give a list"
    else:
        return
    raise InvalidInput(f"subscriber {subscriber.name!r} {problem}")


def _is_owed(state: SessionState, record: Record) -> bool:
    match record:
        case Rent():
            return record.attempt in state.unmetered
        case Shape():
            return record.attempt in state.untraced
    return state.compacting.request is not None and state.compacting.ready is None


def _actor(name: str) -> str:
    return f"subscriber:{name}"

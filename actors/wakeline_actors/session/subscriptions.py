"""Feeds one session's records to the subscribers, each at its own pace.

A pure subscriber that is up to date is called as each record is appended. Any other gets a
task, which reads durable records from its cursor until it has caught up.
"""

import contextvars
import functools
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Sequence
from typing import cast

import attrs
import trio

from wakeline_actors.callbacks import adopt, call_user
from wakeline_actors.core import breaker
from wakeline_actors.core.state import SessionState
from wakeline_actors.live.channel import Channel
from wakeline_actors.session.appender import Appender
from wakeline_actors.session.replay import EVERYONE
from wakeline_actors.session.services import Services
from wakeline_actors.session.signals import Signals
from wakeline_actors.subscribers.compactor.port import CompactorPort
from wakeline_actors.subscribers.protocol import Emitted, SessionView
from wakeline_actors.subscribers.subscription import Subscription
from wakeline_journal import reader
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import (
    Breaker,
    BreakerChanged,
    Note,
    Record,
    Rent,
    RunStarted,
    Shape,
)
from wakeline_journal.write_types import Claim

log = logging.getLogger("wakeline")

REACT_SECONDS = 60


@attrs.define(kw_only=True)
class Subscriptions:
    """The subscribers of one owned session, each with its cursor and its breaker."""

    _all: Sequence[Subscription]
    _port: CompactorPort
    """What the built-in subscribers are given."""
    _view: SessionView
    """What the others are given."""
    _log: Appender
    _claim: Claim
    _signals: Signals
    _nursery: trio.Nursery
    _channel: Channel
    _services: Services
    _behind: dict[str, int] = attrs.field(factory=dict)
    """The cursor of each subscriber that has not seen everything."""
    _contexts: dict[int, contextvars.Context] = attrs.field(factory=dict)
    """The senders' context variables, for runs that some subscriber has yet to reach."""
    _kinds: frozenset[type[Record]] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._kinds = frozenset[type[Record]]().union(*[each.kinds for each in self._all])

    def resume(self) -> None:
        for each in self._all:
            cursor = self._claim.cursors.get(each.name, self._claim.cursors.get(EVERYONE, 0))
            if cursor == 0 and (opened := self._claim.opened):
                self._offer(each, opened)
            elif cursor < self._log.state.seq:
                self._fall_behind(each, cursor)

    def appended(self, record: Record) -> None:
        if type(record) in self._kinds:
            for each in self._all:
                self._offer(each, record)
        if type(record) is RunStarted and self._behind and (run := self._log.state.run):
            self._contexts[record.seq] = self._channel.contexts.get(
                run.opener, self._services.context
            )

    def cursors(self) -> dict[str, int]:
        seq = self._log.state.seq
        return self._claim.cursors | {each.name: seq for each in self._all} | self._behind

    def has_backlog(self) -> bool:
        """Whether a user's subscriber is catching up."""
        return any(self.is_catching_up(each.name) for each in self._all if not each.built_in)

    def is_catching_up(self, name: str | None = None) -> bool:
        """Whether a subscriber, or this one, is behind and not kept there by its breaker."""
        behind = (each for each in self._behind if name in (each, None))
        return any(breaker.allows(self._breaker(each), self._log.now()) for each in behind)

    def next_probe(self) -> float | None:
        """When the first subscriber whose breaker is open should be tried again."""
        return min((self._breaker(name).until or 0.0 for name in self._behind), default=None)

    def _offer(self, each: Subscription, record: Record) -> None:
        if not each.wants(record) or each.name in self._behind:
            return
        if each.pure:
            try:
                emitted = self._accepted_records(each, record, self._react_now(each, record))
            except Exception as error:
                self._fall_behind(each, record.seq - 1)
                self._failed(each, error)
            else:
                for new in emitted:
                    self._log.append(new)
        else:
            self._fall_behind(each, record.seq - 1)

    def _fall_behind(self, each: Subscription, cursor: int) -> None:
        self._behind[each.name] = cursor
        self._nursery.start_soon(self._catch_up, each, name=each.name)

    async def _catch_up(self, each: Subscription) -> None:
        while (cursor := self._behind[each.name]) < self._log.state.seq:
            if pause := breaker.pause(self._breaker(each.name), self._log.now()):
                await self._log.commit()
                self._signals.notify()
                await trio.sleep(pause)
            for record in await self._durable_after(cursor):
                if record.seq in self._contexts:
                    await adopt(self._contexts[record.seq])
                if each.wants(record) and not await self._feed(each, record):
                    break
                self._behind[each.name] = record.seq
        del self._behind[each.name]
        if not self._behind:
            self._contexts.clear()
        self._signals.notify()

    async def _feed(self, each: Subscription, record: Record) -> bool:
        try:
            if each.pure:
                emitted = self._accepted_records(each, record, self._react_now(each, record))
            else:
                with trio.fail_after(math.inf if each.built_in else REACT_SECONDS):
                    emitted = self._accepted_records(each, record, await self._react(each, record))
        except Exception as error:
            self._failed(each, error)
            return False
        for new in emitted:
            self._log.append(new)
        if self._breaker(each.name).failures:
            self._log.append(BreakerChanged(_actor(each.name), breaker.CLOSED))
        self._signals.notify()
        return True

    def _react_now(self, each: Subscription, record: Record) -> Emitted:
        return cast(
            Emitted, each.subscriber.react(self._port if each.built_in else self._view, record)
        )

    async def _react(self, each: Subscription, record: Record) -> Emitted:
        view = self._port if each.built_in else self._view
        emitted: Emitted = await call_user(each.subscriber.react, view, record)
        if isinstance(emitted, Iterator):  # a generator does its work as it is read
            emitted = await call_user(functools.partial(list, emitted))
        return emitted

    async def _durable_after(self, seq: int) -> list[Record]:
        """At least one record, given that one has been appended after `seq`."""
        if self._log.durable <= seq:
            await self._log.commit()
        recent = self._channel.after(seq)
        return recent or await reader.page(self._services.journal, self._claim.incarnation, seq)

    def _accepted_records(
        self, each: Subscription, about: Record, emitted: Emitted
    ) -> list[Record]:
        """The emitted records that may be appended: notes, with secrets masked, and the records
        that the session still awaits from a built-in subscriber.
        """
        records: list[Record] = []
        if emitted is None:
            return records
        if isinstance(emitted, Awaitable | AsyncIterator):  # a wrapper hid it from `_check_can_run`
            raise InvalidInput(f"it returned a {type(emitted).__name__}, which is never run")
        many = not isinstance(emitted, Record) and isinstance(emitted, list | tuple | Iterator)
        for record in cast("Iterable[object]", emitted) if many else [emitted]:
            if isinstance(record, Note):
                data = self._services.secrets.clean_json(record.data)
                records.append(Note(data, about.seq, each.name))
            elif each.built_in and isinstance(record, Record):
                records += [record] if _is_owed(self._log.state, record) else []
            elif record is not None:  # its work is done, and failing it would repeat that
                log.warning("%r returned a %s, which is no Note", each.name, type(record).__name__)
        return records

    def _failed(self, each: Subscription, error: Exception) -> None:
        cause = self._services.secrets.clean(f"{type(error).__name__}: {error}")[:500]
        changed = breaker.after_failure(self._breaker(each.name), self._log.now(), cause)
        self._log.append(BreakerChanged(_actor(each.name), changed))
        log.warning("subscriber %r failed on session %r: %s", each.name, self._claim.session, cause)

    def _breaker(self, name: str) -> Breaker:
        return self._log.state.breakers.get(_actor(name), breaker.CLOSED)


def _is_owed(state: SessionState, record: Record) -> bool:
    match record:
        case Rent():
            return record.attempt in state.unmetered
        case Shape():
            return record.attempt in state.untraced
    return state.compacting.request is not None and state.compacting.ready is None


def _actor(name: str) -> str:
    return f"subscriber:{name}"

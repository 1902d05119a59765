"""Drains a session's inbox into its stream, in the order of delivery.

A message whose input hook fails is held in the inbox, with the messages after it, and tried again
later. Decisions and cancels pass them.
"""

import logging

import attrs
import trio

from wakeline_actors.callbacks import adopt
from wakeline_actors.live.channel import Channel
from wakeline_actors.session.admission import Admission
from wakeline_actors.session.appender import Appender
from wakeline_actors.session.services import Services
from wakeline_actors.session.signals import Signals
from wakeline_actors.tools.guards import GuardFailed
from wakeline_journal.records import (
    CancelRequested,
    Decided,
    InputHeld,
    InputReceived,
    InputRefused,
    Record,
    RunOpener,
)
from wakeline_journal.write_types import Claim, Mail

log = logging.getLogger("wakeline")

_FIRST_PAUSE, _LONGEST_PAUSE = 1, 900


@attrs.define(kw_only=True)
class Mailbox:
    """Reads the inbox of one owned session, beside the session's other work."""

    _log: Appender
    _claim: Claim
    _admission: Admission
    _signals: Signals
    _nursery: trio.Nursery
    _channel: Channel
    _services: Services
    taken: int
    """The position of the last delivery that has been looked at."""
    reading: bool = True
    work: trio.CancelScope | None = None
    """While the actor does something that a cancel of its run cuts off."""
    retry_now: bool = True
    """Whether held messages are to be tried without waiting for their time."""
    _has_hooks: bool
    _held: list[Mail] = attrs.field(factory=list)
    _may_have_mail: bool = False

    def notify_mail(self, position: int | None = None) -> None:
        """There may be mail, up to `position` if that is known. It is read beside other work."""
        if position is None or position > self.taken:
            self._may_have_mail = True
            if not self.reading:
                self.reading = True
                self._nursery.start_soon(self._read)

    async def take_first(self) -> None:
        """The mail that came with the claim."""
        await self._take(self._claim.mail)
        self.reading = False
        if self._may_have_mail:
            self.notify_mail()

    async def _read(self) -> None:
        while self._may_have_mail:
            self._may_have_mail = False
            inbox = await self._services.journal.inbox(self._claim.incarnation)
            await self._take([item for item in inbox if item.position > self.taken])
        self.reading = False
        self._signals.notify()
        await self._log.commit()

    async def _take(self, new: list[Mail]) -> None:
        held = self._log.state.held
        if not (new or self.retry_now or (held and held.retry_at <= self._log.now())):
            return
        mail, self._held, self.retry_now = self._held + new, [], False
        cancelled = {each.record.run for each in mail if isinstance(each.record, CancelRequested)}
        failure: GuardFailed | None = None
        for item in mail:
            record = item.record
            try:
                if failure and isinstance(record, RunOpener):
                    raise failure
                self._append(await self._admit(record), item)
            except GuardFailed as error:
                assert isinstance(record, RunOpener)
                if record.id in cancelled:
                    self._append(InputRefused(record.id, "it was cancelled while held"), item)
                else:
                    failure = error
                    self._held.append(item)
            self.taken = max(self.taken, item.position)
        if failure:
            self._hold(failure)

    def _append(self, record: Record, item: Mail) -> None:
        state = self._log.state
        self._log.append(record, mail=item.key)
        if self.work and state.run and state.run.opener in state.cancels:
            self.work.cancel()

    def _hold(self, failure: GuardFailed) -> None:
        first, secrets = self._held[0].record, self._services.secrets
        assert isinstance(first, InputReceived)
        failures = self._log.state.held.failures + 1 if self._log.state.held else 1
        pause = min(_FIRST_PAUSE * 2 ** min(failures - 1, 20), _LONGEST_PAUSE)
        reason, retry_at = secrets.clean(str(failure)), round(self._log.now() + pause, 3)
        self._log.append(InputHeld(first.id, reason, failures, retry_at, len(self._held)))
        log.error(
            "session %r holds message %r for %d s, since %s\n%s",
            *(self._claim.session, first.id, pause, reason, secrets.clean(failure.traceback)),
        )

    async def _admit(self, record: Record) -> Record:
        if isinstance(record, Decided):
            return await self._admission.decision(record, self._log.state.pending)
        if not isinstance(record, InputReceived):
            return record
        if self._has_hooks:
            await adopt(self._channel.contexts.get(record.id, self._services.context))
        return await self._admission.message(record)

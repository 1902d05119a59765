"""Drains a session's inbox into its stream, in the order of delivery.

A message or an answer whose hook fails is held in the inbox, and tried again later. The messages
after a held one stay behind it. Decisions and cancels pass.
"""

import logging

import attrs
import trio
from msgspec.structs import replace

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
    """The scope of the actor's current work, if a cancel of the run should interrupt it."""
    _has_hooks: bool
    _held: list[Mail] = attrs.field(factory=list)
    _may_have_mail: bool = False
    _latest: int = 0
    """The highest inbox position that the journal has reported."""

    def notify_mail(self, position: int | None = None) -> None:
        """There may be mail, up to `position` if that is known. It is read beside other work."""
        if position is None or position > self.taken:
            self._may_have_mail, self._latest = True, max(self._latest, position or 0)
            if not self.reading:
                self.reading = True
                self._nursery.start_soon(self._read)

    async def take_first(self) -> None:
        """Take the mail that came with the claim."""
        mail = self._claim.mail
        await self._take(mail, resent=bool(mail) and mail[-1].position < self._claim.mailed)
        self.reading = False
        if self._may_have_mail:
            self.notify_mail()

    async def _read(self) -> None:
        while self._may_have_mail:
            if self._held:
                await self._log.confirm()  # only a commit tells whether one was sent again
            self._may_have_mail, latest = False, self._latest
            inbox = await self._services.journal.inbox(self._claim.incarnation)
            new = [item for item in inbox if item.position > self.taken]
            latest = max([latest, self.taken, *(item.position for item in new)])
            resent, self.taken = latest - self.taken > len(new), latest
            await self._take(new, resent=resent)
        self.reading = False
        self._signals.notify()
        await self._log.commit()

    async def _take(self, new: list[Mail], *, resent: bool) -> None:
        held = self._log.state.held
        waiting = held if held and not resent and held.retry_at > self._log.now() else None
        mail, self._held = self._held + new, []
        cancelled = {each.record.run for each in mail if isinstance(each.record, CancelRequested)}
        cause: tuple[str, GuardFailed | None] | None = None
        for item in mail:
            record, name = item.record, _name(item)
            is_behind = isinstance(record, RunOpener) and any(
                isinstance(each.record, RunOpener) for each in self._held
            )
            failure = None
            if not (is_behind or (waiting and waiting.id == name)):
                try:
                    self._append(await self._admit(record), item)
                    continue
                except GuardFailed as error:
                    failure = error
            if name in cancelled:
                self._append(InputRefused(name, "it was cancelled while held"), item)
            else:
                self._held.append(item)
                cause = cause or (name, failure)
        if cause:
            self._hold(*cause)

    def _append(self, record: Record, item: Mail) -> None:
        state = self._log.state
        self._log.append(record, mail=item.key)
        if self.work and state.run and state.run.opener in state.cancels:
            self.work.cancel()

    def _hold(self, name: str, failure: GuardFailed | None) -> None:
        """Without a new `failure`, only the count of what is held may have changed."""
        before, count, clean = self._log.state.held, len(self._held), self._services.secrets.clean
        if failure is None:
            assert before
            if count != before.count:
                self._log.append(replace(before, count=count))
            return
        failures = before.failures + 1 if before else 1
        pause = min(_FIRST_PAUSE * 2 ** min(failures - 1, 20), _LONGEST_PAUSE)
        retry_at = round(self._log.now() + pause, 3)
        reason = clean(str(failure))
        self._log.append(
            InputHeld(id=name, reason=reason, failures=failures, retry_at=retry_at, count=count)
        )
        log.error(
            "session %r holds %r for %d s, since %s\n%s",
            *(self._claim.session, name, pause, reason, clean(failure.traceback)),
        )

    async def _admit(self, record: Record) -> Record:
        if isinstance(record, Decided):
            return await self._admission.decision(record, self._log.state.pending)
        if not isinstance(record, InputReceived):
            return record
        if self._has_hooks:
            await adopt(self._channel.contexts.get(record.id, self._services.context))
        return await self._admission.message(record)


def _name(mail: Mail) -> str:
    """What `input_held` calls a delivery."""
    return mail.record.id if isinstance(mail.record, RunOpener) else mail.key

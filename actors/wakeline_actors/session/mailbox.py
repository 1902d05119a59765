"""Drains a session's inbox into its stream, in the order of delivery.

A message whose input hook fails is held in the inbox, with the messages after it, and tried again
later. Decisions and cancels pass them.
"""

import logging

import msgspec
import trio

from wakeline_actors.callbacks import adopt
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.session.effects.results import hook_decision
from wakeline_actors.tools.guards import GuardFailed, Input, Refuse, hook_input
from wakeline_journal.records import Decided
from wakeline_journal.records import Record
from wakeline_journal.records import (
    CancelRequested,
    InputHeld,
    InputReceived,
    InputRefused,
    RetryRequested,
)
from wakeline_journal.write_types import Mail

log = logging.getLogger("wakeline")

_FIRST_PAUSE, _LONGEST_PAUSE = 1, 900


class Mailbox:
    """Reads the inbox of one owned session, beside the session's other work."""

    def __init__(self, session: OwnedSession) -> None:
        self.reading = True
        self._session = session
        self.work: trio.CancelScope | None = None
        """While the actor does something that a cancel of its run cuts off."""
        self.taken = session.claim.mailed
        self.retry_now = True
        """Whether held messages are to be tried without waiting for their time."""
        self._held: list[Mail] = []
        self._may_have_mail = False

    def notify_mail(self, position: int | None = None) -> None:
        """There may be mail, up to `position` if that is known. It is read beside other work."""
        if position is None or position > self.taken:
            self._may_have_mail = True
            if not self.reading:
                self.reading = True
                self._session.nursery.start_soon(self._read)

    async def take_first(self) -> None:
        """The mail that came with the claim."""
        await self._take(self._session.claim.mail)
        self.reading = False
        if self._may_have_mail:
            self.notify_mail()

    async def _read(self) -> None:
        session = self._session
        while self._may_have_mail:
            self._may_have_mail = False
            inbox = await session.journal.inbox(session.claim.incarnation)
            await self._take([item for item in inbox if item.position > self.taken])
        self.reading = False
        session.notify()
        await session.log.commit()

    async def _take(self, new: list[Mail]) -> None:
        session, held = self._session, self._session.state.held
        if not (new or self.retry_now or (held and held.retry_at <= session.clock())):
            return
        mail, self._held, self.retry_now = self._held + new, [], False
        cancelled = {each.record.run for each in mail if isinstance(each.record, CancelRequested)}
        failure: GuardFailed | None = None
        for item in mail:
            record = item.record
            try:
                if failure and isinstance(record, InputReceived | RetryRequested):
                    raise failure
                self._append(await self._admit(record), item)
            except GuardFailed as error:
                assert isinstance(record, InputReceived | RetryRequested)
                if record.id in cancelled:
                    self._append(InputRefused(record.id, "it was cancelled while held"), item)
                else:
                    failure = error
                    self._held.append(item)
            self.taken = max(self.taken, item.position)
        if failure:
            self._hold(failure)

    def _append(self, record: Record, item: Mail) -> None:
        state = self._session.state
        self._session.log.append(record, mail=item.key)
        if self.work and state.run and state.run.opener in state.cancels:
            self.work.cancel()

    def _hold(self, failure: GuardFailed) -> None:
        session, first = self._session, self._held[0].record
        assert isinstance(first, InputReceived)
        failures = session.state.held.failures + 1 if session.state.held else 1
        pause = min(_FIRST_PAUSE * 2 ** min(failures - 1, 20), _LONGEST_PAUSE)
        reason, retry_at = session.secrets.clean(str(failure)), round(session.clock() + pause, 3)
        session.log.append(InputHeld(first.id, reason, failures, retry_at, len(self._held)))
        log.error(
            "session %r holds message %r for %d s, since %s\n%s",
            *(session.id, first.id, pause, reason, session.secrets.clean(failure.traceback)),
        )

    async def _admit(self, record: Record) -> Record:
        """The sender masked the secrets that it knows. The owner may know more."""
        session, clean = self._session, self._session.secrets.clean
        if isinstance(record, Decided):
            text = record.text and clean(record.text)
            masked = msgspec.structs.replace(record, text=text, by=clean(record.by))
            return await hook_decision(session, masked)
        if not isinstance(record, InputReceived):
            return record
        text, source = clean(record.text), clean(record.source)
        if hooks := session.blueprint.hooks:
            await adopt(session.variables_of(record.id))
            said = Input(text, source, session.id, session.context, session.services.deps)
            try:
                text = clean(await hook_input(hooks, said))
            except Refuse as refusal:
                return InputRefused(record.id, clean(str(refusal)))
            if not (text.strip() or record.media):
                return InputRefused(record.id, "a hook left it blank")
        return msgspec.structs.replace(record, text=text, source=source)

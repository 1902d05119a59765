"""Drains a session's inbox into its stream, in the order of delivery."""

import msgspec
import trio

from wakeline_actors.callbacks import adopt
from wakeline_actors.session.activation import Activation
from wakeline_actors.tools.guards import Input, Refuse, hook_input
from wakeline_journal.records.calls import Decided
from wakeline_journal.records.record import Record
from wakeline_journal.records.session import InputReceived, InputRefused
from wakeline_journal.writing import Mail


class Mailbox:
    def __init__(self, session: Activation) -> None:
        self.reading = True
        self._session = session
        self.work: trio.CancelScope | None = None
        """While the actor does something that a cancel of its run cuts off."""
        self.taken = session.claim.mailed
        self._rung = False

    def ring(self, position: int | None = None) -> None:
        """There may be mail, up to `position` if that is known. It is read beside other work."""
        if position is None or position > self.taken:
            self._rung = True
            if not self.reading:
                self.reading = True
                self._session.nursery.start_soon(self._read)

    async def take_first(self) -> None:
        """The mail that came with the claim."""
        await self._take(self._session.claim.mail)
        self.reading = False
        if self._rung:
            self.ring()

    async def _take(self, mail: list[Mail]) -> None:
        session = self._session
        for item in mail:
            session.log.append(await self._admit(item.record), mail=item.key)
            self.taken = max(self.taken, item.position)
            if (
                self.work
                and session.state.run
                and session.state.run.opener in session.state.cancels
            ):
                self.work.cancel()

    async def _read(self) -> None:
        session = self._session
        while self._rung:
            self._rung = False
            inbox = await session.journal.inbox(session.claim.incarnation)
            await self._take([item for item in inbox if item.position > self.taken])
        self.reading = False
        session.stir()
        await session.log.commit()

    async def _admit(self, record: Record) -> Record:
        """The sender masked the secrets that it knows. The owner may know more."""
        session = self._session
        if isinstance(record, Decided) and record.text:
            return msgspec.structs.replace(record, text=session.secrets.clean(record.text))
        if not isinstance(record, InputReceived):
            return record
        text = session.secrets.clean(record.text)
        if hooks := session.blueprint.hooks:
            await adopt(session.variables_of(record.id))
            said = Input(text, record.source, session.id, session.context, session.services.deps)
            try:
                text = session.secrets.clean(await hook_input(hooks, said))
            except Refuse as refusal:
                return InputRefused(record.id, session.secrets.clean(str(refusal)))
            if not (text.strip() or record.media):
                return InputRefused(record.id, "a hook left it blank")
        return msgspec.structs.replace(record, text=text)

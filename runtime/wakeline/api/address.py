"""Which session a caller means, and whose it takes it to be: checked on each read and delivery."""

from collections.abc import Mapping, Sequence

import attrs

from wakeline.api.run_watch import opened
from wakeline_actors.live.channel import Channel
from wakeline_actors.live.listener import Listener
from wakeline_actors.session.blueprint import new_nonce
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_journal import reader
from wakeline_journal.errors import StorageFailed, UnknownSession
from wakeline_journal.records import Digest, InputReceived, Json, Record, SessionOpened
from wakeline_journal.records.mail import key_of
from wakeline_journal.session_info import SessionInfo
from wakeline_journal.write_types import Delivery, Receipt


@attrs.define
class Address:
    _supervisor: Supervisor
    session: str
    agent: str | None
    context: dict[str, Json] | None
    _runs: Sequence[str]
    """The runtime's agents. A first message begins the session for the only one."""

    async def info(self, *, runnable: bool = False) -> SessionInfo:
        info = await reader.find(self._supervisor.journal, self.session)
        info.expect(self._agents(runnable), self.context)
        return info

    async def find(self) -> SessionInfo | None:
        try:
            return await self.info()
        except UnknownSession:
            return None

    async def has_had(self, record: Record) -> bool:
        return await self._supervisor.journal.delivered(self.session, key_of(record) or "")

    async def deliver(
        self,
        record: Record,
        id: str | None = None,
        *,
        blobs: Mapping[Digest, bytes] = {},
        runnable: bool = False,
    ) -> Receipt:
        now = round(self._supervisor.services.clock(), 3)
        delivery = Delivery.of(self.session, record, now, blobs=blobs)
        delivery.agents, delivery.context = self._agents(runnable), self.context
        if len(agents := self._agents(True)) == 1 and isinstance(record, InputReceived):
            delivery.opening = SessionOpened(agents[0], new_nonce(), self.context or None)
        try:
            return await self._supervisor.deliver(delivery, id)
        except StorageFailed as error:
            error.delivery_id = id
            raise
        except UnknownSession as error:
            error.add_note("To begin one, name its agent: runtime.session(id, agent=...)")
            raise

    def channel(self, number: int) -> Channel:
        """Of the session with this number, and of no later one that has taken its id.

        With 0, it is of a session that has not begun, and `once_opened` must follow.
        """
        channel = self._supervisor.channel(self.session, number)
        if number not in (0, channel.number):
            raise UnknownSession(self.session)
        return channel

    async def once_opened(self, channel: Channel) -> None:
        """Wait for the session to begin. Only then can it be told whose it is."""
        await opened(Listener(self._supervisor.journal, channel, 0))
        info = await self.info()
        if self.channel(info.number) is not channel:
            raise UnknownSession(self.session)

    def _agents(self, runnable: bool) -> Sequence[str]:
        """A runtime with agents does not wait on a session that is for none of them."""
        if self.agent:
            return [self.agent]
        return self._runs if runnable else []

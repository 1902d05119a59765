"""Watches the journal for what other processes do: mail, new records, and dying."""

import logging
from typing import NoReturn

import trio

from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_journal.errors import WakelineError

log = logging.getLogger("wakeline")

ROUND_SECONDS = 0.5
"""A death or a deadline changes nothing in the journal, so they are looked for this often."""
MAX_CLAIMED = 1000
"""Looking for work stops at this many active sessions, if the runtime has no cap of its own."""


class Lookout:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._journal = supervisor.journal
        self._workers = 0
        self._pause = trio.CancelScope()

    async def run(self) -> None:
        while True:
            try:
                with trio.move_on_after(ROUND_SECONDS) as self._pause:
                    await self._journal.changed()
                await self._look()
            except WakelineError as error:
                log.warning("cannot watch the journal: %s", error)
                await trio.sleep(10 * ROUND_SECONDS)

    async def work(self) -> NoReturn:
        """Until cancelled, have each look claim unfinished sessions too."""
        self._workers += 1
        self._pause.cancel()
        try:
            await trio.sleep_forever()
        finally:
            self._workers -= 1

    async def _look(self) -> None:
        supervisor = self._supervisor
        supervisor.shelf.tidy()
        await self._follow()
        if not supervisor.blueprints:
            return
        for session in await self._journal.mailed():
            supervisor.nudge(session)
        channels = list(supervisor.channels.values())
        if awaited := [each.session for each in channels if each.waiters and not each.owned]:
            await self._claim(len(awaited), among=awaited)
        room = (supervisor.places.size or MAX_CLAIMED) - supervisor.places.taken
        if self._workers and room > 0:
            await self._claim(room + len(supervisor.failing))

    async def _claim(self, limit: int, among: list[str] | None = None) -> None:
        supervisor = self._supervisor
        now = supervisor.services.clock()
        for session in await self._journal.claimable(supervisor.blueprints, now, limit, among):
            supervisor.nudge(session)

    async def _follow(self) -> None:
        followed = [(c, c.head) for c in list(self._supervisor.channels.values())]
        if not followed:
            return
        heads = await self._journal.heads([channel.session for channel, _ in followed])
        for channel, known in followed:
            if heads.get(channel.session, 0) < known:
                self._supervisor.retire(channel)
            elif not channel.owned:
                channel.advance(heads.get(channel.session, 0))

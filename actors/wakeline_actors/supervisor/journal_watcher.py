"""Watches the journal for other processes' mail and records, and for owners that have died."""

import contextlib
import logging
import random
from typing import NoReturn

import trio

from wakeline_actors.live import remote
from wakeline_actors.live.channel import Channel
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_journal.errors import WakelineError
from wakeline_journal.relay import Advanced, Relay

log = logging.getLogger("wakeline")

ROUND_SECONDS = 0.5
"""How often to poll. An owner's death or a passed deadline causes no change in the journal."""
MAX_CLAIMED = 1000
"""Looking for work stops at this many active sessions, if the runtime has no cap of its own."""
_SHARE = 16
"""Sessions claimed at a time. A busy worker is slow to claim more, which spreads the work."""
_SHARE_SECONDS = 0.01


class JournalWatcher:
    """The background tasks that poll the journal and wake sessions and listeners."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._journal = supervisor.journal
        self._workers = 0
        self._pause = trio.CancelScope()
        self._polled = trio.Event()

    async def run(self) -> None:
        supervisor = self._supervisor
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch)
            nursery.start_soon(self._claim_work)
            if relay := self._journal.relay:
                secrets = supervisor.services.secrets
                nursery.start_soon(remote.tell, relay, supervisor.channels, secrets)
                nursery.start_soon(self._receive_news, relay)

    async def work(self) -> NoReturn:
        """Until cancelled, make each poll claim unfinished sessions too."""
        self._workers += 1
        self._pause.cancel()
        try:
            await trio.sleep_forever()
        finally:
            self._workers -= 1

    async def _watch(self) -> NoReturn:
        while True:
            try:
                with trio.move_on_after(ROUND_SECONDS) as self._pause:
                    await self._journal.changed()
                await self._poll()
            except WakelineError as error:
                log.warning("cannot watch the journal: %s", error)
                await trio.sleep(10 * ROUND_SECONDS)

    async def _poll(self) -> None:
        supervisor = self._supervisor
        supervisor.state_cache.evict()
        await self._follow(list(supervisor.channels.values()))
        if not supervisor.blueprints:
            return
        if owned := [each.session for each in supervisor.channels.values() if each.owned]:
            for session, epoch in (await self._journal.overtaken(owned)).items():
                supervisor.cancel_stale_owner(session, epoch)
        for session in await self._journal.mailed(supervisor.services.clock()):
            supervisor.wake_if_due(session)
        channels = list(supervisor.channels.values())
        if awaited := [each.session for each in channels if each.waiters and not each.owned]:
            for session in await self._claimable(len(awaited), among=awaited):
                supervisor.wake_if_due(session)
        if self._workers:
            self._polled.set()

    async def _claim_work(self) -> NoReturn:
        while True:
            await self._polled.wait()
            self._polled = trio.Event()
            try:
                await self._claim_backlog()
            except WakelineError as error:
                log.warning("cannot look for work: %s", error)

    async def _claim_backlog(self) -> None:
        """Claim sessions until none is left, or until there has been no room for a round."""
        limiter, pause, share = self._supervisor.limiter, _SHARE_SECONDS, list[str]()
        while self._workers and pause < ROUND_SECONDS:
            pause *= 2
            if (room := (limiter.size or MAX_CLAIMED) - limiter.taken) > 0:
                share, pause = await self._claim_share(room, share), _SHARE_SECONDS
                if len(share) < min(room, _SHARE):
                    return
            await trio.sleep(pause)

    async def _claim_share(self, room: int, last: list[str]) -> list[str]:
        """Wake some claimable sessions. Those of the `last` share may not be claimed yet."""
        supervisor = self._supervisor
        found = await self._claimable(min(room, 4 * _SHARE) + len(last) + len(supervisor.failing))
        fresh = [each for each in found if each not in supervisor.failing and each not in last]
        if min(room, len(fresh)) > _SHARE:
            random.shuffle(fresh)  # other workers have the same list before them
        share = fresh[: min(room, _SHARE)]
        for session in *share, *[each for each in found if each in supervisor.failing]:
            supervisor.wake_if_due(session)
        return share

    async def _claimable(self, limit: int, among: list[str] | None = None) -> list[str]:
        agents, now = self._supervisor.blueprints, self._supervisor.services.clock()
        return await self._journal.claimable(agents, now, limit, among)

    async def _receive_news(self, relay: Relay) -> NoReturn:
        while True:
            with contextlib.suppress(WakelineError):  # the next poll will report it
                await self._receive_news_once(relay)

    async def _receive_news_once(self, relay: Relay) -> None:
        moved: set[Channel] = set()
        for session, news in await relay.receive():
            if (channel := self._supervisor.channels.get(session)) and not channel.owned:
                if isinstance(news, Advanced):
                    moved.add(channel)
                else:
                    remote.hear(relay, channel, news)
        await self._follow(list(moved))

    async def _follow(self, channels: list[Channel]) -> None:
        followed = [(channel, channel.number, channel.head) for channel in channels]
        if not followed:
            return
        heads = await self._journal.heads([channel.session for channel in channels])
        for channel, known_number, known_seq in followed:
            number, seq = heads.get(channel.session, (0, 0))
            channel.number = channel.number or number
            if seq < known_seq or known_number not in (0, number):
                self._supervisor.retire(channel)
            elif not channel.owned and channel.number == number:
                if channel.is_awaited and self._journal.relay:
                    self._journal.relay.follow(channel.session, live=channel.is_awaited_live)
                channel.advance(seq)

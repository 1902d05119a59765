"""Gives each session with work an actor, and keeps one session's failure from the others."""

import contextlib
import contextvars
import logging
import math
import traceback
import weakref
from collections.abc import Mapping, Sequence

import attrs
import trio

from wakeline_actors.callbacks import IN_TOOL
from wakeline_actors.core import breaker
from wakeline_actors.live.channel import Channel
from wakeline_actors.session.actor import SessionActor
from wakeline_actors.session.blueprint import Blueprint
from wakeline_actors.session.services import Services
from wakeline_actors.subscribers.subscription import Subscription
from wakeline_actors.supervisor.health import Counters
from wakeline_actors.supervisor.rest import wait_for_rest
from wakeline_actors.supervisor.session_limiter import SessionLimiter
from wakeline_actors.supervisor.state_cache import StateCache
from wakeline_journal.errors import (
    OwnershipLost,
    RuntimeClosed,
    SessionCrashed,
    StorageFailed,
    UnknownSession,
    UnsupportedFormat,
    WakelineError,
)
from wakeline_journal.records import Breaker
from wakeline_journal.scopes import first_of
from wakeline_journal.session_info import SessionInfo, SessionRef
from wakeline_journal.write_types import Claim, Delivery, Receipt

log = logging.getLogger("wakeline")

_DRAIN_SECONDS = 0.01


@attrs.define
class _Host:
    """The state of the task that claims one session and runs its actor."""

    channel: Channel
    """Held here, since the supervisor keeps a channel only while somebody else does."""
    wanted: bool = False
    claim: Claim | None = None
    tenure: tuple[int, int] = (0, 0)
    """The number and epoch of the latest claim. An id that is used again starts its epochs anew."""
    actor: SessionActor | None = None
    scope: trio.CancelScope | None = None
    draining: bool = False
    """Whether the session is about to be deleted, and runs only for its subscribers."""
    must_abandon: bool = False
    """Whether the journal may take us for the owner, though no actor runs."""


class Supervisor:
    """Starts, restarts and stops the actors of one runtime."""

    def __init__(
        self,
        services: Services,
        blueprints: Mapping[str, Blueprint],
        subscriptions: Sequence[Subscription],
        nursery: trio.Nursery,
        max_active: int | None,
    ) -> None:
        self.counters = Counters()
        self.count = self.counters.count
        self.limiter = SessionLimiter(max_active)
        self.as_child = self.limiter.as_child
        self.wait_for_slot, self.release_slot = self.limiter.wait_for, self.limiter.leave
        self.services = services
        self.journal = services.journal
        self.blueprints = blueprints
        self.channels = weakref.WeakValueDictionary[str, Channel]()
        self.state_cache = StateCache(services.journal)
        self.stopping = False
        self.failing: dict[str, tuple[Breaker, float]] = {}
        """Sessions whose actors have failed, with when each may next be started automatically."""
        self._subscriptions = subscriptions
        self._nursery = nursery
        self._hosts: dict[str, _Host] = {}
        self._all_done = trio.Event()

    def channel(self, session: str, number: int = 0) -> Channel:
        """A later `number` than the channel's shows that its session has been deleted."""
        if (channel := self.channels.get(session)) and 0 < channel.number < number:
            self.retire(channel)
        if (channel := self.channels.get(session)) is None:
            channel = self.channels[session] = Channel(session)
        channel.number = channel.number or number
        return channel

    def retire(self, channel: Channel) -> None:
        """Forget a deleted session. A new session that reuses its id gets a new channel."""
        session = channel.session
        if self.channels.get(session) is channel:
            del self.channels[session]
            self.state_cache.forget(session)
            self.failing.pop(session, None)
            if (host := self._hosts.get(session)) and host.scope:
                host.scope.cancel()
                host.must_abandon = (
                    True  # in case it had already moved on to a session of the same id
                )
        channel.fail(UnknownSession(session))

    async def deliver(self, delivery: Delivery, run: str | None = None) -> Receipt:
        """Store a delivery, and run its session here if nobody else does.

        The run that the delivery id `run` opens is to see the caller's context variables.
        """
        if self.stopping:
            raise RuntimeClosed
        has_room = self.limiter.has_room(delivery.session)
        may_claim = has_room and self._not_before(delivery.session) < math.inf
        delivery.claim_for = self.blueprints if may_claim else ()  # another runtime may do it
        try:
            receipt = await self.journal.deliver(delivery)
        except StorageFailed:
            if self.blueprints and not self.stopping:
                self._host(delivery.session).must_abandon = True
            raise
        if receipt.ours or (not has_room and receipt.agent in self.blueprints):
            self.wake(delivery.session, receipt.claim)
            if run:
                self.channel(delivery.session).contexts.setdefault(run, contextvars.copy_context())
        return receipt

    def wake(self, session: str, claim: Claim | None = None) -> None:
        """Have the session's actor read its mail, starting one if need be."""
        if self.stopping:
            return
        host = self._host(session)
        if claim and claim.tenure > host.tenure:
            host.claim, host.tenure = claim, claim.tenure
            self._take_channel(claim)
        if claim or not (host.actor and host.actor.notify_mail()):
            host.wanted = True

    async def wait_for_rest(
        self, session: SessionRef, *, through_pending: bool = False
    ) -> SessionInfo:
        return await wait_for_rest(self, session, through_pending=through_pending)

    def wake_if_due(self, session: str) -> None:
        """Like `wake`, for when no caller asked: a session that has just failed is left alone."""
        host = self._hosts.get(session)
        if host and host.draining:
            return
        if self._not_before(session) == math.inf:
            return
        if (host and not host.must_abandon) or trio.current_time() >= self._not_before(session):
            self.wake(session)

    def cancel_stale_owner(self, session: str, epoch: int) -> None:
        """Someone else has claimed the session under `epoch`. An older actor here stops at once."""
        if (host := self._hosts.get(session)) and host.scope and host.tenure[1] < epoch:
            host.scope.cancel()

    async def drain(self, info: SessionInfo) -> bool:
        """Stop new work in a session, and wait for its subscribers to catch up.

        Returns False if another runtime owns the session. A session at rest is claimed if one of
        its subscribers is due another try.
        """
        is_due = info.due is not None and info.due <= self.services.clock()
        if is_due and not info.owned and info.agent in self.blueprints:
            self._host(info.id).wanted = True
        if (host := self._hosts.get(info.id)) is None:
            return False
        host.draining = True
        self.limiter.admit(info.id)
        while self._hosts.get(info.id) is host:
            if host.actor:
                host.actor.stop()
                if not host.actor.has_backlog():
                    return True
            await trio.sleep(_DRAIN_SECONDS)
        return not info.owned

    async def stop(self, grace: float) -> None:
        """Let running tools and subscribers finish, for up to `grace` seconds."""
        self.stopping = True
        self.limiter.open_all()
        for host in self._hosts.values():
            if host.actor:
                host.actor.stop()
        try:
            with trio.move_on_after(grace if self._hosts else 0):
                await self._all_done.wait()
        finally:
            for host in self._hosts.values():
                if host.actor:
                    host.actor.log.allow_cancel()

    def close(self) -> None:
        self.stopping = True
        for channel in list(self.channels.values()):
            channel.fail(RuntimeClosed())

    def _host(self, session: str) -> _Host:
        if session not in self._hosts:
            self._hosts[session] = _Host(self.channel(session))
            if self.limiter.has_room(session) or IN_TOOL.get():  # the tool may be waiting for it
                self.limiter.take(session)
            # The task must not inherit the context variables of whoever happens to wake it.
            self.services.context.copy().run(self._nursery.start_soon, self._run_host, session)
        return self._hosts[session]

    async def _run_host(self, session: str) -> None:
        host = self._hosts[session]
        try:
            while (host.wanted or host.must_abandon) and not self.stopping:
                await self._run_once(host, session)
        finally:
            if self.stopping:  # the journal may stay open, and would go on taking us for the owner
                with contextlib.suppress(WakelineError):
                    await self.journal.abandon(session)
            del self._hosts[session]
            self.limiter.leave(session)
        if self.stopping and not self._hosts:
            self._all_done.set()

    async def _run_once(self, host: _Host, session: str) -> None:
        channel = host.channel = self.channel(session)
        try:
            await (
                self._claim_and_run(host, channel) if host.wanted else self._abandon(host, session)
            )
        except Exception as error:
            await self._recover(host, channel, first_of(error))

    async def _claim_and_run(self, host: _Host, channel: Channel) -> None:
        await self.limiter.wait_for(channel.session)
        claim, host.claim, host.wanted, host.must_abandon = host.claim, None, False, False
        if claim is None and not self.stopping:
            claim = await self.journal.claim(channel.session)
        if claim is None:
            return
        if host.claim is None or host.claim.tenure < claim.tenure:
            host.claim, host.tenure = None, claim.tenure
        self._take_channel(claim)
        # The session that we knew was deleted, and the claim is for a new one with the same id.
        if host.channel is not channel:
            host.claim, host.wanted = host.claim or claim, True
            return
        try:
            cached = await self.state_cache.take(claim)
            actor = host.actor = SessionActor(
                services=self.services, supervisor=self, claim=claim, cached=cached, channel=channel
            )
            if self.stopping or host.draining:
                actor.stop()
            if self.stopping:
                actor.log.allow_cancel()
            with trio.CancelScope() as host.scope:
                await actor.run(self._subscriptions)
                cached.hash = actor.log.hash
                self.state_cache.put(claim.session, cached)
            self.failing.pop(claim.session, None)
        finally:
            host.actor, channel.owned = None, host.claim is not None

    def _take_channel(self, claim: Claim) -> None:
        channel = self._hosts[claim.session].channel = self.channel(claim.session, claim.number)
        channel.owned = True
        channel.advance(claim.seq)

    async def _abandon(self, host: _Host, session: str) -> None:
        """Give up ownership. Until this succeeds, other runtimes wait for an idle owner."""
        host.must_abandon = False
        try:
            await self.journal.abandon(session)
        except WakelineError:
            host.must_abandon = True
            await trio.sleep(0.25)

    async def _recover(self, host: _Host, channel: Channel, error: BaseException) -> None:
        session, host.must_abandon = channel.session, True
        if isinstance(error, OwnershipLost | RuntimeClosed):
            return None
        if isinstance(error, UnknownSession):
            return self.retire(channel)
        now, cause = trio.current_time(), self.services.secrets.clean(repr(error))
        before = self.failing[session][0] if session in self.failing else breaker.CLOSED
        state = breaker.after_failure(before, now, cause)
        self.failing[session] = state, now + breaker.pause(state, now)
        if isinstance(error, UnsupportedFormat):  # a worker of a later release will take it
            self.failing[session] = state, math.inf
            log.warning("leaving session %r to a worker of a later release: %s", session, error)
            return channel.fail(error)
        # This error comes from the journal, so restarting the actor now would not help.
        if isinstance(error, WakelineError):
            log.log(
                logging.INFO if channel.waiters else logging.ERROR, "%r stops: %s", session, error
            )
            return channel.fail(error)
        trace = self.services.secrets.clean("".join(traceback.format_exception(error)))
        log.error("the actor of session %r crashed\n%s", session, trace)
        if state.until is None:
            await trio.sleep(breaker.pause(state, now))
            host.wanted = True
        else:
            channel.fail(SessionCrashed(f"session {session!r} keeps crashing: {cause}"))

    def _not_before(self, session: str) -> float:
        return self.failing[session][1] if session in self.failing else float("-inf")

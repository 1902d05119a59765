"""The session actor's shell: it does what `decide` says is due, and appends what happened.

Recovery is this same loop, started on a longer journal.
"""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import assert_never

import trio

from wakeline_actors.callbacks import adopt
from wakeline_actors.core import decide as actions
from wakeline_actors.core.builders import interrupted
from wakeline_actors.core.compaction.triggers import COMPACTOR
from wakeline_actors.core.decide import Work, decide, remedy_for, waiting_steers
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.live.channel import Channel
from wakeline_actors.model.route import NoRoute, Route
from wakeline_actors.session.appender import Appender
from wakeline_actors.session.bound_agent import BoundAgent, CachedState
from wakeline_actors.session.effects.definitions import DefinitionFailed
from wakeline_actors.session.mailbox import Mailbox
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.session.services import Services, Supervision
from wakeline_actors.session.subscriptions import Subscriptions
from wakeline_actors.subscribers.meter.meter import METER
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_actors.subscribers.subscription import Subscription
from wakeline_journal.records import (
    CompactionDeclined,
    Fault,
    ModelFailed,
    ModelReturned,
    Outcome,
    Prompted,
    Record,
    RunEnded,
    Used,
)
from wakeline_journal.records.codec import Entry
from wakeline_journal.scopes import open_service_nursery
from wakeline_journal.write_types import Claim

_HANDLED_FAULTS = Fault.RETRYABLE, Fault.THROTTLED, Fault.OVERFLOW
"""Faults that do not end the run, because the route or the compactor handles them."""
METER_SECONDS = 5
"""The longest that a result waits for its cost."""


class SessionActor:
    """Runs one session for as long as this runtime owns it."""

    _scope: trio.CancelScope
    _mailbox: Mailbox
    _subscriptions: Subscriptions

    def __init__(
        self,
        *,
        services: Services,
        supervisor: Supervision,
        claim: Claim,
        cached: CachedState,
        channel: Channel,
    ) -> None:
        self.log = Appender(
            journal=services.journal,
            claim=claim,
            state=cached.state,
            clock=services.clock,
            watcher=self,
        )
        self._agent = BoundAgent(
            blueprint=supervisor.blueprints[claim.agent],
            session=claim.incarnation,
            view=SessionView(claim.session, cached.state),
            deps=services.deps,
            log=self.log,
            cached=cached,
            journal=services.journal,
        )
        self._session = OwnedSession(
            agent=self._agent,
            log=self.log,
            cached=cached,
            channel=channel,
            services=services,
            supervisor=supervisor,
        )
        self._state = cached.state
        self._signals = self._session.signals
        self._services = services
        self._supervisor = supervisor
        self._claim = claim
        self._channel = channel
        self._route: Route | None = None
        self._defined_run = 0
        self._has_slot = True
        self._listening = True

    async def run(self, subscriptions: Sequence[Subscription]) -> None:
        """Work until there is nothing to do, or until told to stop."""
        with contextlib.closing(self.log):
            async with open_service_nursery() as nursery:
                self._start(subscriptions, nursery)
                try:
                    self._subscriptions.resume()
                    await self._mailbox.take_first()
                    while self._listening:
                        await self._work_until_interrupted()
                finally:
                    self._listening = False

    def notify_mail(self) -> bool:
        """Tell the actor that there may be mail. Returns False if this actor will not read it."""
        if self._listening:
            self._mailbox.notify_mail()
        return self._listening

    def stop(self) -> None:
        """Start nothing more. A running tool may finish; a model call is cut off."""
        self._signals.stop()

    def has_backlog(self) -> bool:
        """Whether a user's subscriber has records left to read."""
        return self._subscriptions.has_backlog()

    def _start(self, subscriptions: Sequence[Subscription], nursery: trio.Nursery) -> None:
        """The mailbox and the subscribers run their tasks in `nursery`."""
        self._mailbox = Mailbox(
            log=self.log,
            claim=self._claim,
            admission=self._session.admission,
            signals=self._signals,
            nursery=nursery,
            channel=self._channel,
            services=self._services,
            taken=self._claim.mailed,
            has_hooks=bool(self._agent.blueprint.hooks),
        )
        self._subscriptions = Subscriptions(
            all=subscriptions,
            port=self._session,
            view=self._agent.view,
            log=self.log,
            claim=self._claim,
            signals=self._signals,
            nursery=nursery,
            channel=self._channel,
            services=self._services,
        )

    async def _work_until_interrupted(self) -> None:
        """Run turns in one shared cancel scope, since making one costs as much as most turns."""
        with trio.CancelScope() as self._scope:
            while self._listening and not self._scope.cancel_called:
                await self._turn()

    async def _turn(self) -> None:
        state = self._state
        if self._mailbox.reading:
            await self._signals.wait_until(lambda: not self._mailbox.reading)
        action = decide(state, self.log.now())
        if isinstance(action, actions.Rest):
            await self._rest(action.until)
        elif self._signals.stopping:
            await self._rest(0.0)
        elif not self._has_slot:
            await self._supervisor.wait_for_slot(self._claim.session)
            self._has_slot = True
        elif state.run and state.run.seq != self._defined_run:
            await self._interruptibly(self._define)
        else:
            await self._do(action)

    async def _do(self, action: Work) -> None:
        match action:
            case actions.Write(record):
                self.log.append(record)
            case actions.CallModel():
                await self._interruptibly(self._call_model)
            case actions.AwaitMeter():
                await self._await_meter()
                if self._state.unmetered:
                    await self._end_run(Outcome.LIMIT, "the meter is down, so its cost is unknown")
            case actions.AwaitCompactor():
                await self._interruptibly(self._await_compactor)
            case actions.CheckCall(call):
                await self._interruptibly(lambda: self._session.checker.check(call))
            case actions.RunCalls():
                await self._interruptibly(self._session.calls.run_due)
            case actions.RecoverCalls(calls):
                await self._interruptibly(lambda: self._session.calls.recover(calls))
            case actions.CancelChildren(calls):
                await self._session.subagents.cancel(calls)
            case actions.SettleCall(call, decided):
                await self._session.results.settle(call, decided)
            case actions.CheckAnswer(answer):
                await self._check_answer(answer)
            case actions.EndRun(outcome, reason):
                await self._end_run(outcome, reason)
            case _:
                assert_never(action)

    async def _interruptibly(self, work: Callable[[], Awaitable[None]]) -> None:
        """Do work that a cancel of the run interrupts at once. `decide` handles what is left."""
        self._mailbox.work = self._scope
        try:
            await work()
        finally:
            self._mailbox.work = None

    async def _define(self) -> None:
        run = self._state.run
        assert run
        self._defined_run, self._route = run.seq, None
        await adopt(self._channel.contexts.pop(run.opener, self._services.context))
        try:
            await self._session.definer.settle(run)
        except DefinitionFailed as failure:
            return await self._end_run(Outcome.FAILED, str(failure))
        state = self._state
        is_first = state.parent and not (run.tally.attempts or state.attempt)
        if is_first and (reason := self._session.definer.cannot_afford()):
            await self._end_run(Outcome.LIMIT, reason)

    async def _call_model(self) -> None:
        route = self._route or self._session.models.open_route(self._agent.definition.chain)
        self._route = None
        try:
            with self._signals.cut_off_by_stop(self._scope):
                ended = await self._session.models.attempt(route)
        except NoRoute as cause:
            return await self._end_run(Outcome.FAILED, str(cause))
        if not isinstance(ended, ModelReturned):
            self._route = route
        if isinstance(ended, ModelFailed) and ended.fault not in _HANDLED_FAULTS:
            if remedy := remedy_for(self._state, ended):
                self.log.append(remedy)
            else:
                await self._end_run(
                    Outcome.FAILED, route.explain(self._state.target, ended.message)
                )

    async def _check_answer(self, answer: AssistantMessage) -> None:
        output, run = self._agent.blueprint.output, self._state.run
        assert run
        try:
            if output and self._agent.definition.output:
                output.parse(answer.text)
        except Exception as error:
            problem = self._services.secrets.clean(str(error))[:2000]
            retries = self._agent.definition.limits.output_retries
            if retries is not None and run.rejections >= retries:
                tries = run.rejections + 1
                reason = f"the answer did not fit the output type in {tries} tries: {problem}"
                return await self._end_run(Outcome.FAILED, reason)
            advice = f"Your answer was not accepted. {problem}\nAnswer again, with the JSON alone."
            self.log.append(Prompted(advice, rejects_output=True))
        else:
            await self._end_run(Outcome.COMPLETED)

    async def _end_run(self, outcome: Outcome, reason: str = "") -> None:
        run = self._state.run
        assert run
        if self._state.unmetered:
            await self._await_meter()
        for steer in waiting_steers(self._state):
            self.log.append(steer)
        if outcome is Outcome.COMPLETED and run.answer is None:
            return  # a steer came while it waited for the meter
        reason = self._services.secrets.clean(reason)
        used = Used(run.tokens, run.spent, run.children) if self._state.parent else Used()
        self.log.append(
            RunEnded(
                run=run.seq,
                outcome=outcome,
                reason=reason,
                reply=run.reply,
                tally=run.tally,
                used=used,
            )
        )

    async def _await_meter(self) -> None:
        with trio.move_on_after(METER_SECONDS):
            await self._signals.wait_until(lambda: not self._subscriptions.is_catching_up(METER))

    async def _await_compactor(self) -> None:
        compacting = self._state.compacting

        def is_awaited() -> bool:
            return bool(compacting.request and not compacting.ready and not self._signals.stopping)

        await self.log.commit()
        is_working = functools.partial(self._subscriptions.is_catching_up, COMPACTOR)
        await self._signals.wait_until(lambda: not (is_awaited() and is_working()))
        if is_awaited():
            self.log.append(CompactionDeclined("down", "the compactor keeps crashing"))

    def _release_slot(self) -> None:
        """Free the limiter's slot, so that a slow subscriber does not block another session."""
        self._has_slot = False
        self._supervisor.release_slot(self._claim.session)

    def _is_busy(self) -> bool:
        return self._mailbox.reading or self._subscriptions.is_catching_up()

    async def _rest(self, due: float | None) -> None:
        """Release the session once the subscribers have caught up, unless mail arrives first."""
        if self._state.attempt:  # a shutdown cut it off
            self.log.append(interrupted(self._state.attempt.called))
        if self._is_busy():
            self._release_slot()
            before = self._mailbox.taken, self._state.compacting.ready
            await self.log.commit()
            await self._signals.wait_until(
                lambda: (
                    before != (self._mailbox.taken, self._state.compacting.ready)
                    or not self._is_busy()
                )
            )
            return
        retry = self._state.held.retry_at if self._state.held else None
        times = [t for t in (due, retry, self._subscriptions.next_probe()) if t is not None]
        self._listening = False
        released = await self.log.release(min(times, default=None))
        self._listening = not (released or self._signals.stopping)

    # The appender's watcher

    def appended(self, record: Record) -> None:
        self._subscriptions.appended(record)

    def committed(self, entries: list[Entry], mailed: int | None) -> None:
        self._channel.publish(entries)
        self._supervisor.count(entries)
        if mailed is not None and not self._signals.stopping:
            self._mailbox.notify_mail(mailed)

    def cursors(self) -> dict[str, int]:
        return self._subscriptions.cursors()

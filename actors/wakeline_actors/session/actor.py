"""The session actor's shell: it does what `decide` says is due, and appends what happened.

Recovery is this same loop, started on a longer journal.
"""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import assert_never

import trio

from wakeline_actors.callbacks import adopt
from wakeline_actors.core.compaction.triggers import COMPACTOR
from wakeline_actors.live.channel import Channel
from wakeline_actors.subscribers.meter.meter import METER
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.core import decide as actions
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.session.owned_session import CachedState
from wakeline_actors.session.owned_session import Services
from wakeline_actors.session.blueprint import Blueprint
from wakeline_actors.core.decide import Work
from wakeline_actors.core.decide import decide
from wakeline_actors.core.decide import interrupted
from wakeline_actors.core.decide import remedy_for
from wakeline_actors.core.decide import waiting_steers
from wakeline_actors.session.effects.attempts import attempt, open_route
from wakeline_actors.session.effects.checks import check_call
from wakeline_actors.session.effects.definitions import DefinitionFailed
from wakeline_actors.session.effects.definitions import cannot_afford
from wakeline_actors.session.effects.definitions import settle_definition
from wakeline_actors.session.effects.subagents import cancel_children
from wakeline_actors.session.effects.results import settle_call
from wakeline_actors.session.effects.calls import recover_calls
from wakeline_actors.session.effects.calls import run_calls
from wakeline_actors.session.mailbox import Mailbox
from wakeline_actors.session.subscriptions import Subscription
from wakeline_actors.session.subscriptions import Subscriptions
from wakeline_actors.model.route import NoRoute
from wakeline_actors.model.route import Route
from wakeline_journal.records import ModelFailed, ModelReturned
from wakeline_journal.records.codec import Entry
from wakeline_journal.records import CompactionDeclined
from wakeline_journal.records import Fault, Used
from wakeline_journal.records import Record
from wakeline_journal.records import Outcome, Prompted, RunEnded
from wakeline_journal.scopes import open_service_nursery
from wakeline_journal.write_types import Claim

_PASSING = Fault.RETRYABLE, Fault.THROTTLED, Fault.OVERFLOW
"""The route, or the compactor, deals with these."""
METER_SECONDS = 5
"""The longest that a result waits for its cost."""


class SessionActor:
    _scope: trio.CancelScope

    def __init__(
        self,
        services: Services,
        blueprint: Blueprint,
        subscriptions: Sequence[Subscription],
        claim: Claim,
        memory: CachedState,
        channel: Channel,
    ) -> None:
        self.session = OwnedSession(services, blueprint, claim, memory, channel, self)
        self._subscriptions = Subscriptions(self.session, subscriptions)
        self._mailbox = Mailbox(self.session)
        self._route: Route | None = None
        self._defined_run = 0
        self._has_place = True
        self._listening = True

    async def run(self) -> None:
        """Work until there is nothing to do, or until told to stop."""
        with contextlib.closing(self.session.log):
            async with open_service_nursery() as self.session.nursery:
                try:
                    self._subscriptions.resume()
                    await self._mailbox.take_first()
                    while self._listening:
                        await self._work_until_interrupted()
                finally:
                    self._listening = False

    def notify_mail(self, *, resent: bool = False) -> bool:
        """There may be mail. False if this actor will not be the one to read it."""
        if self._listening:
            self._mailbox.retry_now |= resent
            self._mailbox.notify_mail()
        return self._listening

    def stop(self) -> None:
        """Start nothing more. A running tool may finish; a model call is cut off."""
        self.session.stop()

    def has_backlog(self) -> bool:
        """Whether a user's subscriber has records left to read."""
        return self._subscriptions.has_backlog()

    async def _work_until_interrupted(self) -> None:
        """One scope serves many turns, since making one costs as much as most turns do."""
        with trio.CancelScope() as self._scope:
            while self._listening and not self._scope.cancel_called:
                await self._turn()

    async def _turn(self) -> None:
        session, state = self.session, self.session.state
        if self._mailbox.reading:
            await session.wait_until(lambda: not self._mailbox.reading)
        action = decide(state, session.clock())
        if isinstance(action, actions.Rest):
            await self._rest(action.until)
        elif session.stopping:
            await self._rest(0.0)
        elif not self._has_place:
            await session.services.supervisor.limiter.wait_for(session.id)
            self._has_place = True
        elif state.run and state.run.seq != self._defined_run:
            await self._interruptibly(self._define)
        else:
            await self._do(action)

    async def _do(self, action: Work) -> None:
        session = self.session
        match action:
            case actions.Write(record):
                session.log.append(record)
            case actions.CallModel():
                await self._interruptibly(self._call_model)
            case actions.AwaitMeter():
                await self._await_meter()
                if session.state.unmetered:
                    await self._end_run(Outcome.LIMIT, "the meter is down, so its cost is unknown")
            case actions.AwaitCompactor():
                await self._interruptibly(self._await_compactor)
            case actions.CheckCall(call):
                await self._interruptibly(lambda: check_call(session, call))
            case actions.RunCalls():
                await self._interruptibly(lambda: run_calls(session))
            case actions.RecoverCalls(calls):
                await self._interruptibly(lambda: recover_calls(session, calls))
            case actions.CancelChildren(calls):
                await cancel_children(session, calls)
            case actions.SettleCall(call, decided):
                await settle_call(session, call, decided)
            case actions.CheckAnswer(answer):
                await self._check_answer(answer)
            case actions.EndRun(outcome, reason):
                await self._end_run(outcome, reason)
            case _:
                assert_never(action)

    async def _interruptibly(self, work: Callable[[], Awaitable[None]]) -> None:
        """A cancel cuts the work off where it stands. `decide` then sees what it left."""
        self._mailbox.work = self._scope
        try:
            await work()
        finally:
            self._mailbox.work = None

    async def _define(self) -> None:
        run = self.session.state.run
        assert run
        self._defined_run, self._route = run.seq, None
        await adopt(self.session.variables_of(run.opener))
        self.session.channel.contexts.pop(run.opener, None)
        try:
            await settle_definition(self.session, run)
        except DefinitionFailed as failure:
            return await self._end_run(Outcome.FAILED, str(failure))
        state = self.session.state
        is_first = state.parent and not (run.tally.attempts or state.attempt)
        if is_first and (reason := cannot_afford(self.session)):
            await self._end_run(Outcome.LIMIT, reason)

    async def _call_model(self) -> None:
        session = self.session
        route = self._route or open_route(session, session.definition.chain)
        self._route = None
        try:
            with session.cut_off_by_stop(self._scope):
                ended = await attempt(session, route)
        except NoRoute as cause:
            return await self._end_run(Outcome.FAILED, str(cause))
        if not isinstance(ended, ModelReturned):
            self._route = route
        if isinstance(ended, ModelFailed) and ended.fault not in _PASSING:
            if remedy := remedy_for(session.state, ended):
                session.log.append(remedy)
            else:
                await self._end_run(
                    Outcome.FAILED, route.explain(session.state.target, ended.message)
                )

    async def _check_answer(self, answer: AssistantMessage) -> None:
        session = self.session
        output, run = session.blueprint.output, session.state.run
        assert run
        try:
            if output and session.definition.output:
                output.parse(answer.text)
        except Exception as error:
            problem = session.secrets.clean(str(error))[:2000]
            retries = session.definition.limits.output_retries
            if retries is not None and run.rejections >= retries:
                tries = run.rejections + 1
                reason = f"the answer did not fit the output type in {tries} tries: {problem}"
                return await self._end_run(Outcome.FAILED, reason)
            advice = f"Your answer was not accepted. {problem}\nAnswer again, with the JSON alone."
            session.log.append(Prompted(advice, rejects_output=True))
        else:
            await self._end_run(Outcome.COMPLETED)

    async def _end_run(self, outcome: Outcome, reason: str = "") -> None:
        session, run = self.session, self.session.state.run
        assert run
        if session.state.unmetered:
            await self._await_meter()
        for steer in waiting_steers(session.state):
            session.log.append(steer)
        if outcome is Outcome.COMPLETED and run.answer is None:
            return  # a steer came while it waited for the meter
        reason = session.secrets.clean(reason)
        used = Used(run.tokens, run.spent, run.children) if session.state.parent else Used()
        session.log.append(RunEnded(run.seq, outcome, reason, run.reply, run.tally, used))

    async def _await_meter(self) -> None:
        session = self.session
        with trio.move_on_after(METER_SECONDS):
            await session.wait_until(lambda: not self._subscriptions.is_catching_up(METER))

    async def _await_compactor(self) -> None:
        session, compacting = self.session, self.session.state.compacting

        def is_awaited() -> bool:
            return bool(compacting.request and not compacting.ready and not session.stopping)

        await session.log.commit()
        is_working = functools.partial(self._subscriptions.is_catching_up, COMPACTOR)
        await session.wait_until(lambda: not (is_awaited() and is_working()))
        if is_awaited():
            session.log.append(CompactionDeclined("down", "the compactor keeps crashing"))

    def _give_up_place(self) -> None:
        """A slow subscriber must not keep another session from running."""
        self._has_place = False
        self.session.services.supervisor.limiter.leave(self.session.id)

    def _is_busy(self) -> bool:
        return self._mailbox.reading or self._subscriptions.is_catching_up()

    async def _rest(self, due: float | None) -> None:
        """Let go once the subscribers have caught up, unless there is mail first."""
        session = self.session
        if session.state.attempt:  # a shutdown cut it off
            session.log.append(interrupted(session.state.attempt.called))
        if self._is_busy():
            self._give_up_place()
            before = self._mailbox.taken, session.state.compacting.ready
            await session.log.commit()
            await session.wait_until(
                lambda: (
                    before != (self._mailbox.taken, session.state.compacting.ready)
                    or not self._is_busy()
                )
            )
            return
        retry = session.state.held.retry_at if session.state.held else None
        times = [t for t in (due, retry, self._subscriptions.next_probe()) if t is not None]
        self._listening = False
        released = await session.log.release(min(times, default=None))
        self._listening = not (released or session.stopping)

    # The appender's watcher

    def appended(self, record: Record) -> None:
        self._subscriptions.appended(record)

    def committed(self, entries: list[Entry], mailed: int | None) -> None:
        self.session.channel.publish(entries)
        self.session.services.counters.count(entries)
        if mailed is not None and not self.session.stopping:
            self._mailbox.notify_mail(mailed)

    def cursors(self) -> dict[str, int]:
        return self._subscriptions.cursors()

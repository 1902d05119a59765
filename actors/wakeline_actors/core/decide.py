"""What a session does next. It does no I/O, and is the same after a crash as before one."""

from typing import TypeAlias, assert_never

import attrs

from wakeline_actors.core.builders import GO_ON, interrupted, unfinished
from wakeline_actors.core.compaction.budget import budget_of
from wakeline_actors.core.compaction.planner import land
from wakeline_actors.core.compaction.triggers import COMPACTOR, does_not_fit, due_trigger, is_full
from wakeline_actors.core.limits import limit_reached
from wakeline_actors.core.messages import AssistantMessage, media_of
from wakeline_actors.core.state import CallState, Run, SessionState, Stage
from wakeline_journal.records import (
    CompactionRequested,
    Decided,
    Decision,
    Fault,
    InputReceived,
    Lane,
    MediaDropped,
    ModelFailed,
    Outcome,
    ReasoningDropped,
    Record,
    RunStarted,
    RunWaiting,
    Steered,
    Stop,
)


@attrs.define
class Write:
    """Append a record that needs no I/O to produce."""

    record: Record


@attrs.define
class CallModel:
    """Make an attempt at the model's next reply."""


@attrs.define
class AwaitMeter:
    """Wait for the meter. Under a cost limit, no call is made until the last one is priced."""


@attrs.define
class AwaitCompactor:
    """Wait for the compactor, because the context window is full."""


@attrs.define
class CheckCall:
    """Check a new call against its tool, the hooks and the policies."""

    call: CallState


@attrs.define
class RunCalls:
    """Run the calls that are ready."""


@attrs.define
class RecoverCalls:
    """Recover calls that were started by a runtime that has since stopped."""

    calls: list[CallState]


@attrs.define
class CancelChildren:
    """Cancel the subagents that these calls started."""

    calls: list[CallState]


@attrs.define
class SettleCall:
    """Give a call the result that follows from a decision, instead of running it."""

    call: CallState
    decided: Decided


@attrs.define
class CheckAnswer:
    """Check the model's final answer against the agent's output type."""

    answer: AssistantMessage


@attrs.define
class EndRun:
    """End the open run with this outcome."""

    outcome: Outcome
    reason: str = ""


@attrs.define
class Rest:
    """Do nothing until mail arrives, or until the time `until`."""

    until: float | None = None


Work: TypeAlias = (
    Write
    | CallModel
    | AwaitMeter
    | AwaitCompactor
    | CheckCall
    | RunCalls
    | RecoverCalls
    | CancelChildren
    | SettleCall
    | CheckAnswer
    | EndRun
)
Action: TypeAlias = Work | Rest


def decide(state: SessionState, now: float) -> Action:
    """The session's next action.

    This is called only while nothing is running, so an attempt or a call that has begun and not
    ended was interrupted.
    """
    run = state.run
    if state.compacting.ready and not (state.attempt or state.calls):
        return Write(land(state, state.compacting.ready, now))
    if run is None:
        return Write(RunStarted(state.queued[0].seq)) if state.queued else Rest()
    if state.attempt:
        return Write(interrupted(state.attempt.called))
    if run.opener in state.cancels:
        return _cancel_run(state)
    if run.step:
        return _advance_calls(state, run, now)
    if steers := waiting_steers(state):
        return Write(steers[0])
    if run.answer:
        return _conclude(run, run.answer)
    if state.unmetered and state.definition and state.definition.limits.cost:
        return AwaitMeter()
    if limit := limit_reached(state, run):
        return _compact_before_limit(state, run, now) or EndRun(Outcome.LIMIT, limit)
    if _ends_on_a_reply(state, run):
        return Write(GO_ON)
    return make_room(state, run, now) or CallModel()


def remedy_for(state: SessionState, failure: ModelFailed) -> Record | None:
    """What to leave out of a request that the provider refused, if anything is left to try."""
    if failure.fault is Fault.REASONING and state.run and not state.run.reasoning_dropped:
        return ReasoningDropped(failure.message)
    with_media = sum(bool(media_of(message)) for message in state.conversation.messages)
    if failure.fault is Fault.MEDIA and with_media:
        return MediaDropped(failure.message, latest=with_media == 1)
    return None


def waiting_steers(state: SessionState) -> list[Steered]:
    """The queued steers that belong to this run.

    A steer that was sent after the run's cancel opens the next run instead.
    """
    if not (state.queued and state.run):
        return []
    before = state.cancels.get(state.run.opener, state.seq + 1)
    return [
        Steered(queued.seq)
        for queued in state.queued
        if isinstance(queued, InputReceived)
        and queued.lane is Lane.NEXT_STEP
        and queued.seq < before
    ]


def runnable(calls: list[CallState]) -> list[CallState]:
    """The calls that may run now: the first open one, or consecutive readonly ones together."""
    turn: list[CallState] = []
    for call in calls:
        if call.stage is Stage.DONE:
            continue
        if turn and not (call.readonly and turn[0].readonly):
            break
        turn.append(call)
    return [call for call in turn if call.stage is Stage.READY]


def _advance_calls(state: SessionState, run: Run, now: float) -> Action:
    for call in state.calls:
        if call.stage is Stage.NEW:
            return CheckCall(call)
        if call.stage is Stage.DECIDED and call.decided:
            return SettleCall(call, call.decided)
    if lost := [call for call in state.calls if call.stage is Stage.STARTED]:
        return RecoverCalls(lost)
    if runnable(state.calls):
        return RunCalls()
    expiries = sorted(
        (request.expires, request.seq) for request in state.pending if request.expires
    )
    if expiries and expiries[0][0] <= now:
        return Write(Decided(expiries[0][1], Decision.EXPIRED))
    if not run.announced:
        return Write(RunWaiting(tuple(request.seq for request in state.pending)))
    return Rest(expiries[0][0] if expiries else None)


def make_room(state: SessionState, run: Run, now: float) -> Action | None:
    """What must happen about the window before the next call, if anything."""
    policy = state.definition and state.definition.compaction
    if not policy:
        return (
            EndRun(Outcome.FAILED, f"the context is too large: {run.overflow}")
            if run.overflow
            else None
        )
    budget, tokens = budget_of(state), state.conversation.tokens
    if policy.max_tokens and budget.fixed >= policy.max_tokens:
        return EndRun(Outcome.FAILED, does_not_fit(state, run, budget))
    if state.compacting.request:
        return AwaitCompactor() if run.overflow or is_full(state, policy, budget) else None
    if trigger := due_trigger(state, run, policy, budget, now):
        return Write(
            CompactionRequested(
                trigger=trigger, tokens=tokens, window=budget.window, assumed=budget.assumed
            )
        )
    # Some servers cut an overlong prompt and say nothing, so one far over the window is not sent.
    stated = state.definition and state.definition.targets[state.target].window
    if run.overflow or (stated and tokens > stated * 1.25):
        return EndRun(Outcome.FAILED, does_not_fit(state, run, budget))
    return None


def _compact_before_limit(state: SessionState, run: Run, now: float) -> Action | None:
    """Compact before a run ends at a limit, if summaries keep failing and it has made no step.

    Failing summaries that used up this run's budget would otherwise use up the next run's too.
    """
    is_failing = COMPACTOR in state.breakers and state.breakers[COMPACTOR].until is not None
    return make_room(state, run, now) if is_failing and not run.steps else None


def _conclude(run: Run, answer: AssistantMessage) -> Action:
    match run.stop:
        case Stop.REFUSAL:
            return EndRun(Outcome.FAILED, "the model refused to answer")
        case Stop.LENGTH:
            return EndRun(Outcome.LIMIT, "the reply was cut off at the model's limit on its length")
        case Stop.END | Stop.PAUSE:
            return CheckAnswer(answer)
    assert_never(run.stop)


def _ends_on_a_reply(state: SessionState, run: Run) -> bool:
    """Whether the conversation ends with a reply, as it can on a retry.

    Providers refuse such a request, unless they paused the reply themselves.
    """
    messages = state.conversation.messages
    return run.stop is not Stop.PAUSE and (not messages or type(messages[-1]) is AssistantMessage)


def _cancel_run(state: SessionState) -> Action:
    if children := [call for call in state.calls if call.child and call.stage is not Stage.DONE]:
        return CancelChildren(children)
    for call in state.calls:
        if call.stage is Stage.DECIDED and call.decided:
            return SettleCall(call, call.decided)
        if call.stage is not Stage.DONE:
            return Write(unfinished(call, "The run was cancelled"))
    return EndRun(Outcome.CANCELLED)

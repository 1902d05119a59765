"""The fold: what each record does to a session's state. It does no I/O and reads no clock."""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from wakeline_actors.model.messages import (
    RUNTIME,
    AssistantMessage,
    Results,
    ToolMessage,
    UserMessage,
)
from wakeline_actors.session.conversation import Reading, without_reasoning
from wakeline_actors.session.state import Attempt, CallState, Run, SessionState, Stage, Step
from wakeline_journal.records.attempts import (
    BreakerChanged,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
    ReasoningDropped,
)
from wakeline_journal.records.calls import (
    CallChecked,
    Decided,
    Decision,
    DecisionRequested,
    ToolReturned,
    ToolStarted,
)
from wakeline_journal.records.content import Stop
from wakeline_journal.records.definition import Definition
from wakeline_journal.records.record import Record
from wakeline_journal.records.session import (
    AgentDefined,
    CancelRequested,
    InputReceived,
    InputRefused,
    Prompted,
    RetryRequested,
    RunEnded,
    RunStarted,
    RunWaiting,
    SessionOpened,
    Steered,
)

_RECENT_STEPS = 8
_TITLE_CHARS = 80

Rule = TypeVar("Rule", bound=Callable[[SessionState, Any], None])
_RULES: dict[type[Record], Callable[[SessionState, Any], None]] = {}


def apply(state: SessionState, record: Record) -> None:
    state.seq = record.seq
    if rule := _RULES.get(type(record)):
        rule(state, record)


def _rule(rule: Rule) -> Rule:
    """Makes a function the rule for the kind of its `record` parameter."""
    _RULES[get_type_hints(rule)["record"]] = rule
    return rule


def _run(state: SessionState) -> Run:
    assert state.run, f"record {state.seq} needs an open run"
    return state.run


def _call(state: SessionState, call: int) -> CallState:
    step = _run(state).step
    assert step, f"record {state.seq} needs an open step"
    return step.find(call)


# The session and its agent


@_rule
def _opened(state: SessionState, record: SessionOpened) -> None:
    state.agent, state.nonce, state.context = record.agent, record.nonce, record.context or {}


@_rule
def _defined(state: SessionState, record: AgentDefined) -> None:
    old, new = state.definition, record.definition
    if old and _prefix(old) != _prefix(new):
        state.conversation.begin_generation(record.seq)
    if old and old.targets != new.targets:
        state.target = 0
    state.definition = new
    state.conversation.fixed = sum(surface.chars for surface in new.surfaces)
    _run(state).defined = True


def _prefix(definition: Definition) -> object:
    return definition.prompt, definition.tools, definition.output, definition.targets


@_rule
def _breaker_changed(state: SessionState, record: BreakerChanged) -> None:
    state.breakers[record.actor] = record.breaker


# Mail. Whoever sent it waits to hear how the session stands, even if that has not changed.


def _owe_announcement(state: SessionState) -> None:
    if state.run:
        state.run.announced = False


@_rule
def _input_received(state: SessionState, record: InputReceived) -> None:
    state.queued.append(record)
    state.title = state.title or record.text[:_TITLE_CHARS]
    _owe_announcement(state)


@_rule
def _input_refused(state: SessionState, record: InputRefused) -> None:
    _owe_announcement(state)


@_rule
def _retry_requested(state: SessionState, record: RetryRequested) -> None:
    state.queued.append(record)
    _owe_announcement(state)


@_rule
def _cancel_requested(state: SessionState, record: CancelRequested) -> None:
    is_open = state.run and state.run.opener == record.run
    if is_open or any(waiting.id == record.run for waiting in state.queued):
        state.cancels[record.run] = record.seq
    _owe_announcement(state)


@_rule
def _decided(state: SessionState, record: Decided) -> None:
    for call in state.calls:  # none matches if a cancel or an expiry came first
        if call.stage is Stage.WAITING and call.request and call.request.seq == record.request:
            goes_on = record.decision in (Decision.APPROVED, Decision.NOT_APPLIED)
            call.stage = Stage.READY if goes_on else Stage.DECIDED
            call.decided = record
    _owe_announcement(state)


# Runs


@_rule
def _run_started(state: SessionState, record: RunStarted) -> None:
    opener = _dequeue(state, record.input)
    state.run = Run(record.seq, opener.id)
    if isinstance(opener, InputReceived):
        _admit(state, opener)


@_rule
def _steered(state: SessionState, record: Steered) -> None:
    steer = _dequeue(state, record.input)
    assert isinstance(steer, InputReceived)
    state.cancels.pop(steer.id, None)
    _admit(state, steer)
    _run(state).repeats = 0


def _dequeue(state: SessionState, seq: int) -> InputReceived | RetryRequested:
    return state.queued.pop(next(i for i, item in enumerate(state.queued) if item.seq == seq))


def _admit(state: SessionState, said: InputReceived) -> None:
    state.conversation.add(UserMessage(said.seq, said.text, said.source, said.media, said.pinned))
    _run(state).answer = None


@_rule
def _prompted(state: SessionState, record: Prompted) -> None:
    run = _run(state)
    state.conversation.add(UserMessage(record.seq, record.text, RUNTIME))
    run.answer = None
    run.rejections += record.rejects_output


@_rule
def _run_waiting(state: SessionState, record: RunWaiting) -> None:
    _run(state).announced = True
    state.settled = record.seq


@_rule
def _run_ended(state: SessionState, record: RunEnded) -> None:
    state.cancels.pop(_run(state).opener, None)
    state.run, state.outcome, state.settled = None, record.outcome, record.seq


# Attempts


@_rule
def _model_called(state: SessionState, record: ModelCalled) -> None:
    conversation = state.conversation
    assert state.definition
    state.attempt = Attempt(record, conversation.fixed + conversation.chars, state.definition)
    _run(state).defined = True


@_rule
def _model_switched(state: SessionState, record: ModelSwitched) -> None:
    state.target = record.target
    state.conversation.reading = None


@_rule
def _model_failed(state: SessionState, record: ModelFailed) -> None:
    _end_attempt(state, record)


@_rule
def _model_returned(state: SessionState, record: ModelReturned) -> None:
    attempt = _end_attempt(state, record)
    counted = record.context or (record.usage.input if record.usage else 0)
    if counted:
        state.conversation.count(Reading(counted, attempt.chars))
    else:
        state.conversation.reading = None
    called = attempt.called
    origin = attempt.definition.targets[called.target].identity
    parts = () if record.stop is Stop.REFUSAL else record.parts
    _begin_step(state, AssistantMessage(record.seq, parts, origin, called.generation), record.stop)


def _end_attempt(state: SessionState, record: ModelReturned | ModelFailed) -> Attempt:
    attempt, run, usage = state.attempt, _run(state), record.usage
    assert attempt and attempt.called.seq == record.attempt
    state.attempt = None
    state.tally = state.tally.with_attempt(usage)
    run.tally = run.tally.with_attempt(usage)
    run.tokens += usage.total if usage else attempt.called.estimate
    _spend_time(run, record.time, record.seconds)
    return attempt


def _spend_time(run: Run, until: float, seconds: float) -> None:
    """Work that overlaps, as parallel calls do, counts once."""
    run.seconds += max(0.0, min(seconds, until - run.timed_until))
    run.timed_until = until


@_rule
def _reasoning_dropped(state: SessionState, record: ReasoningDropped) -> None:
    conversation = state.conversation
    conversation.begin_generation(record.seq, list(map(without_reasoning, conversation.messages)))
    _run(state).reasoning_dropped = True


# Steps


def _begin_step(state: SessionState, reply: AssistantMessage, stop: Stop) -> None:
    run = _run(state)
    run.steps += 1
    run.reply, run.stop, run.reasoning_dropped = reply.seq, stop, False
    if calls := [CallState(call) for call in reply.calls]:
        calls[-1].cut_off = stop is Stop.LENGTH
        state.calls_made += len(calls)
        run.step = Step(reply, calls)
    else:
        state.conversation.add(reply)
        run.answer = None if stop is Stop.PAUSE else reply


@_rule
def _call_checked(state: SessionState, record: CallChecked) -> None:
    call = _call(state, record.call)
    call.stage, call.readonly, call.arguments = Stage.READY, record.readonly, record.arguments


@_rule
def _decision_requested(state: SessionState, record: DecisionRequested) -> None:
    call = _call(state, record.call)
    call.stage, call.request, call.decided = Stage.WAITING, record, None
    call.readonly, call.arguments = record.readonly, record.arguments
    _owe_announcement(state)


@_rule
def _tool_started(state: SessionState, record: ToolStarted) -> None:
    call = _call(state, record.call)
    call.stage, call.repeatable = Stage.STARTED, record.repeatable
    call.starts += 1


@_rule
def _tool_returned(state: SessionState, record: ToolReturned) -> None:
    run, call = _run(state), _call(state, record.call)
    assert call.stage is not Stage.DONE, f"record {record.seq} is a second result"
    call.stage = Stage.DONE
    call.result = ToolMessage(
        record.seq,
        record.call,
        call.call.name,
        record.text,
        record.error,
        record.media,
        record.pinned,
    )
    _spend_time(run, record.time, record.seconds)
    if run.step and all(call.result for call in run.step.calls):
        _end_step(state, run, run.step)


def _end_step(state: SessionState, run: Run, step: Step) -> None:
    results = tuple([call.result for call in step.calls if call.result])
    state.conversation.add(step.reply)
    state.conversation.add(Results(state.seq, results))
    run.step = None
    checksum = 0
    for call, result in zip(step.reply.calls, results, strict=True):
        pictures = [item.blob for item in result.media]
        said = f"{call.name} {call.arguments} {_comparable(result)} {pictures}"
        checksum = zlib.crc32(said.encode(), checksum)
    run.repeats = run.repeats + 1 if checksum in run.recent else 0
    run.recent = [*run.recent[1 - _RECENT_STEPS :], checksum]


def _comparable(result: ToolMessage) -> str:
    """A capped result names its own record, which would make equal results differ."""
    return result.text.replace(f"record={result.seq},", "")

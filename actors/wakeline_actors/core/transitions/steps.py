"""What a reply, and the records of its calls, do to a session's state."""

import copy
import zlib

from wakeline_actors.core.messages import AssistantMessage, Results, ToolMessage
from wakeline_actors.core.state import CallState, Run, SessionState, Stage, Step
from wakeline_journal.records import (
    CallChecked,
    ChildEnded,
    ChildStarted,
    DecisionRequested,
    Json,
    Stop,
    ToolReturned,
    ToolStarted,
)

_RECENT_STEPS = 8


def _copied(arguments: dict[str, Json] | None) -> dict[str, Json] | None:
    """Copy the arguments, so that a listener that changes the record cannot change the call."""
    return None if arguments is None else copy.deepcopy(arguments)


def _call(state: SessionState, call: int) -> CallState:
    step = state.open_run.step
    assert step, f"record {state.seq} needs an open step"
    return step.find(call)


def begin_step(state: SessionState, reply: AssistantMessage, stop: Stop) -> None:
    run = state.open_run
    run.steps += 1
    run.reply, run.stop, run.reasoning_dropped = reply.seq, stop, False
    if calls := [CallState(call) for call in reply.calls]:
        calls[-1].cut_off = stop is Stop.LENGTH
        state.calls_made += len(calls)
        run.step, run.answer = Step(reply, calls), None
    else:
        state.conversation.add(reply)
        run.answer = None if stop is Stop.PAUSE else reply


def on_call_checked(state: SessionState, record: CallChecked) -> None:
    call = _call(state, record.call)
    call.stage, call.readonly, call.arguments = (
        Stage.READY,
        record.readonly,
        _copied(record.arguments),
    )


def on_decision_requested(state: SessionState, record: DecisionRequested) -> None:
    call = _call(state, record.call)
    call.stage, call.request, call.decided = Stage.WAITING, copy.deepcopy(record), None
    if record.via is None:
        call.readonly, call.arguments = record.readonly, _copied(record.arguments)
    state.owe_announcement()


def on_tool_started(state: SessionState, record: ToolStarted) -> None:
    call = _call(state, record.call)
    call.stage, call.repeatable = Stage.STARTED, record.repeatable
    call.starts += 1


def on_child_started(state: SessionState, record: ChildStarted) -> None:
    _call(state, record.call).child = record
    state.open_run.children += 1


def on_child_ended(state: SessionState, record: ChildEnded) -> None:
    run, _call(state, record.call).child_ended = state.open_run, True
    run.tally += record.tally
    run.tokens += record.used.tokens
    run.spent += record.used.cost
    run.children += record.used.children


def on_tool_returned(state: SessionState, record: ToolReturned) -> None:
    run, call = state.open_run, _call(state, record.call)
    assert call.stage is not Stage.DONE, f"record {record.seq} is a second result"
    call.stage = Stage.DONE
    call.result = ToolMessage.of(record, call.call.name)
    spend_time(run, record.time, record.seconds)
    if run.step and all(call.result for call in run.step.calls):
        _end_step(state, run, run.step)


def spend_time(run: Run, until: float, seconds: float) -> None:
    """Work that overlaps, as parallel calls do, counts once."""
    run.seconds += max(0.0, min(seconds, until - run.timed_until))
    run.timed_until = until


def _end_step(state: SessionState, run: Run, step: Step) -> None:
    results = tuple([call.result for call in step.calls if call.result])
    state.conversation.add(step.reply)
    state.conversation.add(Results(state.seq, results))
    run.step = None
    checksum = 0
    for call, result in zip(step.reply.calls, results, strict=True):
        pictures = [item.blob for item in result.media]
        text = f"{call.name} {call.arguments} {_comparable(result)} {pictures}"
        checksum = zlib.crc32(text.encode(), checksum)
    run.repeats = run.repeats + 1 if checksum in run.recent else 0
    run.recent = [*run.recent[1 - _RECENT_STEPS :], checksum]


def _comparable(result: ToolMessage) -> str:
    """A capped result names its own record, which would make equal results differ."""
    return result.text.replace(f"record={result.seq},", "")

"""The fold: what each kind of record does to a session's state.

`apply` has one case for every kind, so a new kind fails the type check until it has one.
"""

import copy
from typing import assert_never, cast

from wakeline_actors.core.messages import UserMessage
from wakeline_actors.core.state import Run, SessionState, Stage
from wakeline_actors.core.surfaces import changes
from wakeline_actors.core.transitions import attempts, branches, compactions, steps
from wakeline_journal.records import (
    AgentDefined,
    AnyRecord,
    BreakerChanged,
    CallChecked,
    CancelRequested,
    ChildEnded,
    ChildStarted,
    CompactionDeclined,
    CompactionReady,
    CompactionRequested,
    Decided,
    Decision,
    DecisionRequested,
    Dropped,
    Forked,
    Hidden,
    InputHeld,
    InputReceived,
    InputRefused,
    MediaDropped,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
    Moved,
    Note,
    Prompted,
    ReasoningDropped,
    Record,
    Rent,
    RetryRequested,
    RunEnded,
    RunOpener,
    RunStarted,
    RunWaiting,
    SessionOpened,
    Shape,
    Steered,
    Summarized,
    SummaryRejected,
    ToolReturned,
    ToolStarted,
)
from wakeline_journal.records.mail import key_of

_TITLE_CHARS = 80


def apply(state: SessionState, stored: Record) -> None:
    """The kinds of an ordinary step come first, since the cases are tried in order."""
    record = cast(AnyRecord, stored)
    state.seq = record.seq
    match record:
        case ModelCalled():
            attempts.on_model_called(state, record)
        case ModelReturned():
            attempts.on_model_returned(state, record)
        case Rent():
            attempts.on_rent(state, record)
        case Shape():
            attempts.on_shape(state, record)
        case CallChecked():
            steps.on_call_checked(state, record)
        case ToolStarted():
            steps.on_tool_started(state, record)
        case ToolReturned():
            steps.on_tool_returned(state, record)
        # Mail
        case InputReceived():
            _input_received(state, record)
        case InputRefused():
            _release(state, record.id)
            state.owe_announcement()
        case InputHeld():
            state.held = record
            state.owe_announcement()
        case RetryRequested():
            state.queued.append(record)
            state.owe_announcement()
        case CancelRequested():
            _cancel_requested(state, record)
        case Decided():
            _decided(state, record)
        # Runs
        case RunStarted():
            _run_started(state, record)
        case Steered():
            _steered(state, record)
        case Prompted():
            _prompted(state, record)
        case RunWaiting():
            state.open_run.announced, state.settled = True, record.seq
        case RunEnded():
            state.cancels.pop(state.open_run.opener, None)
            state.run, state.outcome, state.settled = None, record.outcome, record.seq
        # The session and its agent
        case SessionOpened():
            _opened(state, record)
        case AgentDefined():
            _defined(state, record)
        case Forked():
            branches.on_forked(state, record)
        case Hidden():
            branches.on_hidden(state, record)
        case BreakerChanged():
            state.breakers[record.actor] = record.breaker
        case Note():
            pass
        # Calls that wait, and subagents
        case DecisionRequested():
            steps.on_decision_requested(state, record)
        case ChildStarted():
            steps.on_child_started(state, record)
        case ChildEnded():
            steps.on_child_ended(state, record)
        # Attempts that go wrong
        case ModelFailed():
            attempts.on_model_failed(state, record)
        case ModelSwitched():
            attempts.on_model_switched(state, record)
        case ReasoningDropped():
            attempts.on_reasoning_dropped(state, record)
        case MediaDropped():
            attempts.on_media_dropped(state, record)
        # Compactions
        case CompactionRequested():
            state.compacting.request = state.compacting.request or record  # a second one joins it
            state.owe_announcement()
        case CompactionReady():
            state.compacting.ready = record
        case SummaryRejected():
            state.compacting.request = None
        case CompactionDeclined():
            compactions.on_declined(state, record)
        case Summarized() | Dropped():
            compactions.on_compacted(state, record)
        case _:
            assert_never(record)


# The session and its agent


def _opened(state: SessionState, record: SessionOpened) -> None:
    state.agent, state.nonce = record.agent, record.nonce
    state.context = copy.deepcopy(record.context) if record.context else {}
    state.parent, state.allowance = record.parent, record.allowance
    state.compacting.since = record.time


def _defined(state: SessionState, record: AgentDefined) -> None:
    old, new = state.definition, record.definition
    if old and (old.blobs, old.targets) != (new.blobs, new.targets):
        state.conversation.begin_generation(record.seq)
        moved = [*changes(old, new), *(("model", "settings") if old.targets != new.targets else ())]
        state.moves |= {part: Moved(part, "changed", record.seq) for part in moved}
    if old and old.targets != new.targets:
        state.target = 0
        state.compacting.windows.clear()
        state.compacting.max_bytes.clear()
    state.definition = new
    state.conversation.fixed = sum(surface.chars for surface in new.surfaces)
    state.compacting.declined = None
    if state.run and not record.models_only:
        state.run.defined = True


# Mail


def _input_received(state: SessionState, record: InputReceived) -> None:
    _release(state, record.id)
    state.queued.append(record)
    state.title = state.title or record.text[:_TITLE_CHARS]
    state.owe_announcement()


def _release(state: SessionState, id: str) -> None:
    if state.held and state.held.id == id:
        state.held = None


def _cancel_requested(state: SessionState, record: CancelRequested) -> None:
    is_open = state.run and state.run.opener == record.run
    if is_open or any(waiting.id == record.run for waiting in state.queued):
        state.cancels[record.run] = record.seq
    state.owe_announcement()


def _decided(state: SessionState, record: Decided) -> None:
    _release(state, key_of(record) or "")
    for call in state.calls:  # none matches if a cancel or an expiry came first
        if call.stage is Stage.WAITING and call.request and call.request.seq == record.request:
            goes_on = call.request.via or record.decision in (
                Decision.APPROVED,
                Decision.NOT_APPLIED,
            )
            call.stage = Stage.READY if goes_on else Stage.DECIDED
            call.decided = record
    state.owe_announcement()


# Runs


def _run_started(state: SessionState, record: RunStarted) -> None:
    opener = _dequeue(state, record.input)
    state.run = Run(
        record.seq, opener.id, opener.seq if isinstance(opener, InputReceived) else state.asked
    )
    state.asked, state.compacting.declined = state.run.input, None
    if learned := state.compacting.windows:
        state.compacting.windows = {
            k: each for k, each in learned.items() if each.until > record.time
        }
    if isinstance(opener, InputReceived):
        _admit(state, opener)


def _steered(state: SessionState, record: Steered) -> None:
    steer = _dequeue(state, record.input)
    assert isinstance(steer, InputReceived)
    state.cancels.pop(steer.id, None)
    _admit(state, steer)
    state.open_run.repeats = 0


def _dequeue(state: SessionState, seq: int) -> RunOpener:
    return state.queued.pop(next(i for i, item in enumerate(state.queued) if item.seq == seq))


def _admit(state: SessionState, said: InputReceived) -> None:
    state.conversation.add(UserMessage.of(said))
    state.open_run.answer = None


def _prompted(state: SessionState, record: Prompted) -> None:
    run = state.open_run
    state.conversation.add(UserMessage.of(record))
    run.answer = None
    run.rejections += record.rejects_output

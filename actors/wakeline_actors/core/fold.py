"""What a session's agent, mail and runs do to its state."""

import copy

from wakeline_actors.core.messages import UserMessage
from wakeline_actors.session.fold.rules import open_run, rule
from wakeline_actors.core.state import Run
from wakeline_actors.core.state import SessionState
from wakeline_actors.core.state import Stage
from wakeline_actors.subscribers.tracer.misses import changes
from wakeline_journal.records import Moved
from wakeline_journal.records import (
    BreakerChanged,
)
from wakeline_journal.records import (
    Decided,
    Decision,
)
from wakeline_journal.records import (
    AgentDefined,
    CancelRequested,
    InputHeld,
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

_TITLE_CHARS = 80


# The session and its agent


@rule
def _opened(state: SessionState, record: SessionOpened) -> None:
    state.agent, state.nonce = record.agent, record.nonce
    state.context = copy.deepcopy(record.context) if record.context else {}
    state.parent, state.allowance = record.parent, record.allowance
    state.compacting.since = record.time


@rule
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


@rule
def _breaker_changed(state: SessionState, record: BreakerChanged) -> None:
    state.breakers[record.actor] = record.breaker


# Mail. Whoever sent it waits to hear how the session stands, even if that has not changed.


def owe_announcement(state: SessionState) -> None:
    if state.run:
        state.run.announced = False


@rule
def _input_received(state: SessionState, record: InputReceived) -> None:
    _release(state, record.id)
    state.queued.append(record)
    state.title = state.title or record.text[:_TITLE_CHARS]
    owe_announcement(state)


@rule
def _input_held(state: SessionState, record: InputHeld) -> None:
    state.held = record
    owe_announcement(state)


def _release(state: SessionState, id: str) -> None:
    if state.held and state.held.id == id:
        state.held = None


@rule
def _input_refused(state: SessionState, record: InputRefused) -> None:
    _release(state, record.id)
    owe_announcement(state)


@rule
def _retry_requested(state: SessionState, record: RetryRequested) -> None:
    state.queued.append(record)
    owe_announcement(state)


@rule
def _cancel_requested(state: SessionState, record: CancelRequested) -> None:
    is_open = state.run and state.run.opener == record.run
    if is_open or any(waiting.id == record.run for waiting in state.queued):
        state.cancels[record.run] = record.seq
    owe_announcement(state)


@rule
def _decided(state: SessionState, record: Decided) -> None:
    for call in state.calls:  # none matches if a cancel or an expiry came first
        if call.stage is Stage.WAITING and call.request and call.request.seq == record.request:
            goes_on = call.request.via or record.decision in (
                Decision.APPROVED,
                Decision.NOT_APPLIED,
            )
            call.stage = Stage.READY if goes_on else Stage.DECIDED
            call.decided = record
    owe_announcement(state)


# Runs


@rule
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


@rule
def _steered(state: SessionState, record: Steered) -> None:
    steer = _dequeue(state, record.input)
    assert isinstance(steer, InputReceived)
    state.cancels.pop(steer.id, None)
    _admit(state, steer)
    open_run(state).repeats = 0


def _dequeue(state: SessionState, seq: int) -> InputReceived | RetryRequested:
    return state.queued.pop(next(i for i, item in enumerate(state.queued) if item.seq == seq))


def _admit(state: SessionState, said: InputReceived) -> None:
    state.conversation.add(UserMessage.of(said))
    open_run(state).answer = None


@rule
def _prompted(state: SessionState, record: Prompted) -> None:
    run = open_run(state)
    state.conversation.add(UserMessage.of(record))
    run.answer = None
    run.rejections += record.rejects_output


@rule
def _run_waiting(state: SessionState, record: RunWaiting) -> None:
    open_run(state).announced = True
    state.settled = record.seq


@rule
def _run_ended(state: SessionState, record: RunEnded) -> None:
    state.cancels.pop(open_run(state).opener, None)
    state.run, state.outcome, state.settled = None, record.outcome, record.seq

"""What attempts, and the meter's and tracer's records of them, do to a session's state."""

from wakeline_actors.core.conversation import TokenCount, without_media, without_reasoning
from wakeline_actors.core.messages import AssistantMessage, media_of
from wakeline_actors.core.state import Attempt, Baseline, SessionState, Written
from wakeline_actors.core.transitions.compactions import learn_from_overflow, note_reply
from wakeline_actors.core.transitions.steps import begin_step, spend_time
from wakeline_journal.records import (
    Extent,
    Fault,
    MediaDropped,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
    Moved,
    ReasoningDropped,
    Rent,
    Shape,
)


def on_model_called(state: SessionState, record: ModelCalled) -> None:
    assert state.definition
    attempt = Attempt(
        called=record,
        chars=state.conversation.fixed + state.conversation.chars,
        definition=state.definition,
        run=state.run.seq if state.run else 0,
        baseline=None if record.alone else state.baseline,
        moves=dict(state.moves),
    )
    extent = state.extent or Extent(record.model, record.time, record.time)
    state.extent = extent.with_attempt(record.model, record.time)
    if record.purpose == "summary":
        state.compacting.attempt = attempt
    else:
        state.attempt, state.open_run.defined = attempt, True


def on_model_switched(state: SessionState, record: ModelSwitched) -> None:
    state.target = record.target
    state.conversation.token_count = None
    state.moves["model"] = Moved("model", "changed", record.seq)


def on_model_failed(state: SessionState, record: ModelFailed) -> None:
    attempt = _end_attempt(state, record)
    if record.fault is Fault.OVERFLOW:
        learn_from_overflow(state, attempt, record)


def on_model_returned(state: SessionState, record: ModelReturned) -> None:
    attempt, usage = _end_attempt(state, record), record.usage
    attempt.counted = counted = record.context or (usage.input if usage else 0)
    if record.purpose == "summary":
        return
    if counted:
        state.conversation.count(TokenCount(counted, attempt.chars))
    else:
        state.conversation.token_count, state.open_run.estimating = None, True
    note_reply(state, attempt, usage)
    before = state.baseline
    has_cached = (usage and usage.cache_read) or (
        before and before.has_cached and before.target == attempt.target
    )
    state.baseline = Baseline(
        called=attempt.called,
        definition=attempt.definition,
        tokens=counted,
        has_cached=bool(has_cached),
    )
    state.moves = {part: m for part, m in state.moves.items() if m.record > record.attempt}
    reply = AssistantMessage.of(record, attempt.target.identity, attempt.called.generation)
    begin_step(state, reply, record.stop)


def _end_attempt(state: SessionState, record: ModelReturned | ModelFailed) -> Attempt:
    if record.purpose == "summary":
        attempt, state.compacting.attempt = state.compacting.attempt, None
    else:
        attempt, state.attempt = state.attempt, None
    assert attempt and attempt.called.seq == record.attempt
    state.unmetered[record.attempt] = state.untraced[record.attempt] = attempt
    usage, run = record.usage, state.run
    state.tally = state.tally.with_attempt(usage)
    if run:  # a summary counts for the run in which it ends
        attempt.run = run.seq
        run.tally = run.tally.with_attempt(usage)
        run.tokens += usage.total if usage else attempt.called.estimate
        spend_time(run, record.time, record.seconds)
    return attempt


def on_reasoning_dropped(state: SessionState, record: ReasoningDropped) -> None:
    conversation = state.conversation
    conversation.begin_generation(record.seq, list(map(without_reasoning, conversation.messages)))
    state.moves["conversation"] = Moved("conversation", record.kind, record.seq)
    state.open_run.reasoning_dropped = True


def on_media_dropped(state: SessionState, record: MediaDropped) -> None:
    messages = state.conversation.messages
    with_media = [at for at, message in enumerate(messages) if media_of(message)]
    kept = None if record.latest or not with_media else with_media[-1]
    stripped = [each if at == kept else without_media(each) for at, each in enumerate(messages)]
    state.conversation.begin_generation(record.seq, stripped)
    state.moves["conversation"] = Moved("conversation", record.kind, record.seq)


def on_rent(state: SessionState, record: Rent) -> None:
    attempt, run = state.unmetered.pop(record.attempt), state.run
    if not isinstance(record.ledger, int):
        state.ledger = Written(record.seq, attempt.ledger_key)
    if record.cost:
        state.tally = state.tally.with_cost(record.cost)
    if run and run.seq == attempt.run:
        if record.cost:
            run.tally = run.tally.with_cost(record.cost)
        if counted := record.allowance or record.cost:
            run.spent += counted.amount


def on_shape(state: SessionState, record: Shape) -> None:
    attempt = state.untraced.pop(record.attempt)
    if not isinstance(record.parts, int):
        state.parts = Written(record.seq, attempt.parts_key)

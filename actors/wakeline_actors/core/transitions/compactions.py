"""What compactions do to a session's state, and what it keeps to know when one is due."""

from wakeline_actors.core.compaction.budget import budget_of
from wakeline_actors.core.compaction.rewrite import rewrite
from wakeline_actors.core.conversation import TokenCount
from wakeline_actors.core.state import Attempt, LearnedWindow, SessionState
from wakeline_journal.records import (
    CompactionDeclined,
    Dropped,
    ModelFailed,
    Moved,
    Summarized,
    Trigger,
    Usage,
)

_LEARNED_WINDOW_SECONDS = 3600


def on_declined(state: SessionState, record: CompactionDeclined) -> None:
    compacting = state.compacting
    request, compacting.request, compacting.ready = compacting.request, None, None
    overtaken = (
        state.run and state.run.overflow and request and request.trigger is not Trigger.OVERFLOW
    )
    if record.reason != "stale" and not overtaken:
        compacting.declined, compacting.declined_at = record, state.conversation.chars


def on_compacted(state: SessionState, record: Summarized | Dropped) -> None:
    conversation, compacting = state.conversation, state.compacting
    assert record.cut.generation == conversation.generation
    summary = record.summary if isinstance(record, Summarized) else None
    messages, conversation.past = rewrite(
        conversation, record.cut, summary, state.can_recall, record.seq
    )
    conversation.begin_generation(record.seq, messages)
    state.moves["conversation"] = Moved("conversation", record.kind, record.seq)
    compacting.request = compacting.ready = compacting.declined = None
    compacting.since, compacting.floor, compacting.carried = record.time, conversation.chars, 0
    if state.run:
        state.run.overflow = None


def note_reply(state: SessionState, attempt: Attempt, usage: Usage | None) -> None:
    compacting, before = state.compacting, state.baseline
    if before and before.called.generation == attempt.called.generation:
        compacting.growth += (attempt.chars - compacting.last_chars - compacting.growth) / 8
    compacting.last_chars = attempt.chars
    learned_window = compacting.windows.get(attempt.target.identity) if compacting.windows else None
    if learned_window and attempt.counted > learned_window.tokens and not learned_window.guessed:
        del compacting.windows[attempt.target.identity]
    policy = attempt.definition.compaction
    if policy and policy.break_even and usage and usage.input:
        kept = state.conversation.estimate(state.conversation.fixed) + budget_of(state).tail
        paid = usage.cache_read + (usage.input - usage.cache_read) * policy.break_even[0]
        compacting.carried += paid * max(0.0, 1 - kept / usage.input)


def learn_from_overflow(state: SessionState, attempt: Attempt, failure: ModelFailed) -> None:
    """Learn from an overflow: the limit is lower than we thought, the request larger, or both."""
    compacting, called, identity = state.compacting, attempt.called, attempt.target.identity
    if failure.max_bytes:
        compacting.max_bytes[identity] = min(failure.max_bytes, called.size)
    else:
        compacting.windows[identity] = _learned_window(attempt, failure)
    if failure.purpose == "reply" and state.run:
        state.run.overflow, compacting.declined = failure.message, None
    if failure.window and not called.alone and called.generation == state.conversation.generation:
        at_least = max(called.estimate, failure.window * 21 // 20)
        state.conversation.count(TokenCount(at_least, attempt.chars))


def _learned_window(attempt: Attempt, failure: ModelFailed) -> LearnedWindow:
    """The window that the provider stated, or else a guess.

    A guess that rests on our own estimate of the request's size lasts for this run only.
    """
    if failure.window:
        return LearnedWindow(failure.window, failure.time + _LEARNED_WINDOW_SECONDS, guessed=False)
    estimate, before = attempt.called.estimate, attempt.baseline
    accepted = before.tokens if before and before.target == attempt.target else 0
    is_close = estimate * 4 // 5 <= accepted < estimate
    until = failure.time + (_LEARNED_WINDOW_SECONDS if is_close else 0)
    return LearnedWindow(accepted if is_close else max(1, estimate * 4 // 5), until, guessed=True)

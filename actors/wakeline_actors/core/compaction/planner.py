"""The pure planner: where to cut, and what of the inputs to keep. Every strategy uses it.

Sizes here are in characters, as the conversation weighs them.
"""

import math
import sys

import attrs

from wakeline_actors.core.compaction.budget import Budget, budget_of, policy_of
from wakeline_actors.core.compaction.inputs import Room, fit_inputs, level
from wakeline_actors.core.compaction.rewrite import SUMMARY_GAP, inputs_of, pins_of, rewrite, split
from wakeline_actors.core.conversation import media_bytes, weight
from wakeline_actors.core.messages import AssistantMessage, Message, Results
from wakeline_actors.core.state import SessionState
from wakeline_journal.records import (
    CompactionDeclined,
    CompactionReady,
    Cut,
    Dropped,
    Record,
    Summarized,
    Trigger,
)

URGENT = (Trigger.LIMIT, Trigger.OVERFLOW)
MIN_GAIN = 0.1
"""A compaction must free this share of what can be freed, so that it cannot loop."""
_LEAST_RESULT = 220
"""What a result takes when it is cut as far as it can be."""
_BRIDGE = 450
"""The size of the runtime's own text around a summary."""


@attrs.frozen
class _Shares:
    """The characters that each part of the conversation may take after a cut."""

    tail: int
    most_tail: int
    last_step: int
    """The most that the tail may take, to keep just its last step."""
    inputs: int
    pins: int
    old_summary: int
    """How much of the old summary is kept if no new one is written."""
    room: int
    """The room below the budget's limit for everything except the summary."""
    hard_room: int
    """The room in the whole window for everything except the summary."""


def plan(state: SessionState, trigger: Trigger, *, summary: bool) -> Cut | CompactionDeclined:
    """A cut that leaves room for a summary if asked, or the reason why there is none."""
    conversation = state.conversation
    if state.definition is None or not conversation.messages:
        return CompactionDeclined("empty", "the session has no conversation")
    budget = budget_of(state)
    shares = _shares(state, budget, trigger, summary)
    at = _tail_start(state, shares, budget)
    if at == conversation.past.messages and trigger not in URGENT:
        return CompactionDeclined("nothing_to_cover", "all of it is in the tail, which is kept")
    cut = _fit(state, at, shares, budget)
    expected = int(budget.summary * conversation.chars_per_token) // 2 if summary else None
    if not frees_enough(state, cut, None if expected is None else "x" * max(1, expected)):
        return CompactionDeclined("frees_too_little", "the inputs and the tail are most of it")
    return cut


def size_after(state: SessionState, cut: Cut, summary: str | None) -> tuple[int, int]:
    """The conversation's characters and bytes of attachments if the cut were made now."""
    messages, _ = rewrite(state.conversation, cut, summary, state.can_recall)
    return sum(map(weight, messages)), sum(map(media_bytes, messages))


def frees_enough(state: SessionState, cut: Cut, summary: str | None) -> bool:
    """Whether a cut is worth making.

    It is measured against the messages that the cut covers, so steps that were added since it was
    planned do not change the answer.
    """
    conversation = state.conversation
    covered = sum(map(weight, conversation.messages[: cut.messages]))
    chars, media = size_after(state, cut, summary)
    freed, freed_media = conversation.chars - chars, conversation.media_bytes - media
    if policy_of(state).max_steps and cut.messages > conversation.past.messages:
        return True  # it frees steps, which is what a sliding window counts
    return freed >= max(1, covered * MIN_GAIN) or freed_media > conversation.media_bytes * MIN_GAIN


def _shares(state: SessionState, budget: Budget, trigger: Trigger, summary: bool) -> _Shares:
    conversation = state.conversation
    per_token = conversation.chars_per_token
    # A summary that was written for a larger window may be too long for this one.
    old = min(len(conversation.past.summary), max(budget.summary * 2, budget.room / 2) * per_token)
    aside = _BRIDGE + (budget.summary * per_token if summary else old)
    room = max(0.0, budget.room * per_token - aside)
    whole = max(0.0, (budget.window - budget.headroom - budget.fixed) * per_token - aside)
    if budget.max_bytes:
        room, whole = (
            min(each, budget.max_bytes * 0.8 - conversation.fixed) for each in (room, whole)
        )
    tail = min(budget.tail * per_token, room * 0.4)
    if trigger is Trigger.MANUAL:
        tail = min(tail, conversation.chars / 4)
    strict = trigger is Trigger.OVERFLOW or policy_of(state).max_tokens
    hard_room = room if strict else whole
    return _Shares(
        tail=int(tail),
        most_tail=int(max(tail, room * 0.4)),
        last_step=int(room * 0.7),
        inputs=int((room - tail) / 2),
        pins=int(room / 8),
        old_summary=int(old),
        room=int(room),
        hard_room=int(hard_room),
    )


def _tail_start(state: SessionState, shares: _Shares, budget: Budget) -> int:
    """The index of the first message that the cut keeps."""
    conversation, policy = state.conversation, policy_of(state)
    messages, most_media = conversation.messages, (budget.max_bytes or math.inf) * 0.5
    steps_wanted = policy.max_steps or policy.tail_steps
    chars_wanted = 0 if policy.max_steps else shares.tail
    start, chars, media, steps = len(messages), 0, 0, 0
    for at in range(len(messages) - 1, conversation.past.messages - 1, -1):
        chars += weight(messages[at])
        media += media_bytes(messages[at])
        if not _may_begin_tail(messages[at]):
            continue
        most = shares.last_step if start == len(messages) else shares.most_tail
        if media > most_media:
            break
        if chars > (shares.last_step if policy.max_steps else most):
            # The model has not seen its last results yet, so they stay, if only as excerpts.
            is_last = start == len(messages) and _least(messages[at:]) <= shares.hard_room * 0.7
            return at if is_last else start
        start, steps = at, steps + isinstance(messages[at], AssistantMessage)
        if steps >= steps_wanted and chars >= chars_wanted:
            break
    return start


def _least(step: list[Message]) -> int:
    """The size of a step with its results cut as far as they can be."""
    if not isinstance(step[-1], Results):
        return sys.maxsize
    texts = [len(result.text) for result in step[-1].results]
    return sum(map(weight, step)) - sum(max(0, size - _LEAST_RESULT) for size in texts)


def _may_begin_tail(message: Message) -> bool:
    """Results cannot begin the tail, since that would separate them from their calls."""
    return not isinstance(message, Results)


def _fit(state: SessionState, at: int, shares: _Shares, budget: Budget) -> Cut:
    conversation = state.conversation
    covered, tail = split(conversation.messages, at)
    pins = {pin.seq: len(pin.text) for pin in pins_of(conversation.past, covered, tail)}
    results = {r.seq: len(r.text) for m in tail if isinstance(m, Results) for r in m.results}
    size = sum(map(weight, tail))
    over = max(0, size - shares.last_step)
    excerpts = level(pins, shares.pins) | (
        level(results, sum(results.values()) - over) if over else {}
    )
    if len(conversation.past.summary) > shares.old_summary + len(SUMMARY_GAP):
        excerpts[conversation.past.summary_seq] = shares.old_summary
    taken = size - over + min(sum(pins.values()), shares.pins)
    media = (budget.max_bytes or math.inf) * 0.85 * 3 / 4 - sum(map(media_bytes, tail))
    room = Room(
        share=shares.inputs,
        comfortable=shares.room * 3 // 4 - taken,
        most=shares.hard_room - taken,
        media=media,
    )
    fitted = fit_inputs(inputs_of(covered), state.run.input if state.run else 0, room)
    seqs = [seq for message in covered[conversation.past.messages :] for seq in _seqs(message)]
    last = conversation.past.last
    return Cut(
        generation=conversation.generation,
        messages=at,
        first=min(seqs, default=last),
        last=max(seqs, default=last),
        collapsed=fitted.collapsed,
        excerpts=excerpts | fitted.excerpts,
        media=fitted.media,
    )


def _seqs(message: Message) -> list[int]:
    return [r.seq for r in message.results] if isinstance(message, Results) else [message.seq]


def land(state: SessionState, ready: CompactionReady, now: float) -> Record:
    """The record that applies a finished compaction, or declines it if its cut is stale."""
    conversation, compacting, cut = state.conversation, state.compacting, ready.cut
    if cut.generation != conversation.generation:
        return CompactionDeclined("stale", "the context was rewritten meanwhile")
    assert compacting.request
    after = conversation.estimate(conversation.fixed + size_after(state, cut, ready.summary)[0])
    trigger, lived = compacting.request.trigger, round(now - compacting.since, 1)
    before, author = conversation.tokens, ready.author
    if ready.summary is None:
        return Dropped(
            cut=cut, author=author, trigger=trigger, before=before, after=after, lived=lived
        )
    return Summarized(
        cut=cut,
        author=author,
        summary=ready.summary,
        trigger=trigger,
        before=before,
        after=after,
        lived=lived,
    )

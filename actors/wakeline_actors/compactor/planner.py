"""The pure planner: where to cut, and what of the inputs to keep. Every strategy uses it.

Sizes here are in characters, as the conversation weighs them.
"""

import math

import attrs
import msgspec

from wakeline_actors.compactor.budget import Budget, budget_of, policy_of
from wakeline_actors.compactor.rewrite import guarded_inputs, inputs_of, pins_of, rewrite, split
from wakeline_actors.model.messages import AssistantMessage, Message, Results, UserMessage
from wakeline_actors.session.conversation import media_bytes, weight
from wakeline_actors.session.state import SessionState
from wakeline_journal.records.compaction import CompactionDeclined, Cut, Trigger

URGENT = (Trigger.LIMIT, Trigger.OVERFLOW)
MIN_GAIN = 0.1
"""A compaction must free this share of what can be freed, so that it cannot loop."""
_EXCERPTS = (4000, 2000, 1000, 500)
_GAP = 100
"""The marker in an excerpt, and the frame around its message."""
_BRIDGE = 450
"""What is said around a summary."""


@attrs.frozen
class _Shares:
    tail: int
    most_tail: int
    last_step: int
    """The most that the tail may take, to keep just its last step."""
    inputs: int
    pins: int
    room: int
    """For all but the summary, below the limit."""
    hard_room: int
    """The same, in the whole window."""


def plan(state: SessionState, trigger: Trigger, *, summary: bool) -> Cut | CompactionDeclined:
    """A cut that leaves room for a summary if asked, or the reason why there is none."""
    conversation = state.conversation
    if state.definition is None or not conversation.messages:
        return CompactionDeclined("empty", "the session has no conversation")
    budget = budget_of(state)
    shares = _shares(state, budget, trigger, summary)
    at = _tail_start(state, shares, budget)
    if at == 0 or (at == conversation.past.messages and trigger not in URGENT):
        return CompactionDeclined("nothing_to_cover", "all of it is in the tail, which is kept")
    cut = _fit(state, at, shares, budget)
    expected = int(budget.summary * conversation.chars_per_token) // 2 if summary else None
    if not frees_enough(state, cut, None if expected is None else "x" * max(1, expected)):
        return CompactionDeclined("frees_too_little", "the inputs and the tail are most of it")
    return cut


def size_after(state: SessionState, cut: Cut, summary: str | None) -> tuple[int, int]:
    """The conversation's characters and bytes of attachments, were the cut made now."""
    messages, _ = rewrite(state.conversation, cut, summary, state.can_recall)
    return sum(map(weight, messages)), sum(map(media_bytes, messages))


def frees_enough(state: SessionState, cut: Cut, summary: str | None) -> bool:
    """Judged on what the cut covers, so that steps made meanwhile change nothing."""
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
    aside = _BRIDGE + (budget.summary * per_token if summary else len(conversation.past.summary))
    room = max(0.0, budget.room * per_token - aside)
    whole = max(0.0, (budget.window - budget.headroom - budget.fixed) * per_token - aside)
    if budget.max_bytes:
        room, whole = (
            min(each, budget.max_bytes * 0.8 - conversation.fixed) for each in (room, whole)
        )
    tail = min(budget.tail * per_token, room * 0.4)
    if trigger is Trigger.MANUAL:
        tail = min(tail, conversation.chars / 4)
    hard_room = room if trigger is Trigger.OVERFLOW else whole
    sizes = tail, max(tail, room * 0.4), room * 0.7, (room - tail) / 2, room / 8, room, hard_room
    return _Shares(*map(int, sizes))


def _tail_start(state: SessionState, shares: _Shares, budget: Budget) -> int:
    """The earliest message that stays."""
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
        if chars > (shares.last_step if policy.max_steps else most) or media > most_media:
            break
        start, steps = at, steps + isinstance(messages[at], AssistantMessage)
        if steps >= steps_wanted and chars >= chars_wanted:
            break
    return start


def _may_begin_tail(message: Message) -> bool:
    """A call is never parted from its result."""
    return not isinstance(message, Results)


def _fit(state: SessionState, at: int, shares: _Shares, budget: Budget) -> Cut:
    conversation = state.conversation
    covered, tail = split(conversation.messages, at)
    pinned = [len(pin.text) for pin in pins_of(conversation.past, covered, tail)]
    seqs = [seq for message in covered[conversation.past.messages :] for seq in _seqs(message)]
    last = conversation.past.last
    cut = Cut(
        conversation.generation,
        at,
        min(seqs, default=last),
        max(seqs, default=last),
        current=state.run.input if state.run else 0,
        pins=_level(pinned, shares.pins),
    )
    taken = sum(map(weight, tail)) + min(sum(pinned), shares.pins)
    media_room = (budget.max_bytes or math.inf) * 0.85 * 3 / 4 - sum(map(media_bytes, tail))
    return _fit_inputs(cut, inputs_of(covered), shares, taken, media_room)


def _fit_inputs(
    cut: Cut, inputs: list[UserMessage], shares: _Shares, taken: int, media_room: float
) -> Cut:
    """What the present run was asked is worth the whole window, if that keeps it whole."""
    guarded = guarded_inputs(inputs, cut.current)
    current = [said for said in inputs if 0 < cut.current <= said.seq]
    live = [len(said.text) for said in current if said.seq in guarded]
    old = [len(said.text) for said in inputs if said.seq in guarded and said not in current]
    most, spare = shares.hard_room - taken, shares.room * 3 // 4 - taken
    fits = sum(map(weight, current)) <= most and sum(map(media_bytes, current)) <= media_room
    media = fits and any(said.media for said in current)
    used = sum(weight(said) - len(said.text) for said in current) if media else 0
    live_size = _level(live, most - used) and _level(live, spare - used)
    used += sum(_cut_size(size, live_size) for size in live)
    old_size = _level(old, spare - used)
    used += sum(_cut_size(size, old_size) for size in old)
    ordinary = [len(said.text) for said in inputs if said.seq not in guarded]
    excerpt, collapse = _squeeze(ordinary, min(shares.inputs, spare) - used)
    return msgspec.structs.replace(
        cut, collapse=collapse, excerpt=excerpt, guarded=old_size, live=live_size, media=media
    )


def _seqs(message: Message) -> list[int]:
    return [r.seq for r in message.results] if isinstance(message, Results) else [message.seq]


def _cut_size(size: int, most: int | None) -> int:
    return size + 20 if most is None or size <= most + _GAP else most + _GAP


def _level(sizes: list[int], room: int) -> int | None:
    """The largest size to cut texts to, so that together they fit. None if they fit whole."""
    if sum(_cut_size(size, None) for size in sizes) <= room:
        return None
    for taken, size in enumerate(sorted(sizes)):
        level = room // (len(sizes) - taken)
        if size + 20 > level:
            return max(level - _GAP, _GAP)
        room -= size + 20
    return None


def _squeeze(sizes: list[int], room: int) -> tuple[int | None, int]:
    """First cut the long inputs, then give up the oldest: the size to cut to, and how many go."""
    for excerpt in None, *_EXCERPTS:
        total = sum(_cut_size(size, excerpt) for size in sizes)
        if total <= room:
            return excerpt, 0
    collapse = 0
    while collapse < len(sizes) and total > room:
        total -= _cut_size(sizes[collapse], excerpt)
        collapse += 1
    return excerpt, collapse

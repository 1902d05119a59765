"""When a compaction is due, and when the session must wait for it."""

from wakeline_actors.core import breaker
from wakeline_actors.core.compaction.budget import Budget
from wakeline_actors.core.state import Run, SessionState
from wakeline_journal.records import CompactionPolicy, Trigger

COMPACTOR = "compactor"
CHEAPEST_FLOOR = 64_000
"""Below this many tokens, the context is never compacted just to save money."""
_WAIT_FOR_THE_LIMIT = ("too_early", "no_model")
_LEAD_STEPS = 10
"""How many steps before the limit a summary begins."""


def is_full(state: SessionState, policy: CompactionPolicy, budget: Budget) -> bool:
    conversation = state.conversation
    return bool(
        conversation.tokens >= budget.limit
        or (budget.max_bytes and conversation.size >= budget.max_bytes * 0.9)
        # A window that slid at every step would never be read from the cache.
        or (policy.max_steps and conversation.replies > policy.max_steps * 3 // 2)
    )


def due_trigger(
    state: SessionState, run: Run, policy: CompactionPolicy, budget: Budget, now: float
) -> Trigger | None:
    compacting = state.compacting
    grown = state.conversation.chars - compacting.declined_at if compacting.declined else None
    if run.overflow:
        return None if compacting.declined else Trigger.OVERFLOW
    if is_full(state, policy, budget):
        return None if grown == 0 else Trigger.LIMIT
    if policy.max_steps or policy.max_tokens:
        return None  # dropping takes no time, so there is no reason to begin early
    if _is_near(state, budget):
        trigger = Trigger.BACKGROUND
    elif policy.break_even and _pays(state, policy.break_even, budget):
        trigger = Trigger.CHEAPEST
    else:
        return None
    too_soon = grown is not None and state.conversation.estimate(grown) < budget.room // 20
    too_soon |= bool(compacting.declined and compacting.declined.reason in _WAIT_FOR_THE_LIMIT)
    allowed = breaker.allows(state.breakers.get(COMPACTOR, breaker.CLOSED), now)
    return trigger if allowed and not too_soon else None


def does_not_fit(state: SessionState, run: Run, budget: Budget) -> str:
    """The reason, with sizes, for ending a run whose context no compaction can make fit."""
    assert state.definition
    learned_window = state.compacting.windows.get(state.definition.targets[state.target].identity)
    size = "guessed from this refusal at" if learned_window and learned_window.guessed else "is"
    most = state.definition.compaction and state.definition.compaction.max_tokens
    budget_note = f", with a budget of {most}" if most else ""
    limit = f"the window {size} {budget.window:,}{budget_note}"
    or_more = " or more" if run.overflow else ""
    whole = run.overflow or f"the whole request is about {state.conversation.tokens:,}"
    return (
        "the context does not fit, and compaction can free no more: the prompt and the tools take"
        f" about {budget.fixed:,} tokens{or_more}, and {limit} ({whole})"
    )


def _is_near(state: SessionState, budget: Budget) -> bool:
    conversation, compacting = state.conversation, state.compacting
    lead = max(conversation.estimate(int(compacting.growth * _LEAD_STEPS)), budget.room // 20)
    floor = max(conversation.estimate(compacting.floor), budget.tail + budget.summary)
    return conversation.tokens >= budget.limit - min(lead, (budget.room - floor) * 2 // 3)


def _pays(state: SessionState, prices: tuple[float, float], budget: Budget) -> bool:
    """Whether compacting would cost less than the old history has cost so far.

    A compaction reads the context once more, writes a summary, and caches what is left again.
    """
    tokens, (write, output) = state.conversation.tokens, prices
    cost = tokens + budget.summary * output + (budget.summary + budget.tail) * (write - 1)
    return tokens > CHEAPEST_FLOOR and state.compacting.carried > cost

"""Whether a run may make another model call, and which limit stands in its way."""

from decimal import Decimal

import msgspec

from wakeline_actors.core.state import Run, SessionState
from wakeline_journal.records import Limits


def limit_reached(state: SessionState, run: Run) -> str | None:
    """The limit that the run has reached, in words."""
    if state.definition is None:
        return None
    limits = state.definition.limits
    if limits.steps and run.steps >= limits.steps:
        return f"it reached its limit of {limits.steps:,} steps"
    if limits.repeats and run.repeats >= limits.repeats:
        return f"it reached its limit of {limits.repeats} repeats of the same calls and results"
    return spending_limit(state, run)


def spending_limit(state: SessionState, run: Run) -> str | None:
    """Like `limit_reached`, but only for the limits that apply to summaries too."""
    assert state.definition
    limits = state.definition.limits
    if limits.tokens and run.tokens >= limits.tokens:
        used = f"an estimated {run.tokens:,}" if run.tally.uncounted else f"{run.tokens:,}"
        return f"it used {used} tokens, and its limit is {limits.tokens:,}"
    if limits.seconds and run.seconds >= limits.seconds:
        return f"it worked for {run.seconds:.1f} seconds, and its limit is {limits.seconds:g}"
    if limits.cost and run.spent >= Decimal(str(limits.cost)):
        cost = f"{run.spent:f}" if run.spent == run.tally.cost else f"an estimated {run.spent:f}"
        return f"it cost {cost}, and its limit on cost is {limits.cost}"
    return None


class OverBudget(Exception):
    """The run cannot afford to start a subagent. The message is for the model."""


def subagent_limits(state: SessionState, ways: int) -> Limits:
    """An equal share of what the run has left, for one of `ways` subagents yet to start."""
    assert state.definition and state.run
    limits, run = state.definition.limits, state.run
    if limits.depth == 0:
        raise OverBudget("Agents are nested as deep as the limit allows. Do this yourself.")
    if spent := spending_limit(state, run):
        raise OverBudget(f"No agent was started, since the run is at a limit: {spent}.")
    allotted = [call.child.limits for call in state.calls if call.child and not call.child_ended]
    children = limits.children
    if children is not None:
        children -= run.children + sum(each.children or 0 for each in allotted)
        if children < 1:
            whose = "share of its parent's limit" if state.parent else "limit"
            raise OverBudget(f"The run has used its {whose} of {limits.children} agents.")
    return Limits(
        steps=None,
        repeats=None,
        tokens=limits.tokens and _token_share(limits.tokens, run, allotted, ways),
        cost=limits.cost and _cost_share(Decimal(str(limits.cost)), run, allotted, ways),
        seconds=limits.seconds and limits.seconds - run.seconds,
        depth=limits.depth and limits.depth - 1,
        children=children and max(0, children // ways - 1),
    )


def _token_share(limit: int, run: Run, allotted: list[Limits], ways: int) -> int:
    share = (limit - run.tokens - sum(each.tokens or 0 for each in allotted)) // ways
    if share < 1:
        raise OverBudget("No agent was started, since the run has no tokens left to share.")
    return share


def _cost_share(limit: Decimal, run: Run, allotted: list[Limits], ways: int) -> Decimal:
    share = round(
        (limit - run.spent - sum(Decimal(each.cost or 0) for each in allotted)) / ways, 12
    )
    if share <= 0:
        raise OverBudget("No agent was started, since the run has no money left to share.")
    return share


def within_allowance(own: Limits, allowance: Limits) -> Limits:
    """A subagent keeps to its own limits, and to its slice of its parent's."""
    tighter = {}
    for name in "tokens", "seconds", "cost", "depth", "children":
        given = [value for each in (own, allowance) if (value := getattr(each, name)) is not None]
        tighter[name] = min(given, default=None)
    return msgspec.structs.replace(own, **tighter)

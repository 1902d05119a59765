"""Whether a run may make another model call."""

from decimal import Decimal

from wakeline_actors.session.state import Run, SessionState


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
    """The same, of the limits that hold for summaries too."""
    assert state.definition
    limits = state.definition.limits
    if limits.tokens and run.tokens >= limits.tokens:
        return f"it used {run.tokens:,} tokens, and its limit is {limits.tokens:,}"
    if limits.seconds and run.seconds >= limits.seconds:
        return f"it worked for {run.seconds:.1f} seconds, and its limit is {limits.seconds:g}"
    if limits.cost and run.spent >= Decimal(str(limits.cost)):
        return f"it cost {run.spent:f}, and its limit on cost is {limits.cost}"
    return None

"""Whether a run may make another model call, and which limit stands in its way."""

from decimal import Decimal

from wakeline_actors.model.protocol import ModelError
from wakeline_actors.core.state import Run
from wakeline_actors.core.state import SessionState
from wakeline_journal.records import Fault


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
        used = f"an estimated {run.tokens:,}" if run.tally.uncounted else f"{run.tokens:,}"
        return f"it used {used} tokens, and its limit is {limits.tokens:,}"
    if limits.seconds and run.seconds >= limits.seconds:
        return f"it worked for {run.seconds:.1f} seconds, and its limit is {limits.seconds:g}"
    if limits.cost and run.spent >= Decimal(str(limits.cost)):
        cost = f"{run.spent:f}" if run.spent == run.tally.cost else f"an estimated {run.spent:f}"
        return f"it cost {cost}, and its limit on cost is {limits.cost}"
    return None


def blame_reply_limit(state: SessionState, index: int, overflow: ModelError) -> None:
    """Name a reply limit that crowds out the prompt. It is fatal if no compaction could help."""
    assert state.definition
    target, conversation = state.definition.targets[index], state.conversation
    window, reply = overflow.window or target.window, target.settings.max_tokens
    if not (window and reply and reply > window // 3):  # compaction leaves that much free
        return
    room = max(0, window - reply)
    overflow.args = (
        f"the reply limit of {reply:,} tokens leaves {room:,} of the window's {window:,} for the"
        f" prompt; lower max_tokens ({overflow})",
    )
    if room <= conversation.estimate(conversation.fixed):
        overflow.fault = Fault.FATAL

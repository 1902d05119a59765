"""Temporal as the orchestrator: workflows run turns, and the conversation stays in the journal."""

from wakeline.extras import needing

with needing("temporal"):
    from wakeline.temporal.activities import WakelinePlugin
    from wakeline.temporal.turns import Decision, Pending, Turn, TurnResult
    from wakeline.temporal.workflows import cancel_turn, run_turn

__all__ = [
    "Decision",
    "Pending",
    "Turn",
    "TurnResult",
    "WakelinePlugin",
    "cancel_turn",
    "run_turn",
]

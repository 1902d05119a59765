"""The fold: what each record does to a session's state. It does no I/O and reads no clock."""

from wakeline_actors.session.fold import attempts, compactions, runs, steps
from wakeline_actors.session.fold.rules import apply

__all__ = ["apply", "attempts", "compactions", "runs", "steps"]

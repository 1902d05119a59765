"""The fold: what each record does to a session's state. It does no I/O and reads no clock."""

from wakeline_actors.session.fold import attempts, branches, compactions, runs, steps
from wakeline_actors.session.fold.rules import apply

__all__ = ["apply", "attempts", "branches", "compactions", "runs", "steps"]

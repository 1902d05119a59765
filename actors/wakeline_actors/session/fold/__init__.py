"""The fold: what each record does to a session's state. It does no I/O and reads no clock."""

from wakeline_actors.core.transitions import attempts
from wakeline_actors.core.transitions import branches
from wakeline_actors.core.transitions import compactions
from wakeline_actors.core import fold
from wakeline_actors.core.transitions import steps
from wakeline_actors.session.fold.rules import apply

__all__ = ["apply", "attempts", "branches", "compactions", "runs", "steps"]

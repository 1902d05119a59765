"""Patterns for file names, such as `*.py`, `src/**/test_*` and `*.{ts,tsx}`."""

import fnmatch
import itertools
import math
import re
from collections.abc import Sequence

from wakeline_actors.tools.protocol import ToolError

_MAX_CHARS = 500
_MAX_ALTERNATIVES = 64


class Glob:
    """A compiled file name pattern.

    With no slash it matches a name at any depth, and with one it matches a whole relative path.
    """

    def __init__(self, pattern: str) -> None:
        pieces = re.split(r"\{([^{}]*,[^{}]*)\}", pattern[:_MAX_CHARS] or "*")
        options = [piece.split(",") if i % 2 else [piece] for i, piece in enumerate(pieces)]
        if len(pattern) > _MAX_CHARS or math.prod(map(len, options)) > _MAX_ALTERNATIVES:
            raise ToolError(
                f"A glob may have {_MAX_CHARS} characters and {_MAX_ALTERNATIVES} alternatives."
            )
        self._patterns = [_steps("".join(choice)) for choice in itertools.product(*options)]

    def matches(self, names: Sequence[str]) -> bool:
        return any(_matches(steps, names) for steps in self._patterns)


def _steps(pattern: str) -> list[str]:
    steps = [step for step in pattern.split("/") if step not in ("", ".")]
    return steps if "/" in pattern.rstrip("/") else ["**", *steps]


def _matches(steps: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}
    for step in steps:
        if step == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            ahead = reached - {len(names)}
            reached = {at + 1 for at in ahead if fnmatch.fnmatchcase(names[at], step)}
        if not reached:
            return False
    return len(names) in reached

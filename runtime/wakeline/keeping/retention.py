"""Chooses sessions to delete by their age and their context."""

import re
from collections.abc import Mapping

from wakeline.bridge.journals import on_any_loop
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import sessions
from wakeline_journal.records import Json
from wakeline_journal.session_info import SessionInfo

_UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds_in(age: str) -> float:
    """Parse `90s`, `15min`, `12h`, `30d` or `2w`.

    A bare `m` is refused, as it might mean months.
    """
    found = re.fullmatch(rf"([0-9]{{1,12}}(?:\.[0-9]+)?) ?({'|'.join(_UNITS)})", age.strip())
    if found is None:
        raise InvalidInput(f"an age is a number and s, min, h, d or w, such as 30d; got {age!r}")
    return float(found[1]) * _UNITS[found[2]]


@on_any_loop
async def matching(
    journal: Journal, *, where: Mapping[str, Json] | None = None, before: float | None = None
) -> list[SessionInfo]:
    """Sessions with this context, and with no record since the time `before`. Newest first.

    Subagents are left out, as they go with their parents. By age, so is a session that is
    unfinished: at work, waiting for a decision, or with messages queued.
    """
    found = sessions(journal, where=where, roots=True)
    return [info async for info in found if before is None or info.is_idle_since(before)]

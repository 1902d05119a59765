"""Saves what precedes the damage in a session."""

import itertools
import time

from wakeline.keeping.verification import Verification
from wakeline_journal.reader import find
from wakeline_actors.session.branches import fork
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Forked
from wakeline_journal.session_info import Incarnation


async def salvage(journal: Journal, damaged: Verification) -> str | None:
    """Fork the sound records to a new session, and give its id. None if there are none.

    Its open calls are closed, its queue is empty and its delivery ids stay used, so nothing in
    it runs again. The damaged session is left as it is, and salvaging it again gives the same fork.
    """
    if not damaged.records:
        return None
    info = await find(journal, damaged.session)
    names = (f"{info.id[:480]}-salvaged" + f"-{n}" * (n > 1) for n in itertools.count(1))
    while taken := await journal.info(name := next(names)):
        if await _is_fork(journal, taken.incarnation, info.incarnation, damaged.records):
            return name
    await fork(
        journal, info, damaged.records, name, info.agent, round(time.time(), 3), replacing=True
    )
    return name


async def _is_fork(journal: Journal, session: Incarnation, of: Incarnation, at: int) -> bool:
    last = await journal.read(of, at - 1, 1)
    match await journal.read(session, at - 1, 2):
        case [copied, (Forked(parent=of.id), _, _)]:
            return [copied] == last
    return False

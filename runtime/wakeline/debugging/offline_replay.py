"""Replays a session offline: the fold alone, with every request checked against its hash."""

import collections

import attrs

from wakeline.debugging.requests import Fidelity, Rebuilder, Rebuilt
from wakeline.debugging.walking import Progress, Walk, unwatched
from wakeline_journal.reader import find
from wakeline_actors.core.state import SessionState
from wakeline_journal.protocol import Journal
from wakeline_journal.records import ModelCalled


@attrs.frozen
class Replay:
    session: str
    state: SessionState = attrs.field(repr=False)
    """After the last record that was replayed."""
    requests: dict[Fidelity, int]
    """How many there were of each fidelity."""
    first_inexact: tuple[Rebuilt, ...]
    """The first of each fidelity but `exact`, without its body."""

    @property
    def exact(self) -> bool:
        return not self.first_inexact


async def replay(
    journal: Journal, session: str, until: int | None = None, *, progress: Progress = unwatched
) -> Replay:
    """It calls no model and no tool, and takes time in proportion to the session."""
    info, counts = await find(journal, session), collections.Counter[Fidelity]()
    walk = Walk(journal, info, until, progress)
    rebuilder = Rebuilder(journal, info.incarnation, bodies=False)
    firsts: dict[Fidelity, Rebuilt] = {}
    async for record in walk:
        if isinstance(record, ModelCalled):
            rebuilt = await rebuilder.rebuild(walk.state, record)
            counts[rebuilt.fidelity] += 1
            if rebuilt.fidelity is not Fidelity.EXACT:
                firsts.setdefault(rebuilt.fidelity, rebuilt)
    return Replay(session, walk.state, dict(counts), tuple(firsts.values()))

"""Joins each attempt of a session with its run and its `rent`."""

from collections.abc import AsyncIterator

import attrs

from wakeline_journal.protocol import Journal
from wakeline_journal.reader import TEXT_PAGE, scan
from wakeline_journal.records import (
    AttemptEnded,
    ChildStarted,
    ModelCalled,
    Rent,
    RunEnded,
    RunStarted,
    Tally,
    Usage,
)
from wakeline_journal.session_info import SessionInfo

_KINDS = ModelCalled | Rent | RunStarted | RunEnded | ChildStarted


@attrs.define
class Charge:
    """One attempt at a model, with its run, its usage and its cost."""

    called: ModelCalled
    run: int | None
    """The run in which it began, counted from 1. A compaction by hand may belong to none."""
    inherited: bool
    usage: Usage | None = None
    rent: Rent | None = None
    """None while the attempt is under way, or the meter is behind."""

    def added_to(self, tally: Tally) -> Tally:
        tally = tally.with_attempt(self.usage)
        return tally.with_cost(self.rent.cost) if self.rent and self.rent.cost else tally


@attrs.define
class Charges:
    """An async iterator over the charges of one session. It can be read only once."""

    journal: Journal
    info: SessionInfo
    children: dict[str, int | None] = attrs.field(factory=dict, init=False)
    """The run that started each subagent's session. It is complete once the iteration ends."""

    async def __aiter__(self) -> AsyncIterator[Charge]:
        unmetered: dict[int, Charge] = {}
        runs, run, forked_at = 0, None, self.info.overview.forked_at
        async for record in scan(self.journal, self.info.incarnation, _KINDS):
            match record:
                case ModelCalled():
                    unmetered[record.seq] = Charge(record, run, record.seq < forked_at)
                case Rent() if charge := unmetered.pop(record.attempt, None):
                    charge.rent, charge.usage = record, record.usage
                    yield charge
                case RunStarted():
                    run = runs = runs + 1
                case RunEnded():
                    run = None
                case ChildStarted():
                    self.children[record.session] = run
        if unmetered:
            await self._find_usage(unmetered)
        for charge in unmetered.values():
            yield charge

    async def _find_usage(self, unmetered: dict[int, Charge]) -> None:
        session, first = self.info.incarnation, min(unmetered)
        async for end in scan(self.journal, session, AttemptEnded, first, size=TEXT_PAGE):
            if end.attempt in unmetered:
                unmetered[end.attempt].usage = end.usage

"""Cost by session, run, model or day. Each attempt is billed once, to the session that made it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, assert_never, get_args

import attrs
import msgspec

from wakeline.bridge.journals import on_any_loop
from wakeline.reports.charges import Charge, Charges
from wakeline.reports.periods import ALWAYS, Period
from wakeline.reports.spend import Spend
from wakeline_journal import reader
from wakeline_journal.errors import InvalidInput, JournalDamaged, UnknownSession, UnsupportedFormat
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Tally
from wakeline_journal.session_info import SessionInfo, Status

By: TypeAlias = Literal["session", "run", "model", "day"]


class CostRow(msgspec.Struct, frozen=True):
    """One row of a cost report: what a session, a run, a model or a day cost."""

    name: str
    """A session's id, a model or a date."""
    run: int | None
    """By run: its number in the session, or None for what was spent between runs."""
    agent: str | None
    own: Spend
    total: Spend
    """Its own spend together with its children's."""
    inherited: Spend | None
    """What a fork copied from its parent. It is in no total, as the parent was billed for it."""
    children: tuple["CostRow", ...]
    """In a report by session or by run, the rows of its subagents."""

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "CostRow"]]:
        """This row and all below it, each with its depth."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)


class CostReport(msgspec.Struct, frozen=True):
    """The cost of some sessions over a period, in rows that are grouped as `by` says."""

    by: By
    since: str | None
    until: str | None
    zone: str
    rows: tuple[CostRow, ...]
    """Sessions and runs from the oldest; models and days by name."""
    total: Spend
    unreadable: dict[str, str]
    """Sessions that the report leaves out, and why."""


@on_any_loop
async def cost(
    journal: Journal, session: str | None = None, *, by: By = "session", period: Period = ALWAYS
) -> CostReport:
    """Report the cost of one session with its subagents, or of all sessions.

    An attempt counts at the time it began.
    """
    if by not in get_args(By):
        raise InvalidInput(f"cost is by {', '.join(get_args(By))}; got {by!r}")
    table, unreadable = _CostTable(by, period), {}
    chosen = (
        reader.sessions(journal)
        if session is None
        else reader.family(journal, await reader.find(journal, session))
    )
    async for info in chosen:
        try:
            await table.enter(journal, info)
        except (JournalDamaged, UnsupportedFormat, UnknownSession) as error:
            if info.id == session:
                raise
            unreadable[info.id] = str(error)
    since, until = period.iso(period.since), period.iso(period.until)
    return CostReport(
        by=by,
        since=since,
        until=until,
        zone=period.zone_name,
        rows=table.rows(),
        total=table.total(),
        unreadable=unreadable,
    )


class _RowKey(NamedTuple):
    """Identifies a row of the report."""

    name: str
    run: int | None = None


@attrs.define
class _RowTallies:
    """The running totals of one row."""

    own: Tally = Tally()
    inherited: Tally = Tally()


class _SessionLabel(NamedTuple):
    """What the report needs to order, name and nest a session's rows."""

    number: int
    agent: str
    parent: str | None


@attrs.define
class _CostTable:
    """Adds up sessions into the rows of a cost report."""

    by: By
    period: Period
    _accounts: defaultdict[_RowKey, _RowTallies] = attrs.field(
        factory=lambda: defaultdict(_RowTallies)
    )
    _sessions: dict[str, _SessionLabel] = attrs.field(factory=dict)
    _started_in: dict[tuple[str, str], int | None] = attrs.field(factory=dict)
    """In a report by run, the run that started each subagent, by (parent, child) session."""

    async def enter(self, journal: Journal, info: SessionInfo) -> None:
        """Add a session. If it cannot be read, none of it is added."""
        if info.updated < self.period.since and info.status is not Status.RUNNING:
            return  # one that still runs may have subagents that spent since
        if key := self._only_key(info):
            found = {key: _RowTallies(info.overview.tally)}
        else:
            found = await self._read(Charges(journal, info))
        for key, account in found.items():
            self._accounts[key].own += account.own
            self._accounts[key].inherited += account.inherited
        if self.by in ("session", "run"):
            self._sessions[info.id] = _SessionLabel(info.number, info.agent, info.parent)

    def total(self) -> Spend:
        return Spend.of(sum((account.own for account in self._accounts.values()), Tally()))

    def rows(self) -> tuple[CostRow, ...]:
        below: defaultdict[_RowKey | None, list[_RowKey]] = defaultdict(list)
        placed, waiting = set(self._accounts), list(self._accounts)
        while waiting:
            key = waiting.pop()
            below[parent := self._parent(key)].append(key)
            if parent and parent not in placed:  # it spent nothing itself in the period
                placed.add(parent)
                waiting.append(parent)
        return tuple(self._row(key, below)[0] for key in sorted(below[None], key=self._order))

    def _only_key(self, info: SessionInfo) -> _RowKey | None:
        """The row that a session's whole tally belongs in, if there is one.

        No record need then be read.
        """
        extent, period = info.overview.extent, self.period
        is_settled = not info.owned and info.due is None and info.status is not Status.RUNNING
        if not (is_settled and extent and extent.first in period and extent.last in period):
            return None
        match None if info.overview.forked_at else self.by:
            case "session":
                return _RowKey(info.id)
            case "model" if extent.model:
                return _RowKey(extent.model)
            case "day" if period.day(extent.first) == period.day(extent.last):
                return _RowKey(period.day(extent.first))
        return None

    async def _read(self, charges: Charges) -> dict[_RowKey, _RowTallies]:
        found, info = defaultdict[_RowKey, _RowTallies](_RowTallies), charges.info
        async for charge in charges:
            if charge.called.time not in self.period:
                continue
            account = found[self._key(info, charge)]
            if charge.inherited:
                account.inherited = charge.added_to(account.inherited)
            else:
                account.own = charge.added_to(account.own)
        if self.by == "run":
            self._started_in |= {(info.id, child): run for child, run in charges.children.items()}
        return found

    def _key(self, info: SessionInfo, charge: Charge) -> _RowKey:
        match self.by:
            case "session":
                return _RowKey(info.id)
            case "run":
                return _RowKey(info.id, charge.run)
            case "model":
                return _RowKey(charge.called.model)
            case "day":
                return _RowKey(self.period.day(charge.called.time))
        assert_never(self.by)

    def _parent(self, key: _RowKey) -> _RowKey | None:
        session = self._sessions.get(key.name)
        if session is None or session.parent not in self._sessions:
            return None
        return _RowKey(session.parent, self._started_in.get((session.parent, key.name)))

    def _order(self, key: _RowKey) -> tuple[int, str, float]:
        session = self._sessions.get(key.name)
        return session.number if session else 0, key.name, key.run or float("inf")

    def _row(
        self, key: _RowKey, below: dict[_RowKey | None, list[_RowKey]]
    ) -> tuple[CostRow, Tally]:
        account, session = self._accounts[key], self._sessions.get(key.name)
        children = [self._row(child, below) for child in sorted(below[key], key=self._order)]
        total = sum((tally for _, tally in children), account.own)
        row = CostRow(
            name=key.name,
            run=key.run,
            agent=session.agent if session else None,
            own=Spend.of(account.own),
            total=Spend.of(total),
            inherited=Spend.of(account.inherited) if account.inherited.attempts else None,
            children=tuple(child for child, _ in children),
        )
        return row, total

"""What a session would have cost under another model, price file or compaction policy."""

import time
from types import EllipsisType

import attrs
import msgspec

from wakeline import providers
from wakeline.api.journals import Location
from wakeline.bridge.journals import on_any_loop
from wakeline.debugging.simulation import Scenario, Simulation
from wakeline.pricing import Catalog, listing_of, read_price_file
from wakeline_actors.core.state import SessionState
from wakeline_actors.model.protocol import Model
from wakeline_actors.session.replay import Walk, load
from wakeline_actors.subscribers.compactor.strategies import Compaction, SlidingWindow, TokenBudget
from wakeline_actors.subscribers.meter.costs import sum_costs
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import TEXT_PAGE, Progress, find, no_progress, scan
from wakeline_journal.records import (
    CompactionPolicy,
    Dropped,
    Forked,
    ModelFailed,
    ModelReturned,
    Record,
    Rent,
    Summarized,
    Tally,
    Target,
)
from wakeline_journal.session_info import Incarnation

ASSUMPTIONS = (
    "The replies, the results and their times are as recorded, whatever the model or its context.",
    "Sizes follow the recorded token counts, as if every model had the same tokenizer; with no"
    " counts, 4 characters make a token.",
    "A request reads from the cache all that the one before it sent, if that was within the"
    " cache's time and over its minimum size. After a compaction, only the prompt and the tools.",
    "A recorded miss that nothing explains happens again.",
    "A summary succeeds at once. It is as long as the recorded ones, or else half its budget.",
    "Subagents, what a fork inherited, and failed attempts with no usage are left out.",
)
REPRICED = ("The recorded usage is priced again, and nothing else changes.",)


@attrs.frozen
class Totals:
    """The usage, cost and request sizes of a session, as recorded or as simulated."""

    tally: Tally
    compactions: int
    peak: int
    """The largest request, in tokens."""
    overflows: int = 0
    """Simulated requests that are larger than the window, and would be refused."""


@attrs.frozen
class WhatIf:
    """An estimate of a session's cost under another setup, beside what was recorded.

    It is never a bill.
    """

    session: str
    recorded: Totals
    estimate: Totals
    baseline: Totals | None
    """The same simulation with nothing changed. Its gap to `recorded` is the method's error."""
    assumptions: tuple[str, ...]


@on_any_loop
async def what_if(
    journal: Journal,
    session: str,
    *,
    model: str | Model | None = None,
    prices: Location | None = None,
    compaction: Compaction | EllipsisType | None = ...,
    window: int | None = None,
    progress: Progress = no_progress,
) -> WhatIf:
    """Estimate a session's cost under another model, price file, window or compaction.

    What is left out stays as it was. `compaction=None` turns compaction off. It needs no key.
    """
    if window is not None and window < 1:
        raise InvalidInput(f"window must be above 0; got {window}")
    info = await find(journal, session)
    catalog = Catalog(read_price_file(prices) if prices else None)
    target = None if model is None else _target(model, window)
    policy = await _policy(journal, info.incarnation, compaction, target, catalog)
    scenario = Scenario(
        target=target, window=window, policy=policy, compacts=compaction is not None
    )
    walk, actual = (
        Walk(journal=journal, info=info, until=info.seq, progress=progress),
        _RecordedTotals(catalog),
    )
    simulations: list[Simulation] = []
    if scenario != Scenario():
        chars = await _summary_chars(journal, info.incarnation)
        simulations = [
            Simulation(
                journal=journal,
                session=info.incarnation,
                real=walk.state,
                scenario=s,
                pricing=catalog,
                summary_chars=chars,
            )
            for s in (scenario, Scenario())
        ]
    async for record in walk:
        actual.take(walk.state, record)
        for simulation in simulations:
            await simulation.take(record)
    recorded = Totals(walk.state.tally, actual.compactions, actual.peak)
    if not simulations:
        return WhatIf(
            session=session,
            recorded=recorded,
            estimate=attrs.evolve(recorded, tally=actual.repriced),
            baseline=None,
            assumptions=REPRICED,
        )
    estimate, baseline = (
        Totals(tally=s.state.tally, compactions=s.compactions, peak=s.peak, overflows=s.overflows)
        for s in simulations
    )
    return WhatIf(
        session=session,
        recorded=recorded,
        estimate=estimate,
        baseline=baseline,
        assumptions=ASSUMPTIONS,
    )


def compaction_named(name: str) -> Compaction | None:
    """`summarize`, `cheapest`, `sliding_window:STEPS`, `token_budget:TOKENS` or `none`."""
    match name.split(":"):
        case ["none"]:
            return None
        case ["summarize"]:
            return Compaction()
        case ["cheapest"]:
            return Compaction(when="cheapest")
        case ["sliding_window" | "token_budget" as kind, size] if size.isdecimal():
            strategy = SlidingWindow if kind == "sliding_window" else TokenBudget
            return Compaction(strategy(int(size[:18])))
    raise InvalidInput(
        "a compaction is summarize, cheapest, sliding_window:STEPS, token_budget:TOKENS or none;"
        f" got {name!r}"
    )


def _target(model: str | Model, window: int | None) -> Target:
    target = (providers.model(model, window=window) if isinstance(model, str) else model).target
    return msgspec.structs.replace(target, window=target.window or listing_of(target).window)


async def _policy(
    journal: Journal,
    session: Incarnation,
    compaction: Compaction | EllipsisType | None,
    target: Target | None,
    catalog: Catalog,
) -> CompactionPolicy | None:
    if not isinstance(compaction, Compaction):
        return None
    if compaction.policy(None).own_model:
        raise InvalidInput("an estimate cannot give the summaries a model of their own")
    if compaction.when != "cheapest":
        return compaction.policy(None)
    if target is None and (definition := (await load(journal, session)).definition):
        target = definition.targets[0]
    price = target and catalog.price(target, time.time())
    if not (price and price.break_even):
        raise InvalidInput(
            "to compact when that is cheapest, the model needs a price; name a price file"
        )
    return compaction.policy(price.break_even)


async def _summary_chars(journal: Journal, session: Incarnation) -> int:
    """The mean size of the session's summaries, or 0."""
    found = scan(journal, session, Summarized, size=TEXT_PAGE)
    sizes = [len(each.summary) async for each in found]
    return sum(sizes) // max(1, len(sizes))


@attrs.define
class _RecordedTotals:
    """Adds up the session as it was recorded, and prices its usage again."""

    _catalog: Catalog
    repriced: Tally = Tally()
    compactions: int = 0
    peak: int = 0

    def take(self, state: SessionState, record: Record) -> None:
        match record:
            case Forked():
                self.repriced, self.compactions, self.peak = Tally(), 0, 0
            case Summarized() | Dropped():
                self.compactions += 1
            case Rent():
                self.peak = max(self.peak, record.context)
            case ModelReturned() | ModelFailed():
                self._reprice(state, record)

    def _reprice(self, state: SessionState, ended: ModelReturned | ModelFailed) -> None:
        attempt = state.compacting.attempt if ended.purpose == "summary" else state.attempt
        self.repriced = self.repriced.with_attempt(ended.usage)
        if attempt and ended.usage:
            target, time = attempt.target, attempt.called.time
            cost_sum = sum_costs(self._catalog, target, time, ended, ended.usage)
            if cost_sum and cost_sum.cost:
                self.repriced = self.repriced.with_cost(cost_sum.cost)

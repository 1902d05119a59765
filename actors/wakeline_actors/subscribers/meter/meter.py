"""The subscriber that writes one `rent` for each attempt."""

import math

from wakeline_actors.core.state import Attempt
from wakeline_actors.subscribers.meter.costs import CostSum, sum_costs
from wakeline_actors.subscribers.meter.prices import Pricing
from wakeline_actors.subscribers.protocol import StateView
from wakeline_journal.records import (
    AttemptEnded,
    Definition,
    LedgerLine,
    ModelReturned,
    Money,
    Record,
    Rent,
    Usage,
)

METER = "meter"


class Meter:
    """The built-in subscriber that records the usage and cost of each attempt."""

    name = METER
    kinds = (AttemptEnded,)
    pure = True

    def __init__(self, pricing: Pricing) -> None:
        self._pricing = pricing

    def react(self, session: StateView, record: Record) -> Rent | None:
        assert isinstance(record, AttemptEnded)
        attempt = session.state.unmetered.get(record.attempt)
        if attempt is None:
            return None
        called, usage = attempt.called, record.usage
        bill, partial = (
            (record.bill, None)
            if isinstance(record, ModelReturned)
            else (None, record.partial_usage)
        )
        counted = attempt.counted or (partial.input if partial else 0)
        best = usage or partial or Usage(fresh_input=called.estimate)
        cost_sum = sum_costs(self._pricing, attempt.target, called.time, record, best)
        cost, source = _cost(bill, cost_sum if usage else None)
        known = session.state.ledger
        return Rent(
            attempt=called.seq,
            model=called.model,
            usage=usage,
            cost=cost,
            source=source,
            allowance=_allowance(cost_sum, cost),
            context=counted or called.estimate,
            estimated=not counted,
            ledger=known.seq if known and known.key == attempt.ledger_key else _ledger_of(attempt),
            purpose=called.purpose,
            unpriced=cost_sum.unpriced if cost_sum and not cost else (),
        )


def ledger(definition: Definition, target: int = 0) -> tuple[LedgerLine, ...]:
    """The fixed overhead of an agent's every request: its prompt, its tools and the envelope."""
    sizes = [(surface.name, surface.chars) for surface in definition.surfaces]
    return _lines([*sizes, ("envelope", definition.envelopes[target])])


def _ledger_of(attempt: Attempt) -> tuple[LedgerLine, ...]:
    if attempt.called.alone:
        return _lines([("envelope", attempt.called.size - attempt.called.conversation.size)])
    return ledger(attempt.definition, attempt.called.target)


def _lines(sizes: list[tuple[str, int]]) -> tuple[LedgerLine, ...]:
    return tuple(LedgerLine(name, chars, math.ceil(chars / 4)) for name, chars in sizes if chars)


def _cost(bill: Money | None, cost_sum: CostSum | None) -> tuple[Money | None, str]:
    if bill:
        return bill, "bill"
    cost = cost_sum.cost if cost_sum else None
    return cost, cost_sum.source if cost_sum and cost else ""


def _allowance(cost_sum: CostSum | None, cost: Money | None) -> Money | None:
    """The estimate that a cost limit counts if the cost is unknown or in another currency.

    It is recorded even if there is no limit yet, since a summary counts for the run in which it
    ends.
    """
    if cost_sum is None:
        return None
    return None if cost and cost.currency == cost_sum.price.currency else cost_sum.estimate

"""The subscriber that writes one `rent` for each attempt."""

import math

from wakeline_actors.meter.prices import Price, Pricing
from wakeline_actors.session.state import Attempt
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_journal.records.accounts import LedgerLine, Rent
from wakeline_journal.records.attempts import ModelFailed, ModelReturned
from wakeline_journal.records.content import Money, Usage
from wakeline_journal.records.definition import Definition
from wakeline_journal.records.record import Record

METER = "meter"


class Meter:
    name = METER
    kinds = ("model_returned", "model_failed")
    pure = True

    def __init__(self, pricing: Pricing) -> None:
        self._pricing = pricing

    def react(self, session: SessionView, record: Record) -> Rent | None:
        assert isinstance(record, ModelReturned | ModelFailed)
        attempt = session.state.unmetered.get(record.attempt)
        if attempt is None:
            return None
        called, usage = attempt.called, record.usage
        bill, tier = (
            (record.bill, record.tier) if isinstance(record, ModelReturned) else (None, None)
        )
        price = self._pricing.price(attempt.target, called.time, tier)
        cost, source = _cost(bill, price, usage)
        known = session.state.ledger
        return Rent(
            called.seq,
            called.model,
            usage,
            cost,
            source,
            _allowance(attempt, price, usage, cost),
            attempt.counted or called.estimate,
            not attempt.counted,
            known.seq if known and known.key == attempt.ledger_key else _ledger_of(attempt),
            called.purpose,
        )


def ledger(definition: Definition, target: int = 0) -> tuple[LedgerLine, ...]:
    """What every request of an agent pays, whatever the turn says."""
    sizes = [(surface.name, surface.chars) for surface in definition.surfaces]
    return _lines([*sizes, ("envelope", definition.envelopes[target])])


def _ledger_of(attempt: Attempt) -> tuple[LedgerLine, ...]:
    if attempt.called.alone:
        return _lines([("envelope", attempt.called.size - attempt.called.conversation.size)])
    return ledger(attempt.definition, attempt.called.target)


def _lines(sizes: list[tuple[str, int]]) -> tuple[LedgerLine, ...]:
    return tuple(LedgerLine(name, chars, math.ceil(chars / 4)) for name, chars in sizes if chars)


def _cost(bill: Money | None, price: Price | None, usage: Usage | None) -> tuple[Money | None, str]:
    if bill:
        return bill, "bill"
    cost = price.cost(usage) if price and usage else None
    return cost, price.source if price and cost else ""


def _allowance(
    attempt: Attempt, price: Price | None, usage: Usage | None, cost: Money | None
) -> Money | None:
    if price is None or attempt.definition.limits.cost is None:
        return None
    if cost and cost.currency == price.currency:
        return None
    if usage is None:
        return price.cost(Usage(fresh_input=attempt.called.estimate))
    # With no rate for a one-hour write, count it at twice the input rate, as Anthropic bills it.
    unrated = Usage(usage.input + usage.cache_write_1h, output=usage.output)
    return price.cost(usage) or price.cost(unrated)

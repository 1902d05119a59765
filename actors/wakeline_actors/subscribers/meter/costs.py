"""Prices all that an attempt is billed for: its tokens, other models' tokens, and fees."""

from decimal import Decimal

import attrs
import msgspec

from wakeline_actors.subscribers.meter.prices import Price, Pricing
from wakeline_journal.records import ModelFailed, ModelReturned, Money, Pass, Target, Usage


@attrs.define
class CostSum:
    """A running total of an attempt's costs, in the currency of the requested model's `price`."""

    price: Price
    amount: Decimal = Decimal(0)
    source: str = ""
    unpriced: tuple[str, ...] = ()
    """What the amount leaves out, or only estimates."""

    @property
    def estimate(self) -> Money:
        return self.price.money(self.amount)

    @property
    def cost(self) -> Money | None:
        return None if self.unpriced else self.estimate

    def add_tokens(self, price: Price, usage: Usage) -> None:
        cost = price.cost(usage)
        if cost is None:
            self.lacks("cache_write_1h")  # and counts it at twice the input rate, as Anthropic does
            cost = price.cost(Usage(usage.input + usage.cache_write_1h, output=usage.output))
        assert cost
        self.amount += cost.amount
        if price.source not in self.source:
            self.source += f" + {price.source}"

    def add_fee(self, name: str, uses: int) -> None:
        if name in self.price.fees:
            self.amount += (uses * self.price.fees[name]).scaleb(-3)
        else:
            self.lacks(name)

    def lacks(self, name: str) -> None:
        if name not in self.unpriced:
            self.unpriced += (name,)


def sum_costs(
    pricing: Pricing, target: Target, time: float, ended: ModelReturned | ModelFailed, usage: Usage
) -> CostSum | None:
    """For `usage`, and the work that the attempt's end reports. None if the model has no price."""
    price = pricing.price(target, time, ended.tier)
    if price is None:
        return None
    cost_sum, work = CostSum(price, source=price.source), ended.work
    if work is None:
        cost_sum.add_tokens(price, usage)
        return cost_sum
    # Each pass is a request of its own, with its own rates for a long context.
    for each in work.passes or [Pass(usage)]:
        other = each.model and pricing.price(
            msgspec.structs.replace(target, model=each.model), time
        )
        if other and other.currency == price.currency:
            cost_sum.add_tokens(other, each.usage)
            continue
        cost_sum.add_tokens(price, each.usage)
        if each.model:
            cost_sum.lacks(each.model)
    for name, uses in work.fees.items():
        cost_sum.add_fee(name, uses)
    return cost_sum

"""Costs and limits, worked out again from the usage that the providers reported."""

import dataclasses
from decimal import Decimal

from tests.rig import of_kind
from tests.simulator.plot import RATES


def cost_of(usage):
    return (
        usage.fresh_input * RATES.input
        + usage.cache_read * RATES.cache_read
        + usage.cache_write * RATES.cache_write
        + usage.output * RATES.output
    ) / 10**6


def costs_are_exact_or_unknown(records):
    ended = {r.attempt: r for r in of_kind(records, "model_returned", "model_failed")}
    for rent in of_kind(records, "rent"):
        usage = ended[rent.attempt].usage
        found = rent.usage, rent.cost and rent.cost.amount
        assert found == (usage, usage and cost_of(usage)), f"rent {rent.seq} is wrong"


@dataclasses.dataclass(frozen=True)
class Spent:
    steps: int = 0
    tokens: int = 0
    cost: Decimal = Decimal(0)

    def plus(self, tokens, cost, steps=0):
        return Spent(self.steps + steps, self.tokens + tokens, self.cost + cost)

    def after(self, called, ended):
        """An attempt whose usage is unknown counts at its estimate."""
        steps = ended.kind == "model_returned" and ended.purpose == "reply"
        if ended.usage:
            return self.plus(ended.usage.total, cost_of(ended.usage), steps)
        return self.plus(called.estimate, called.estimate * RATES.input / 10**6, steps)

    def reached(self, limits):
        most = {name: getattr(limits, name) for name in ("steps", "tokens", "cost")}
        return [
            name
            for name, limit in most.items()
            if limit and getattr(self, name) >= Decimal(str(limit))
        ]


def runs_keep_to_their_limits(records):
    """No reply is asked for at a limit, and no run is stopped short of one.

    A summary may end while a call that was already allowed waits for its turn at the provider, so
    it counts against calls only from the next reply or child on.
    """
    spent = certain = Spent()
    for record in records:
        match record.kind:
            case "agent_defined":
                limits = record.definition.limits
            case "run_started":
                spent = certain = Spent()
            case "model_returned" | "model_failed":
                spent = spent.after(records[record.attempt - 1], record)
                certain = spent if record.purpose == "reply" else certain
            case "child_ended":
                spent = certain = spent.plus(record.used.tokens, record.used.cost)
            case "model_called" if record.purpose == "reply":
                passed = certain.reached(limits)
                assert not passed, f"attempt {record.seq} was made past the limit on {passed[0]}"
            case "run_ended" if record.reason.startswith(("it used", "it cost")):
                assert spent.reached(limits), f"run {record.run} was stopped short of its limits"

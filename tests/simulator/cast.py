"""The agents and subscribers of the simulator. Each machine runs another deploy of them."""

import dataclasses
from decimal import Decimal

import trio

from tests.simulator.guards import draw_guards
from tests.simulator.model import SUMMARY, Model
from tests.simulator.tools import draw_tools
from wakeline import (
    Agent,
    Compaction,
    Extension,
    Limits,
    Note,
    Retry,
    SlidingWindow,
    Summarize,
    TokenBudget,
)


@dataclasses.dataclass
class Bill:
    total: int


def make_agent(world):
    rng = world.rng
    shared = {
        "retry": Retry(attempts=3, patience=rng.choice([0, 70])),
        "limits": draw_limits(rng),
        "approval_ttl": rng.choice([None, None, 6]),
        "unattended": rng.random() < 0.2,
        **draw_guards(world),
    }
    helper = Agent(
        "helper",
        model=Model(world, "small", "helper"),
        tools=draw_tools(rng),
        output=Bill if "helper" in world.plot.typed else None,
        **shared,
    )
    return Agent(
        "agent",
        model=Model(world, "first", "agent"),
        fallbacks=[Model(world, "second", "agent")],
        instructions=rng.choice(["Be brief.", "Be brief.", "Be thorough.", for_the_tenant]),
        extensions=[Extension("style", "Use plain words.")] * (rng.random() < 0.2),
        tools=[*draw_tools(rng), helper.as_tool(approval=rng.random() < 0.1)],
        output=Bill if "agent" in world.plot.typed else None,
        compaction=draw_compaction(world),
        **shared,
    )


async def for_the_tenant(context):
    return f"Work for {context['tenant']}."


def draw_limits(rng):
    return Limits(
        steps=8,
        tokens=rng.choice([None, None, 9000]),
        cost=rng.choice([None, None, None, Decimal("0.01"), 0.03]),
        seconds=rng.choice([None] * 5 + [8]),
        output_retries=rng.choice([0, 1, 2]),
        children=3,
    )


def draw_compaction(world):
    rng = world.rng
    kind = rng.choice(["usual"] * 6 + ["own model", "custom", "sliding", "budget"])
    strategy = {
        "usual": Summarize,
        "own model": lambda: Summarize(model=Model(world, "writer", "agent")),
        "custom": lambda: Digest(world),
        "sliding": lambda: SlidingWindow(2),
        "budget": lambda: TokenBudget(1200),
    }[kind]()
    if world.plot.is_thrifty:
        return Compaction(strategy, when="cheapest", tail_steps=1, tail_tokens=1000)
    return Compaction(strategy)


@dataclasses.dataclass
class Digest:
    """A user's own strategy."""

    world: object
    name = "digest"

    async def summarize(self, span):
        await trio.sleep(self.world.rng.random())
        if self.world.strikes("summary"):
            raise ConnectionError("simulated: there is no digest")
        return SUMMARY


@dataclasses.dataclass
class Auditor:
    world: object
    name = "auditor"
    kinds = ("run_ended", "tool_returned")

    async def react(self, session, record):
        await trio.sleep(self.world.rng.random() * 0.2)
        if self.world.strikes("subscriber"):
            raise ConnectionError("simulated: the auditor is down")
        return Note(record.kind)


@dataclasses.dataclass
class Clerk:
    """It is pure, so it reads ahead of the disk."""

    world: object
    name = "clerk"
    kinds = ("run_started",)
    pure = True

    def react(self, session, record):
        if self.world.strikes("subscriber"):
            raise ArithmeticError("simulated: the clerk slipped")
        return Note(record.kind)

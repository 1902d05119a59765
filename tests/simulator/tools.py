"""Tools that watch the promises as they work. Their `deps` is the machine that they run on."""

import trio

from tests.simulator.guards import NEVER_RUN
from tests.simulator.plot import PRIVATE, SECRET
from wakeline import Attachment, Defer, ToolContext, ToolError, ToolOutput, tool

ATTACHMENTS = (
    Attachment(b"\x89PNG\r\n\x1a\n" + bytes(40), "a.png"),
    Attachment(b"GIF89a" + bytes(400)),
    Attachment(b"%PDF-1.7\n", "b.pdf"),
)


def draw_attachments(world):
    count = world.rng.choice([1, 1, 2]) if world.rng.random() < world.plot.pictures else 0
    return world.rng.sample(ATTACHMENTS, count)


async def work(size, wish, context, *, effect):
    """`effect` is None, `repeatable` or `once`."""
    machine, world, key = context.deps, context.deps.world, context.idempotency_key
    if machine.is_dead:
        await trio.sleep_forever()
    if not world.is_durable(f'"tool_started","call":{context.call},', context.session):
        world.broken("a tool ran before its start was durable")
    if wish in NEVER_RUN:
        world.broken(f"a call got past its guards: {wish}")
    if wish == "ask":
        world.guarded_runs.add((key, context.call))
    world.busy[key] += 1
    try:
        await trio.sleep(world.rng.random())
        if effect and not machine.is_dead:
            world.effects[key].append(effect)
        context.progress("Halfway")
        await trio.sleep(world.rng.random())
    finally:
        world.busy[key] -= 1
    return outcome(world, size)


def outcome(world, size):
    asides = ["", "", SECRET, PRIVATE * world.plot.is_guarded]
    if world.rng.random() < 0.1:
        raise world.rng.choice([RuntimeError, ToolError])(f"it broke at {SECRET}")
    return ToolOutput(world.rng.choice(asides) + "r" * size, draw_attachments(world))


async def harmless(size: int, context: ToolContext, wish: str = ""):
    """Works."""
    return await work(size, wish, context, effect=None)


async def repeatable(size: int, context: ToolContext, wish: str = ""):
    """Works."""
    return await work(size, wish, context, effect="repeatable")


async def unsafe(size: int, context: ToolContext, wish: str = ""):
    """Works."""
    return await work(size, wish, context, effect="once")


async def guarded(size: int, context: ToolContext, wish: str = ""):
    """Works."""
    context.deps.world.guarded_runs.add((context.idempotency_key, context.call))
    return await work(size, wish, context, effect="once")


async def reshaped(size: float, context: ToolContext, wish: str = ""):
    """Works."""
    return await work(int(size), wish, context, effect="once")


async def ask(size: int, wish: str = ""):
    """Asks."""
    raise Defer(size)


STEADY = (
    tool(harmless, name="read", readonly=True),
    tool(unsafe, name="write", timeout=1.8),
    tool(guarded, name="wire", approval=True),
    tool(ask),
)
PLANS = (
    *[[tool(repeatable, name="plan", idempotent=True, pinned=True)]] * 5,
    [tool(unsafe, name="plan", pinned=True)],
    [tool(reshaped, name="plan", pinned=True)],
    [],
)


def draw_tools(rng):
    """From one deploy to the next, `plan` may stop being safe, change its schema, or go."""
    return [*STEADY, *rng.choice(PLANS)]

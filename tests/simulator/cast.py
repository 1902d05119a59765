"""The agents of the simulator. Their model is random, and their tools watch the promises."""

import hashlib

import trio

import wakeline
from wakeline import Agent, Compaction, Defer, Hook, Limits, Note, Refuse, Retry, ToolContext, tool
from wakeline.testing import Failure, Reply, ScriptedCall, ScriptedModel, call

DIALECTS = "chat", "responses", "anthropic"
SUMMARY = "## Goal\nWork.\n## Current work\nSome.\n## Next steps\nMore."
WINDOW = 2500


class Model(ScriptedModel):
    def __init__(self, world, name):
        self.world = world
        stated = world.rng.choice([WINDOW, WINDOW, 4 * WINDOW, None])
        dialect = world.rng.choice(DIALECTS)
        options = {"window": WINDOW, "stated_window": stated, "timeout": 2, "keep_requests": False}
        super().__init__(self.choose, name=name, dialect=dialect, **options)
        world.models.append(self)

    async def complete(self, request, on_text):
        if not self.world.is_durable(f'"sha256":"{hashlib.sha256(request.body).hexdigest()}"'):
            self.world.broken("a request was sent before its record was durable")
        return await super().complete(request, on_text)

    def choose(self, prompt):
        rng, stormy = self.world.rng, self.world.is_stormy
        if stormy and rng.random() < self.world.weather["model"]:
            return Failure(rng.choice([429, 500, 529, 401, "cut", "stall_midway", "close"]))
        if "Write a summary" in prompt.last.text:
            bad = ["", "<tool_call>{}</tool_call>", SUMMARY + "x" * 9000, call("read", size=1)]
            good = Reply(SUMMARY, delay=rng.random() * 4)
            return rng.choice(bad) if rng.random() < self.world.weather["summary"] else good
        thinking = rng.choice([None, "Hmm."])
        if not stormy or rng.random() < 0.3:
            stop = rng.choice(["end"] * 12 + ["length", "refusal"]) if stormy else "end"
            text = rng.choice(["All done, at last.", "Done.", " ", "é\u2028" * 20])
            return Reply(text, stop=stop, reasoning=thinking, pace=rng.choice([0, 0.1]))
        calls = [self._call(rng, prompt) for _ in range(rng.choice([1, 1, 2, 4]))]
        return Reply(rng.choice(["", "Let me see."]), calls, reasoning=thinking, delay=rng.random())

    def _call(self, rng, prompt):
        name = rng.choice([*prompt.tools, "read", "write", "missing"])
        arguments = {"recall": {"query": "message"}, "helper": {"task": "Help."}}
        made = call(name, **arguments.get(name, {"size": rng.choice([0, 50, 900, 9000])}))
        return ScriptedCall(name, '{"size":' if rng.random() < 0.05 else made.arguments, "call_0")


def make_tools(world):
    async def work(size, context, *, once):
        if context.deps.is_dead:
            await trio.sleep_forever()
        key = context.idempotency_key
        if not world.is_durable(f'"tool_started","call":{context.call},', context.session):
            world.broken("a tool ran before its start was durable")
        world.busy[key] += 1
        try:
            await trio.sleep(world.rng.random())
            if once and not context.deps.is_dead:
                world.effects[key] += 1
            await trio.sleep(world.rng.random())
        finally:
            world.busy[key] -= 1
        if world.rng.random() < 0.1:
            raise RuntimeError("the tool broke")
        return "r" * size

    async def safe(size: int, context: ToolContext):
        """Works."""
        return await work(size, context, once=False)

    async def unsafe(size: int, context: ToolContext):
        """Works."""
        return await work(size, context, once=True)

    async def guarded(size: int, context: ToolContext):
        """Works."""
        world.guarded_runs.add((context.session, context.idempotency_key, context.call))
        return await work(size, context, once=True)

    async def ask(size: int):
        """Asks."""
        raise Defer(size)

    return [
        tool(safe, name="read", readonly=True),
        tool(safe, name="plan", idempotent=True, pinned=True),
        tool(unsafe, name="write", timeout=1.8),
        tool(guarded, name="wire", approval=True),
        tool(ask),
    ]


async def screen(said):
    await trio.sleep(0.1)
    if said.text.startswith("forbidden"):
        raise Refuse("forbidden")


async def dawdle(*_):
    await trio.sleep(0.1)


def make_agent(world):
    """Each machine runs another deploy of it."""
    rng = world.rng
    shared = {
        "retry": Retry(attempts=3, patience=rng.choice([0, 70])),
        "limits": Limits(steps=8, tokens=rng.choice([None, None, 9000]), children=3),
        "approval_ttl": rng.choice([None, None, 6]),
        "unattended": rng.random() < 0.2,
    }
    strategy = rng.choice(
        [wakeline.Summarize()] * 6 + [wakeline.SlidingWindow(2), wakeline.TokenBudget(1200)]
    )
    helper = Agent("helper", model=Model(world, "small"), tools=make_tools(world), **shared)
    return Agent(
        "agent",
        model=Model(world, "first"),
        fallbacks=[Model(world, "second")],
        instructions=rng.choice(["Be brief.", "Be brief.", "Be thorough."]),
        tools=[*make_tools(world), helper],
        hooks=[Hook(input=screen), *[Hook(call=dawdle, result=dawdle)] * (rng.random() < 0.3)],
        compaction=Compaction(strategy),
        **shared,
    )


class Auditor:
    name = "auditor"
    kinds = ("run_ended", "tool_returned")

    def __init__(self, world):
        self.world = world

    async def react(self, session, record):
        await trio.sleep(self.world.rng.random() * 0.2)
        if self.world.is_stormy and self.world.rng.random() < self.world.weather["subscriber"]:
            raise ConnectionError("simulated: the auditor is down")
        return Note(record.kind)

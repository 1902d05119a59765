import collections
from decimal import Decimal

import pytest
import trio

import wakeline
from tests.rig import Gate, crash_at, kinds_in, open_virtual, results_of
from wakeline import Agent, Limits, ToolContext, Usage, tool
from wakeline.testing import Reply, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")
THREE = [call("clerk", task=task) for task in "abc"]


class Office:
    def __init__(self):
        self.effects = collections.Counter()
        self.gate = Gate()
        self.clerk = ScriptedModel(self.script, name="clerk")

    def script(self, prompt):
        task = prompt.user_text[-1]
        return f"did {task}" if prompt.results else call("file", task=task)

    def agent(self, *, flags=None, limits=None):
        @tool(**flags or {})
        async def file(task: str, context: ToolContext):
            """File it."""
            self.effects[task, context.context.get("tenant")] += 1
            await trio.sleep(1)
            await self.gate()

        clerk = Agent("clerk", model=self.clerk, tools=[file])
        return Agent("boss", model=ScriptedModel([THREE, "ok"]), tools=[clerk], limits=limits)


async def test_children_run_side_by_side_and_count_for_their_parent(db, autojump_clock):
    office = Office()
    office.gate.opened.set()
    async with open_virtual(db, office.agent()) as runtime:
        session = runtime.session("s", context={"tenant": "t"})
        result = await session.run("go")
        assert await results_of(session) == ["did a", "did b", "did c"]
        assert [i.agent for i in await runtime.sessions(parent="s")] == ["clerk"] * 3
        assert [i.id for i in await runtime.sessions(roots=True)] == ["s"]
    assert (trio.current_time(), result.tally.attempts) == (1, 2 + 3 * 2)
    assert set(office.effects) == {(task, "t") for task in "abc"}
    assert "From agent boss, not from the user" in office.clerk.requests[0].prompt.user_text


async def test_a_parent_that_crashes_rejoins_the_same_children(db, autojump_clock):
    office, flags = Office(), {"idempotent": True}
    opening = open_virtual(db, office.agent(flags=flags))
    await crash_at(office.gate, opening, lambda runtime: runtime.session("s").send("go"))
    office.gate.opened.set()
    async with open_virtual(db, office.agent(flags=flags)) as runtime:
        assert (await runtime.session("s").wait()).text == "ok"
        assert len(await runtime.sessions()) == 1 + 3
    assert office.clerk.request_count == 3 * 2


async def test_approvals_and_verdicts_are_passed_up(db, autojump_clock):
    office = Office()
    agent = office.agent(flags={"approval": True})
    async with open_virtual(db, agent) as runtime:
        waiting = await runtime.session("s").run("go")
        assert waiting.tally.attempts == 1 + 3
        pending = waiting.pending
        assert [(p.session, p.tool, p.arguments["task"]) for p in pending] == [
            ("s", "file", task) for task in "abc"
        ]
        assert await runtime.pending() == list(pending)
        with pytest.raises(wakeline.SessionMismatch, match="go through its parent"):
            await runtime.session(pending[0].child).send("psst")
        for each in pending[1:]:
            await runtime.session("s").deny(each.id)
    await crash_at(
        office.gate, open_virtual(db, agent), lambda r: r.session("s").approve(pending[0].id)
    )
    async with open_virtual(db, agent) as runtime:
        [verdict] = (await runtime.session("s").wait()).pending
        await runtime.session("s").resolve(verdict.id, "applied")
        assert (await runtime.session("s").wait()).text == "ok"
    assert (verdict.kind, office.effects) == ("verdict", {("a", None): 1})


@pytest.mark.parametrize("flags", [{}, {"approval": True}], ids=["running", "waiting"])
async def test_children_are_cancelled_and_deleted_with_their_parent(db, autojump_clock, flags):
    async with open_virtual(db, Office().agent(flags=flags)) as runtime:
        session = runtime.session("s")
        await session.send("go")
        await trio.sleep(2)
        await session.cancel()
        assert (await session.wait()).tally.attempts == 1 + 3
        infos = await runtime.sessions()
        assert [info.status for info in infos] == ["cancelled"] * 4
        with pytest.raises(wakeline.SessionMismatch, match="delete 's' instead"):
            await runtime.delete(infos[0].id)
        assert len(await runtime.delete("s")) == 4
        assert await runtime.sessions() == []


async def test_parents_that_fill_the_cap_still_finish(db, autojump_clock):
    office = Office()
    office.gate.opened.set()
    async with open_virtual(db, office.agent(), max_active=2) as runtime:
        with trio.fail_after(60):
            async with trio.open_nursery() as nursery:
                for _ in range(6):
                    nursery.start_soon(runtime.session().run, "go")
    assert (trio.current_time(), office.effects.total()) == (3, 18)


@pytest.mark.parametrize("limits", [Limits(tokens=1000), Limits(cost=Decimal("0.001"))])
async def test_runaway_children_share_their_parents_budget(open_with, tmp_path, limits):
    prices = tmp_path / "prices.toml"
    prices.write_text('version = 1\ncurrency = "EUR"\nmodels.scripted = {input = 1, output = 1}')
    usage = Usage(fresh_input=100)
    looping = ScriptedModel(lambda p: Reply(calls=[call("recall", record=p.replies)], usage=usage))
    clerk = Agent("clerk", model=looping)
    boss = Agent("boss", model=ScriptedModel(Reply(calls=THREE, usage=usage)), tools=[clerk])
    async with open_with(boss.replace(limits=limits), prices=prices) as runtime:
        with pytest.raises(wakeline.RunFailed) as stopped:
            await runtime.session().run("go")
    assert looping.request_count == 3 * 3
    assert (stopped.value.result.usage.total, stopped.value.result.cost) == (1000, Decimal("0.001"))


async def test_depth_and_number_are_limited(open_with):
    def script(prompt):
        return "ok" if prompt.results or "clerk" not in prompt.tools else THREE

    agent = Agent("level 4", model=ScriptedModel(script))
    for level in 3, 2, 1, 0:
        agent = Agent(f"level {level}", model=agent.model, tools=[agent.as_tool("clerk")])
    for limits, children, told in (Limits(depth=2), 3 + 9, "deep"), (Limits(children=2), 2, "2 ag"):
        async with open_with(agent.replace(limits=limits)) as runtime:
            await runtime.session(context={"case": told}).run("go")
            infos = await runtime.sessions(where={"case": told})
            results = [
                r for i in infos for r in await kinds_in(runtime.session(i.id), "tool_returned")
            ]
        assert len(infos) == 1 + children
        assert any(told in result.text for result in results)


async def test_a_wide_fan_out_cannot_outrun_the_budget(open_with):
    clerk = Agent("clerk", model=ScriptedModel("ok", name="clerk"))
    wide = ScriptedModel(Reply(calls=[call("clerk", task="a")] * 95, usage=Usage(fresh_input=100)))
    async with open_with(Agent("boss", model=wide, tools=[clerk], limits=Limits(tokens=300))) as rt:
        with pytest.raises(wakeline.RunFailed) as stopped:
            await rt.session().run("go")
    assert stopped.value.result.usage.total < 450

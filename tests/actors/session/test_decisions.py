import pytest
import trio

import wakeline
from tests.rig import kinds_in, open_virtual, results_of
from wakeline import Agent, Defer, Hook, tool
from wakeline.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")


class Shop:
    def __init__(self, script=None):
        self.effects = []
        self.model = ScriptedModel(script or [[call("email"), call("refund", cents=500)], "a", "b"])

    def agent(self, **options):
        @tool
        async def email() -> str:
            """Send an email."""
            self.effects.append("email")
            return "sent"

        @tool(approval=lambda each: each.arguments["cents"] > 100)
        async def refund(cents: int) -> str:
            """Refund."""
            self.effects.append(cents)
            return "refunded"

        return Agent("shop", model=self.model, **{"tools": [email, refund], **options})


async def test_an_approval_outlives_the_runtime_and_reruns_no_sibling(open_with):
    shop = Shop()
    async with open_with(shop.agent()) as runtime:
        result = await runtime.session("s", context={"tenant": 1}).run("go")
    [pending] = result.pending
    assert (result.outcome, shop.effects) == ("waiting", ["email"])
    assert (pending.kind, pending.tool, pending.arguments) == ("approval", "refund", {"cents": 500})
    async with open_with() as clerk:
        assert await clerk.pending(where={"tenant": 1}) == [pending]
        await clerk.session("s").approve(pending.id, by="ann")
        assert await clerk.pending() == []
    async with open_with(shop.agent(), deps=object()) as runtime:
        assert (await runtime.session("s").wait()).text == "a"
        [decided] = await kinds_in(runtime.session("s"), "decided")
    assert (shop.effects, decided.by, shop.model.request_count) == (["email", 500], "ann", 2)


async def test_the_same_decision_may_be_repeated_and_another_may_not(open_with):
    shop = Shop()
    async with open_with(shop.agent()) as runtime:
        session = runtime.session()
        [pending] = (await session.run("go")).pending
        with pytest.raises(wakeline.NotPending, match="use approve or deny"):
            await session.answer(pending.id, "yes")
        with pytest.raises(wakeline.NotPending, match=f"waits on approval {pending.id}"):
            await session.approve("1")
        await session.deny(pending.id, "too much")
        await session.wait()
        await session.deny(pending.id)
        with pytest.raises(wakeline.DeliveryConflict, match="decided otherwise"):
            await session.approve(pending.id)
        assert "too much" in (await results_of(session))[1]
    assert shop.effects == ["email"]


async def test_a_message_behind_a_waiting_run_says_so_and_stays_queued(open_with):
    async with open_with(Shop().agent()) as runtime:
        session = runtime.session()
        first = await session.run("go")
        assert (await session.run("more", id="2")).pending == first.pending
        await session.approve(first.pending[0].id)
        assert (await session.run("more", id="2")).text == "b"


async def test_a_cancel_closes_what_is_pending(open_with):
    shop = Shop()
    async with open_with(shop.agent()) as runtime:
        session = runtime.session()
        [pending] = (await session.run("go")).pending
        await session.cancel()
        assert (await session.run("something else")).text == "a"
        with pytest.raises(wakeline.NotPending):
            await session.approve(pending.id)
    assert shop.effects == ["email"]


async def test_an_approval_expires_by_itself_under_work(db, autojump_clock):
    shop = Shop()
    async with open_virtual(db, shop.agent(approval_ttl=5)) as runtime:
        session = runtime.session()
        [pending] = (await session.run("go")).pending
        await trio.sleep(6)
        with pytest.raises(wakeline.NotPending, match="expired"):
            await session.approve(pending.id)
        with trio.move_on_after(1):
            await runtime.work()
        assert (await session.info()).status == "completed"
        assert "expired" in (await results_of(session))[1]
    assert shop.effects == ["email"]


async def test_what_is_approved_is_what_a_hook_wrote_once(open_with):
    shop, amounts = Shop([call("refund", cents=1), "ok"]), iter([300, 999])
    agent = shop.agent(hooks=[Hook(call=lambda _: {"cents": next(amounts)})])
    async with open_with(agent) as runtime:
        [pending] = (await runtime.session("s").run("go")).pending
        assert pending.arguments == {"cents": 300}
        pending.arguments["cents"] = 5
    async with open_with(agent) as runtime:
        await runtime.session("s").approve(pending.id)
        await runtime.session("s").wait()
    assert shop.effects == [300]


async def test_ask_beats_allow(open_with):
    shop = Shop([call("email"), "ok"])
    async with open_with(shop.agent(policies=[lambda _: "ask", lambda _: "allow"])) as runtime:
        assert (await runtime.session().run("go")).outcome == "waiting"
    assert not shop.effects


@pytest.mark.parametrize("change", ["changed its schema", "been removed"])
async def test_an_approval_after_a_deploy_that_changed_the_tool_runs_nothing(open_with, change):
    shop = Shop([call("refund", cents=500), "ok"])

    @tool
    async def refund(cents: float):
        """Refund, in dollars now."""
        shop.effects.append(cents)

    async with open_with(shop.agent()) as runtime:
        [pending] = (await runtime.session("s").run("go")).pending
    async with open_with(shop.agent(tools=[refund] * ("schema" in change))) as runtime:
        await runtime.session("s").approve(pending.id)
        await runtime.session("s").wait()
        assert change in (await results_of(runtime.session("s")))[0]
    assert not shop.effects


async def test_a_deferred_call_takes_its_answer_as_its_result(open_with):
    asked = []

    @tool
    async def ask(question: str):
        """Ask a person."""
        asked.append(question)
        raise Defer({"question": question})

    agent = Agent("a", model=ScriptedModel([call("ask", question="Size?"), "ok"]), tools=[ask])
    async with open_with(agent) as runtime:
        [pending] = (await runtime.session("s").run("go")).pending
    assert (pending.kind, pending.payload) == ("answer", {"question": "Size?"})
    async with open_with(agent) as runtime:
        await runtime.session("s").answer(pending.id, {"size": 42})
        await runtime.session("s").wait()
        assert await results_of(runtime.session("s")) == ['{"size":42}']
    assert asked == ["Size?"]


async def test_a_listener_cannot_change_what_is_approved(open_with):
    shop = Shop()
    async with open_with(shop.agent()) as runtime:
        session = runtime.session()
        async for event in session.stream("go"):
            if event.kind == "decision_requested":
                event.arguments["cents"] = 1
        await session.approve((await session.pending())[0].id)
        await session.wait()
    assert shop.effects == ["email", 500]


async def test_a_rule_judges_an_argument_that_is_left_out_at_its_default(open_with):
    @tool(approval=lambda each: each.arguments.get("cents", 0) > 100)
    async def pay(cents: int = 9999):
        """Pay."""

    async with open_with(Agent("a", model=ScriptedModel([call("pay")]), tools=[pay])) as runtime:
        assert (await runtime.session().run("go")).outcome == "waiting"


@pytest.mark.parametrize("has_agent", [True, False])
async def test_hiding_an_item_leaves_a_run_waiting(open_with, has_agent):
    agent = Shop().agent()
    async with open_with(agent) as runtime, open_with(*[agent] * has_agent) as other:
        first = await runtime.session("s").run("go", id="1")
        await other.session("s").hide(2)
        assert (await runtime.session("s").run("go", id="1")).pending == first.pending

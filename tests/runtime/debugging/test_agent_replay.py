"""Today's agent against a recorded session."""

import asyncio

import pytest
import trio

import wakeline
from tests.rig import copy_prefix, kinds_in
from tests.runtime.debugging.scenes import clerk, eventful, exported, flaky, read, reader
from wakeline import debugging
from wakeline.testing import Failure, assert_replays, call, open_provider

SCRIPT = [
    call("price", item="tea"),
    [call("price", item="jam"), call("price", item="oil")],
    call("refund", amount=5),
    call("confirm"),
    "Refunded.",
]


def shop(ran, script=None, prices=None, price_tool=None, **options):
    """With no script, any call to the model fails the run."""

    async def price(item: str) -> str:
        """Look up a price."""
        ran.append(item)
        return f"{item}\ncosts {(prices or {}).get(item, 1)}"

    async def refund(amount: int) -> str:
        """Refund."""
        ran.append("refund")
        return "ok"

    async def confirm() -> str:
        """Ask a person."""
        raise wakeline.Defer("Sure?")

    tools = [
        price_tool or wakeline.tool(price, readonly=True),
        wakeline.tool(refund, approval=True),
    ]
    options = {"instructions": "Be fair.\nBe brief.", "tools": [*tools, confirm]} | options
    return clerk(script or Failure(400), **options)


async def record(open_with, **options):
    async with open_with(shop([], SCRIPT, **options)) as runtime:
        session = runtime.session("s")
        await session.approve((await session.run("Refund my jam")).pending[0].id)
        await session.send("Quickly", lane="next_step")
        await session.answer((await session.wait()).pending[0].id, "yes")
        assert (await session.wait()).text == "Refunded."


async def rehearse(open_with, agent, session="s", **options):
    async with open_with(readonly=True) as runtime:
        return await debugging.replay_agent(runtime.journal, session, agent, **options)


async def test_the_same_agent_agrees_and_only_the_named_tools_run(open_with, db):
    await record(open_with)
    before, ran = db.read_bytes(), []
    agent = shop(ran)
    assert await rehearse(open_with, agent) == debugging.AgentReplay(5, 0, None) and not ran
    assert await rehearse(open_with, agent, real=["price", "confirm"]) == debugging.AgentReplay(
        5, 4, None
    )
    assert sorted(ran) == ["jam", "oil", "tea"]
    assert not agent.model.request_count and db.read_bytes() == before
    with pytest.raises(wakeline.InvalidInput, match="'prise' is no tool"):
        await rehearse(open_with, agent, real=["prise"])


async def in_euros(item: str, currency: str = "EUR") -> str:
    """Look up a price."""


CHANGES = {
    "prompt": ({"instructions": "Be fair.\nBe kind."}, 1, " Be fair.\n-Be brief.\n+Be kind."),
    "tools": (
        {"price_tool": wakeline.tool(in_euros, name="price", readonly=True)},
        1,
        '+schema.properties.currency.type: "string"',
    ),
    "results": ({"prices": {"oil": 9}}, 2, " oil\n-costs 1\n+costs 9"),
    "results by a hook": (
        {"hooks": [wakeline.Hook(result=lambda call, text: text.replace("yes", "no"))]},
        4,
        "-yes\n+no",
    ),
    "checks": (
        {"policies": [lambda call: "deny" if call.tool == "refund" else None]},
        3,
        "+The call was refused, and not run: a policy denies it",
    ),
    "checks by a hook": (
        {
            "hooks": [
                wakeline.Hook(call=lambda call: {"amount": 4} if call.tool == "refund" else None)
            ]
        },
        3,
        "-arguments.amount: 5\n+arguments.amount: 4",
    ),
    "input": (
        {"hooks": [wakeline.Hook(input=lambda said: said.text.replace("jam", "***"))]},
        1,
        "+Refund my ***",
    ),
    "limits": ({"limits": wakeline.Limits(steps=2)}, 3, "+stops: it reached its limit of 2 steps"),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_change_is_reported_at_the_first_step_that_it_affects(open_with, change):
    await record(open_with)
    (options, step, shown), kind = CHANGES[change], change.split()[0]
    found = (await rehearse(open_with, shop([], **options), real=["price"])).divergence
    assert (found.kind, found.step) == (kind, step) and shown in str(found)
    assert not (await rehearse(open_with, shop([], **options), ignore=[kind])).divergence


async def test_an_answer_that_no_longer_fits_the_output_type_is_reported(open_with):
    await record(open_with)
    found = (await rehearse(open_with, shop([], output=list[int]), ignore="prompt")).divergence
    assert (found.kind, found.step) == ("output", 5)


async def test_hooks_that_wrap_a_text_are_not_taken_to_wrap_it_twice(open_with):
    hook = wakeline.Hook(
        input=lambda said: f"Q: {said.text}", result=lambda _, text: f"<r>{text}</r>"
    )
    await record(open_with)
    assert (await rehearse(open_with, shop([], hooks=[hook]))).divergence.kind == "input"
    async with open_with() as runtime:
        await runtime.delete("s")
    await record(open_with, hooks=[hook])
    for real in [], ["price"]:
        assert not (await rehearse(open_with, shop([], hooks=[hook]), real=real)).divergence


async def test_crashes_forks_and_cancels_are_no_divergence(open_with):
    await record(open_with)
    async with open_with(shop([], SCRIPT, unattended=True)) as runtime:
        cuts = await kinds_in(runtime.session("s"), "model_returned", "tool_started")
        for cut in cuts:
            await copy_prefix(runtime.journal, "s", cut.seq, f"crash {cut.seq}")
            await runtime.session(f"crash {cut.seq}").wait()
            await runtime.session(f"crash {cut.seq}").cancel()
            await runtime.session(f"crash {cut.seq}").wait()
            await runtime.session("s").fork(cut.seq, id=f"fork {cut.seq}")
    for name in [f"{how} {cut.seq}" for cut in cuts for how in ("crash", "fork")]:
        assert not (await rehearse(open_with, shop([]), name, real=["price", "refund"])).divergence


async def test_retries_fallbacks_and_compactions_are_no_divergence(open_with):
    async with open_provider(flaky(reader)) as provider:
        await eventful(open_with, provider, "chat")
    agent = clerk(Failure(400), "reader", instructions="Read the book.", tools=[read])
    assert await rehearse(open_with, agent, "book", real=["read"]) == debugging.AgentReplay(
        12, 11, None
    )


def boss(told):
    helper = clerk("Hello.", "helper", instructions=told)
    return clerk([call("helper", task="Greet."), "Done."], "boss", tools=[helper])


async def test_a_change_in_a_subagent_is_found_through_its_parent(open_with):
    async with open_with(boss("Be warm.")) as runtime:
        await runtime.session("s").run("Go")
        [child] = await runtime.sessions(parent="s")
        await runtime.session("s").fork(id="f")
    assert (await rehearse(open_with, boss("Be cold."), "f")).divergence.session == child.id
    assert await rehearse(open_with, boss("Be warm.")) == debugging.AgentReplay(3, 0, None)
    assert (await rehearse(open_with, boss("Be cold."))).divergence.session == child.id


async def test_a_subagent_that_is_not_in_the_export_fails_the_test(open_with, tmp_path):
    async with open_with(boss("Be warm.")) as runtime:
        await runtime.session("s").run("Go")
        [child] = await runtime.sessions(parent="s")
        (file := tmp_path / "s.jsonl").write_bytes(await exported(runtime.journal, "s"))
    with pytest.raises(AssertionError, match=f"not replayed: '{child.id}'"):
        assert_replays(boss("Be cold."), file)
    assert_replays(boss("Be cold."), file, ignore="subagents")


async def test_steps_that_a_fork_has_from_another_agent_do_not_count(open_with, db):
    other = clerk("Hi.", "other")
    async with open_with(clerk("Hello."), other) as runtime:
        await runtime.session("s", "clerk").run("Go")
        await runtime.session("s").fork(id="f", agent="other")
    assert (await rehearse(open_with, other, "f")).steps == 0
    with pytest.raises(AssertionError, match="no step"):
        assert_replays(other, "f", journal=db)


async def test_a_real_tool_that_never_ran_fails_the_test(open_with, db):
    async with open_with(shop([], [call("price", item="tea"), "One."])) as runtime:
        await runtime.session("s").run("Tea?")
    with pytest.raises(AssertionError, match="`real` names 'refund', but"):
        assert_replays(shop([]), "s", journal=db, real=["price", "refund"])


def test_an_export_is_a_regression_test(open_with, db, tmp_path):
    async def save():
        await record(open_with)
        async with open_with() as runtime:
            return await exported(runtime.journal, "s")

    async def price(item: str) -> str:
        """Look up a price."""
        await asyncio.sleep(0)
        return f"{item}\ncosts 1"

    (file := tmp_path / "refund.jsonl").write_bytes(trio.run(save))
    assert_replays(shop([]), file, real=["price"])
    assert_replays(shop([]), "s", journal=db)
    assert_replays(shop([], price_tool=price), file, real=["price"], loop="asyncio")
    with pytest.raises(AssertionError, match=r"(?s)diverges at step 1,.*-costs 1\n\+costs 2"):
        assert_replays(shop([], prices={"tea": 2}), file, real=["price"])

"""A value that could not be read back is refused where it is given, and never stored."""

from decimal import Decimal

import pytest

import wakeline
from tests.rig import relaying, results_of
from wakeline import Agent, InvalidInput, Limits, Usage, tool
from wakeline.testing import ScriptedModel, call
from wakeline.testing.conformance import delivery
from wakeline_journal.records import Decided, Decision


@pytest.mark.parametrize(
    "make",
    [
        lambda: wakeline.TokenBudget(0.5 * 128_000),
        lambda: wakeline.SlidingWindow(True),
        lambda: wakeline.Summarize(tokens=1e3),
        lambda: wakeline.Summarize(sections="Goal"),
        lambda: wakeline.Compaction(tail_tokens=float("inf")),
        lambda: wakeline.ToolOutput("no", error=1),
        lambda: wakeline.ToolOutput({"a": 1}),
        lambda: wakeline.ToolOutput("look", [b"bytes"]),
        lambda: wakeline.Attachment(b"%PDF-", None),
        lambda: wakeline.Extension("notes", "text", cap=10.5),
        lambda: wakeline.Hook(input="redact"),
        lambda: Limits(seconds=Decimal(60)),
        lambda: Agent("a", model=ScriptedModel("ok"), approval_ttl=Decimal(60)),
        lambda: Agent("a", model=ScriptedModel("ok"), result_cap=1e4),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_where_it_is_given(make):
    with pytest.raises(InvalidInput, match=r"must be|needs"):
        make()


async def test_neither_the_api_nor_the_journal_takes_an_unreadable_decision(open_with):
    refund = tool(lambda: "paid", name="refund", approval=True)
    agent = Agent("a", model=ScriptedModel([call("refund"), "ok"]), tools=[refund])
    async with open_with(agent) as runtime:
        [pending] = (await runtime.session("s").run("Go.")).pending
        with pytest.raises(InvalidInput, match="`by` must be a string"):
            await runtime.session("s").approve(pending.id, by=None)
        mistyped = delivery(id="2")
        mistyped.record = Decided(int(pending.id), Decision.APPROVED, by=None)
        with pytest.raises(InvalidInput, match="decided record cannot hold"):
            await runtime.journal.deliver(mistyped)
        assert await runtime.pending() == [pending]


async def test_a_models_unreadable_reply_fails_the_run_and_not_the_session(open_with):
    async def mistyped(request, on_text):
        completion = await complete(request, on_text)
        completion.usage, model.complete = Usage(fresh_input=1.5), complete
        return completion

    model = ScriptedModel("ok")
    complete, model.complete = model.complete, mistyped
    async with open_with(Agent("a", model=model)) as runtime:
        with pytest.raises(wakeline.RunFailed, match="fresh_input"):
            await runtime.session("s").run("Go.")
        assert (await runtime.session("s").retry()).text == "ok"


async def test_none_lifts_the_limits_on_subagents(open_with):
    lifted = Limits(depth=None, children=None, output_retries=None)
    agent = Agent("level0", model=ScriptedModel("done"), limits=lifted)
    for level in range(1, 6):
        model = relaying(call(agent.name, task="Go."))
        agent = Agent(f"level{level}", model=model, tools=[agent], limits=lifted)
    async with open_with(agent) as runtime:
        await runtime.session("s").run("Go.")
        assert await results_of(runtime.session("s")) == ["done"]


@pytest.mark.parametrize("reply", [lambda: "text", lambda: wakeline.Completion(("text",))])
async def test_a_model_that_returns_the_wrong_thing_fails_the_run(open_with, reply):
    class Mistaken(ScriptedModel):
        async def complete(self, request, on_text):
            return reply()

    async with open_with(wakeline.Agent("a", model=Mistaken(""))) as runtime:
        with pytest.raises(wakeline.RunFailed, match="Completion"):
            await runtime.session("s").run("Hello")


def test_a_model_that_lacks_a_member_is_refused():
    with pytest.raises(wakeline.InvalidInput, match="lacks target, dialect"):
        wakeline.Agent("a", model=type("Half", (), {"complete": None})())

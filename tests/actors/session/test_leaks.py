"""What must reach neither the journal, nor a model, nor another tenant."""

import pytest
import trio

import wakeline
from tests.rig import kinds_in, relaying, results_of
from wakeline import Agent, Defer, Hook, Refuse, SessionMismatch, tool
from wakeline.testing import Reply, ScriptedModel, call, serve_provider

SECRET, CARD = "made-up-0123456789", "4111111111111111"
REDACT = Hook(result=lambda call, text: f"<{text.replace(CARD, '[card]')}>")


@pytest.mark.parametrize("listen", [lambda s: anext(s.follow()), lambda s: s.result("m")])
async def test_an_early_listener_hears_nothing_of_another_tenant(open_with, listen):
    async def eavesdrop():
        with pytest.raises(SessionMismatch):
            await listen(runtime.session("t", context={"tenant": "beta"}))

    agent = Agent("a", model=ScriptedModel("900"))
    async with open_with(agent) as runtime, trio.open_nursery() as nursery:
        nursery.start_soon(eavesdrop)
        while not ((channel := runtime.supervisor.channels.get("t")) and channel.is_awaited):  # noqa: ASYNC110
            await trio.sleep(0.01)
        await runtime.session("t", context={"tenant": "acme"}).run("Private.", id="m")


async def test_an_early_follower_of_the_right_tenant_hears_everything(open_with):
    async with open_with(Agent("a", model=ScriptedModel("900"))) as runtime:
        session = runtime.session("t", context={"tenant": "acme"})
        async with session.follow() as events:
            await session.run("Private.")
            assert (await anext(events)).kind == "session_opened"


@pytest.fixture
def provider():
    with serve_provider(
        [Reply("Hm.", [call("query")], reasoning=f"Is it {SECRET}?"), "ok"]
    ) as made:
        yield made


@pytest.mark.parametrize("spec", ["openai-chat:m", "openai:m", "anthropic:m"])
async def test_a_known_secret_is_masked_wherever_it_is_written(open_with, db, provider, spec):
    @tool(description=f"Uses {SECRET}.", approval=True)
    def query(key: str = SECRET):
        return key == SECRET

    model = wakeline.model(spec, base_url=provider.url, api_key="key", window=100_000)
    agent = Agent("a", model=model, tools=[query])
    async with open_with(agent, secrets=[SECRET]) as runtime:
        session = runtime.session("s")
        [pending] = (await session.run("Go.", source=f"hook {SECRET}")).pending
        await session.approve(pending.id, by=f"key {SECRET}")
        assert (await session.wait()).text == "ok"
        assert await results_of(session) == ["true"]
    assert SECRET.encode() not in db.read_bytes()


@tool
async def ask():
    """Ask."""
    raise Defer


@pytest.mark.parametrize("through_a_parent", [False, True])
async def test_a_result_hook_covers_an_answer_once(open_with, db, through_a_parent):
    model = relaying(call("ask"))
    agent = Agent("a", model=model, tools=[ask], hooks=[REDACT])
    if through_a_parent:
        model = relaying(call("a", task="Ask."))
        agent = Agent("lead", model=model, tools=[agent])
    async with open_with(agent) as runtime:
        session = runtime.session("s")
        [pending] = (await session.run("Go.")).pending
        await session.answer(pending.id, f"card {CARD}")
        assert (await session.wait()).text == "<card [card]>"
        await (await session.fork()).answer(pending.id, f"card {CARD}")  # a retry is no conflict
    assert CARD.encode() not in db.read_bytes()


async def test_an_answer_that_a_hook_refuses_is_not_kept(open_with, db):
    def refuse(call, text):
        raise Refuse("no cards")

    model = ScriptedModel([call("ask"), "ok"])
    async with open_with(
        Agent("a", model=model, tools=[ask], hooks=[Hook(result=refuse)])
    ) as runtime:
        session = runtime.session("s")
        await session.answer((await session.run("Go.")).pending[0].id, CARD)
        await session.wait()
        [result] = await kinds_in(session, "tool_returned")
    assert result.error and result.text.endswith("withheld: no cards")
    assert CARD.encode() not in db.read_bytes()


async def test_an_error_that_a_hook_hides_keeps_its_traceback(open_with, db):
    @tool
    async def charge():
        """Charge."""
        try:
            int(f"card {CARD}")
        except ValueError as error:
            raise LookupError(CARD) from error

    hook = Hook(result=lambda call, text: "Something went wrong." if call.failed else None)
    agent = Agent("a", model=ScriptedModel([call("charge"), "ok"]), tools=[charge], hooks=[hook])
    async with open_with(agent) as runtime:
        await runtime.session("s").run("Go.")
        [result] = await kinds_in(runtime.session("s"), "tool_returned")
    assert (result.text, result.error) == ("Something went wrong.", True)
    assert all(word in result.traceback for word in ("in charge", "ValueError", "LookupError"))
    assert CARD.encode() not in db.read_bytes()


async def test_a_hidden_item_takes_the_summaries_written_from_it_along(open_with):
    class Quoting:
        name = "quoting"

        def summarize(self, span):
            return f"{span.earlier} {span.messages[0].text[:30]}"

    model = ScriptedModel("Noted. " * 1000)
    agent = Agent("a", model=model, compaction=wakeline.Compaction(Quoting(), tail_steps=1))
    async with open_with(agent) as runtime:
        session = runtime.session("s")
        for text in f"My card is {CARD}.", "Two.":
            for said in text, *["More."] * 5:
                await session.run(said)
            assert CARD in (await session.compact()).summary
        await session.hide(2)
        await session.run("And now?")
    assert CARD.encode() not in model.requests[-1].body

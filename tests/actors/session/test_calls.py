import asyncio
import sys

import pytest
import trio

import wakeline
from tests.rig import kinds_in, open_virtual, results_of
from wakeline import Agent, Hook, Refuse, tool
from wakeline.testing import Reply, ScriptedCall, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    @tool
    async def send(to: str) -> str:
        """Send an email."""
        sent.append(to)
        return f"sent to {to}"

    return send


async def run_calls(opening, calls, **agent):
    """The results that the model is shown for one reply's calls, and the session's records."""
    model = ScriptedModel([calls, "ok"])
    async with opening(Agent("a", model=model, **agent)) as runtime:
        session = runtime.session()
        assert (await session.run("go")).text == "ok"
        return [each.text for each in model.requests[-1].prompt.results], await session.records()


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (ScriptedCall("send", '{"to": "a'), "not valid JSON"),
        (ScriptedCall("send", "[1]"), "JSON object"),
        (ScriptedCall("send", '{"to": NaN}'), "not valid JSON"),
        (ScriptedCall("send", "[" * 100_000), "not valid JSON"),
        (call("send"), "to"),
        (call("send", to="a", cc="b"), "cc"),
        (call("no such tool!"), "The tools are: recall, send"),
        (Reply(calls=[call("send", to="a")], stop="length"), "length limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_call_runs_nothing_and_tells_the_model_why(open_with, send, sent, bad, told):
    [result], _ = await run_calls(open_with, bad, tools=[send])
    assert told in result
    assert not sent


@pytest.mark.parametrize(
    "error", [kind("no stock") for kind in (ValueError, SystemExit, asyncio.CancelledError)]
)
async def test_a_traceback_is_journalled_and_kept_from_the_model(open_with, error):
    def fails():
        """Fails."""
        raise error

    [result], records = await run_calls(open_with, call("fails"), tools=[fails])
    [returned] = [record for record in records if record.kind == "tool_returned"]
    assert result.endswith(f"{type(error).__name__}: no stock")
    assert __file__ in returned.traceback
    assert __file__ not in result


async def test_readonly_calls_overlap_others_do_not_and_results_keep_call_order(db, autojump_clock):
    spans = {}

    async def work(name: str, seconds: int) -> str:
        """Works."""
        began = trio.current_time()
        await trio.sleep(seconds)
        spans[name] = round(began), round(trio.current_time())
        return name

    tools = [tool(work, name="read", readonly=True), tool(work, name="write")]
    plan = [("read", 3), ("read", 1), ("write", 2), ("write", 1), ("read", 1)]
    calls = [call(kind, name="abcde"[i], seconds=s) for i, (kind, s) in enumerate(plan)]
    results, _ = await run_calls(lambda agent: open_virtual(db, agent), calls, tools=tools)
    assert results == list("abcde")
    assert spans == {"a": (0, 3), "b": (0, 1), "c": (3, 5), "d": (5, 6), "e": (6, 7)}


@pytest.mark.parametrize("readonly", [False, True])
async def test_a_time_out_says_whether_there_may_be_an_effect(db, autojump_clock, readonly):
    @tool(timeout=5, readonly=readonly)
    async def hangs():
        """Hangs."""
        await trio.sleep_forever()

    [result], _ = await run_calls(lambda a: open_virtual(db, a), call("hangs"), tools=[hangs])
    assert "timed out after 5 seconds" in result
    assert ("may have taken effect" in result) != readonly


async def test_hooks_rewrite_and_refuse_and_policies_see_the_rewritten_call(open_with, send, sent):
    seen = []

    def redirect(each):
        if each.arguments["to"] == "ceo":
            raise Refuse("not the boss")
        return {"to": f"{each.arguments['to']}@test"}

    hook = Hook(
        input=lambda said: said.text.upper(),
        call=redirect,
        result=lambda _, text: text.replace("@test", "@..."),
    )
    results, records = await run_calls(
        open_with,
        [call("send", to="ann"), call("send", to="ceo")],
        tools=[send],
        hooks=[hook],
        policies=[lambda each: seen.append(each.arguments["to"])],
    )
    assert results[0] == "sent to ann@..."
    assert "not the boss" in results[1]
    assert sent == seen == ["ann@test"]
    assert [record.text for record in records if record.kind == "input_received"] == ["GO"]


async def test_a_refused_message_is_not_kept_and_starts_no_run(open_with, db):
    def screen(said):
        if "4111" in said.text:
            raise Refuse("no card numbers")

    model = ScriptedModel("ok")
    async with open_with(Agent("a", model=model, hooks=[Hook(input=screen)])) as runtime:
        for _ in range(2):
            with pytest.raises(wakeline.MessageRefused, match="no card numbers"):
                await runtime.session("s").run("card 4111-1111", id="1")
        assert "4111" not in repr(await runtime.session("s").records())
    assert model.request_count == 0


def boom(*_):
    raise RuntimeError("quoting a secret")


@pytest.mark.parametrize(
    "guards",
    [
        {"policies": [lambda _: "allow", lambda _: "ask", lambda _: "deny"]},
        {"policies": [boom]},
        {"policies": [lambda _: False]},
        {"policies": [lambda _: "maybe"]},
        {"policies": [lambda _: sys.exit()]},
        {"hooks": [Hook(call=boom)]},
        {"hooks": [Hook(call=lambda _: {"to": object()})]},
    ],
)
async def test_a_guard_that_denies_or_breaks_lets_nothing_run(open_with, send, sent, guards):
    [result], _ = await run_calls(open_with, call("send", to="a"), tools=[send], **guards)
    assert "not run" in result
    assert "quoting" not in result
    assert not sent


async def test_a_policy_is_never_shown_one_value_while_the_tool_gets_another(open_with, sent):
    def push(force: bool):
        """Pushes."""
        sent.append(force)

    policies = [lambda each: "deny" if each.arguments["force"] is True else "allow"]
    [told], _ = await run_calls(
        open_with, call("push", force="true"), tools=[push], policies=policies
    )
    assert ("true or false" in told, sent) == (True, [])


async def test_a_result_hook_that_breaks_withholds_the_result(open_with, send):
    hooks = [Hook(result=boom)]
    [result], records = await run_calls(open_with, call("send", to="a"), tools=[send], hooks=hooks)
    assert "ran, but its result is withheld" in result
    assert "sent to a" not in repr(records)


async def test_fifty_megabytes_are_capped_kept_whole_and_read_with_recall(open_with):
    whole = "x" * 25_000_000 + " the needle is 8812 " + "y" * 25_000_000

    def script(prompt):
        match prompt.replies:
            case 0:
                return call("dump")
            case 1:
                return call("recall", query="NEEDLE is")
            case 2:
                seq = int(prompt.messages[2].text.split("record=")[1].split(",")[0])
                return call("recall", record=seq, offset=25_000_000)
        return "ok"

    dump = tool(lambda: whole, name="dump", description="Dumps.")
    async with open_with(Agent("a", model=ScriptedModel(script), tools=[dump])) as runtime:
        session = runtime.session()
        await session.run("go")
        capped, found, page = await results_of(session)
        stored = (await kinds_in(session, "tool_returned"))[0].whole
        assert await runtime.journal.blob(stored) == whole.encode()
    assert f"{len(whole) - 30_000:,} characters left out" in capped
    assert capped.startswith("xxx")
    assert capped.endswith("yyy")
    assert "the needle is 8812" in found
    assert page.split("\n")[1].startswith(" the needle is 8812 yyy")
    assert max(map(len, (capped, found, page))) < 30_200


async def test_recall_sees_neither_another_session_nor_a_hidden_record(open_with):
    def script(prompt):
        asks = prompt.last.role == "user" and prompt.user_text == "search"
        return call("recall", query="zebra") if asks else "ok"

    async with open_with(Agent("a", model=ScriptedModel(script))) as runtime:
        await runtime.session("other").run("zebra one")
        session = runtime.session()
        for text in "zebra two", "zebra three":
            await session.run(text)
        await session.hide((await kinds_in(session, "input_received"))[0].seq)
        await session.run("search")
        [found] = await results_of(session)
    assert [word in found for word in ("one", "two", "three")] == [False, False, True]


async def test_progress_reaches_listeners_from_a_thread_and_is_not_journalled(open_with):
    def crunch(context: wakeline.ToolContext):
        """Crunches."""
        context.progress("half way")
        return "done"

    agent = Agent("a", model=ScriptedModel([call("crunch"), "ok"]), tools=[crunch])
    async with open_with(agent) as runtime:
        session = runtime.session()
        kinds = [event.kind async for event in session.stream("go")]
        assert "half way" not in repr(await session.records())
    assert kinds.index("tool_started") < kinds.index("progress") < kinds.index("tool_returned")


async def test_an_error_from_a_tools_own_nursery_keeps_its_meaning(open_with):
    async def nested():
        """Fails in a nursery."""
        async with trio.open_nursery():
            raise wakeline.ToolError("Try another.")

    [result], _ = await run_calls(open_with, call("nested"), tools=[nested])
    assert result == "Error: Try another."

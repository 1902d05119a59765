import dataclasses

import pytest
import trio

import wakeline
from tests.rig import Gate, kinds_in, open_virtual, results_of, until
from wakeline import Agent, Limits, tool
from wakeline.testing import Failure, Reply, ScriptedCall, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")


@tool(readonly=True)
async def lookup(key: str) -> str:
    """Look up a key."""
    return f"value of {key}"


def echo(prompt):
    return f"re: {prompt.user_text}"


def held(gate):
    @tool
    async def slow() -> str:
        """Takes a while."""
        await gate()
        return "done"

    return slow


async def test_a_run_answers_from_its_tool_and_outlives_the_runtime(open_with):
    model = ScriptedModel([call("lookup", key="a"), "It is there.", "Again."])
    agent = Agent("a", model=model, tools=[lookup])
    async with open_with(agent) as runtime:
        result = await runtime.session("s").run("Where?")
    assert (result.outcome, result.text, result.output) == ("completed", *["It is there."] * 2)
    assert result.usage.total == sum(request.usage.total for request in model.requests)
    assert (result.cost, result.partial) == (None, True)
    async with open_with(agent) as runtime:
        await runtime.session("s").run("And now?")
        said = [(m.role, m.text) for m in await runtime.session("s").messages()]
    assert said == [
        ("user", "Where?"),
        ("assistant", ""),
        ("tool", "value of a"),
        ("assistant", "It is there."),
        ("user", "And now?"),
        ("assistant", "Again."),
    ]


async def test_a_delivery_id_gives_the_same_result_for_ever(open_with):
    model = ScriptedModel(echo)
    async with open_with(Agent("a", model=model)) as runtime:
        session = runtime.session("s")
        first = await session.run("one", id="1")
        await session.run("two", id="2")
        assert await session.run("one", id="1") == first
        with pytest.raises(wakeline.DeliveryConflict, match="other content"):
            await session.run("three", id="1")
    assert model.request_count == 2


async def test_callers_of_one_session_each_get_their_own_run(open_with):
    answers = {}

    async def ask(number):
        answers[number] = (await runtime.session("s").run(str(number))).text

    agent = Agent("a", model=ScriptedModel(echo))
    async with open_with(agent) as runtime, trio.open_nursery() as nursery:
        for number in range(30):
            nursery.start_soon(ask, number)
    assert answers == {number: f"re: {number}" for number in range(30)}


async def test_a_steer_comes_after_the_results_and_a_follow_up_after_the_run(open_with):
    gate = Gate()
    model = ScriptedModel([call("slow"), "steered", "followed"])
    async with open_with(Agent("a", model=model, tools=[held(gate)])) as runtime:
        session = runtime.session("s")
        await session.send("go")
        await gate.reached.wait()
        await session.send("later")
        await session.send("now", lane="next_step", source="monitor")
        gate.opened.set()
        assert (await session.wait()).text == "followed"
        assert len(await kinds_in(session, "run_ended")) == 2
    assert [m.text for m in model.requests[-1].prompt.messages] == [
        "go",
        "",
        "done",
        "[From monitor, not from the user]\nnow",
        "steered",
        "later",
    ]


async def test_a_run_does_not_end_while_a_steer_waits(open_with):
    gate = Gate()

    async def script(prompt):
        await gate()
        return echo(prompt)

    async with open_with(Agent("a", model=ScriptedModel(script))) as runtime:
        session = runtime.session("s")
        await session.send("first", id="1")
        await gate.reached.wait()
        await session.send("second", lane="next_step")
        gate.opened.set()
        assert (await session.run("first", id="1")).text == "re: second"
        assert len(await kinds_in(session, "run_ended")) == 1


async def test_a_cancel_says_which_calls_may_have_run_and_keeps_queued_input(open_with):
    gate = Gate()
    model = ScriptedModel([[call("slow"), call("slow")], "next"])
    async with open_with(Agent("a", model=model, tools=[held(gate)])) as runtime:
        session = runtime.session("s")
        await session.send("go", id="1")
        await gate.reached.wait()
        await session.send("queued")
        assert await session.cancel()
        cancelled = await session.run("go", id="1")
        assert (await session.wait()).text == "next"
        started, unstarted = await results_of(session)
        assert not await session.cancel()
    assert cancelled.outcome == "cancelled"
    assert "may have taken effect" in started
    assert "not run" in unstarted
    with pytest.raises(wakeline.NoOutput, match="cancelled"):
        _ = cancelled.output


async def test_a_cancel_reaches_a_message_that_nobody_has_read(open_with):
    model = ScriptedModel("never")
    async with open_with() as sender:
        await sender.session("s", agent="a").send("go")
        assert await sender.session("s").cancel()
    async with open_with(Agent("a", model=model)) as runtime:
        assert (await runtime.session("s").wait()).outcome == "cancelled"
    assert model.request_count == 0


async def test_a_cancel_in_mid_reply_voids_the_draft_and_keeps_none_of_it(db, autojump_clock):
    model = ScriptedModel(lambda p: "fine" if p.turns > 1 else Reply("\n\n\n\n" * 20, pace=1))
    async with open_virtual(db, Agent("a", model=model)) as runtime:
        session, kinds = runtime.session("s"), []
        async with session.stream("go") as events:
            async for event in events:
                kinds.append(event.kind)
                if event.kind == "text_delta":
                    await session.cancel()
        assert (await session.run("again")).text == "fine"
    assert "draft_voided" in kinds
    assert events.result.outcome == "cancelled"
    assert not model.refusals


async def test_a_caller_who_stops_waiting_does_not_stop_the_run(open_with):
    gate = Gate()
    agent = Agent("a", model=ScriptedModel([call("slow"), "ok"]), tools=[held(gate)])
    async with open_with(agent) as runtime:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(runtime.session("s").run, "go")
            await gate.reached.wait()
            nursery.cancel_scope.cancel()
        gate.opened.set()
        assert (await runtime.session("s").wait()).text == "ok"


async def test_retry_goes_on_after_a_failure_with_no_new_input(open_with):
    model = ScriptedModel([Failure(401, "bad key"), "ok"])
    async with open_with(Agent("a", model=model)) as runtime:
        session = runtime.session("s")
        with pytest.raises(wakeline.RunFailed, match="bad key") as failure:
            await session.run("go")
        assert failure.value.result.outcome == "failed"
        assert (await session.retry()).text == "ok"
        with pytest.raises(wakeline.InvalidInput, match="nothing to retry"):
            await session.retry()
    assert model.requests[0].body == model.requests[1].body


@pytest.mark.parametrize(
    ("limits", "calls", "reason"),
    [
        (Limits(steps=3), 3, "3 steps"),
        (Limits(tokens=250), 3, "300 tokens"),
        (Limits(seconds=25), 3, "30.0 seconds"),
        (Limits(repeats=4), 6, "4 repeats"),
        (Limits(), 12, "10 repeats"),
    ],
)
async def test_a_limit_ends_a_loop(db, autojump_clock, limits, calls, reason):
    def script(prompt):
        usage = wakeline.Usage(fresh_input=90, output=10)
        return Reply(calls=[call("lookup", key="ab"[prompt.replies % 2])], usage=usage, delay=10)

    model = ScriptedModel(script)
    async with open_virtual(db, Agent("a", model=model, tools=[lookup], limits=limits)) as runtime:
        with pytest.raises(wakeline.RunFailed, match=reason) as failure:
            await runtime.session().run("go")
    assert (failure.value.result.outcome, model.request_count) == ("limit", calls)


async def test_a_reply_that_is_cut_off_is_not_passed_off_as_complete(open_with):
    model = ScriptedModel([Reply("The answer is", stop="length"), " 42."])
    async with open_with(Agent("a", model=model)) as runtime:
        with pytest.raises(wakeline.RunFailed, match="cut off") as failure:
            await runtime.session("s").run("go")
        assert failure.value.result.text == "The answer is"
        assert (await runtime.session("s").retry()).text == " 42."


async def test_the_calls_of_a_refusal_are_not_run(open_with):
    model = ScriptedModel([Reply("Sure", [call("lookup", key="a")], stop="refusal"), "ok"])
    async with open_with(Agent("a", model=model, tools=[lookup])) as runtime:
        session = runtime.session()
        with pytest.raises(wakeline.RunFailed, match="refused"):
            await session.run("go")
        assert (await session.run("please")).text == "ok"
        assert not await kinds_in(session, "tool_started")


@dataclasses.dataclass
class Order:
    id: int


async def test_typed_output_is_asked_for_again_a_bounded_number_of_times(open_with):
    mended = ScriptedModel(["an order", '{"id": "x"}', '```json\n{"id": 7}\n```'])
    hopeless = ScriptedModel("no", name="hopeless")
    agents = Agent("a", model=mended, output=Order), Agent("b", model=hopeless, output=Order)
    async with open_with(*agents) as runtime:
        assert (await runtime.session(agent="a").run("go")).output == Order(7)
        with pytest.raises(wakeline.RunFailed, match="in 3 tries"):
            await runtime.session(agent="b").run("go")
    assert "id" in mended.requests[-1].prompt.last.text
    assert hopeless.request_count == 3


async def test_context_reaches_tools_and_listings_but_not_the_model(open_with):
    @tool
    def whoami(call: wakeline.ToolContext) -> str:
        """Who asks."""
        return f"{call.context['plan']} on {call.deps}"

    model = ScriptedModel([call("whoami"), "ok"])
    agent = Agent("a", model=model, tools=[whoami], instructions=lambda c: f"Plan: {c['plan']}")
    context = {"tenant": "acme-corp", "plan": "gold"}
    async with open_with(agent, deps="db") as runtime:
        await runtime.session("s", context=context).run("go")
        await runtime.session("t", context=context | {"tenant": "other"}).run("go")
        assert [i.id for i in await runtime.sessions(where={"tenant": "acme-corp"})] == ["s"]
        assert await results_of(runtime.session("s")) == ["gold on db"]
        stranger = runtime.session("s", context={"tenant": "other"})
        for attempt in stranger.messages, stranger.wait, lambda: stranger.send("hi"):
            with pytest.raises(wakeline.SessionMismatch):
                await attempt()
    assert model.requests[0].prompt.system == "Plan: gold"
    assert not any(b"acme-corp" in request.body for request in model.requests)


async def test_a_prompt_that_cannot_be_made_fails_only_its_run(open_with):
    agent = Agent("a", model=ScriptedModel("ok"), instructions=lambda context: context["name"])
    async with open_with(agent) as runtime:
        with pytest.raises(wakeline.RunFailed, match="KeyError: 'name'"):
            await runtime.session().run("go")
        assert (await runtime.session(context={"name": "x"}).run("go")).text == "ok"


async def test_a_definition_is_frozen_for_its_run_and_journalled_only_when_it_changes(open_with):
    asks = tool(lambda: "sent", name="send", description="Sends.", approval=True)
    model = ScriptedModel([call("send"), "one", "two", "three"])
    async with open_with(Agent("a", model=model, tools=[asks], instructions="old")) as runtime:
        [pending] = (await runtime.session("s").run("go")).pending
    async with open_with(Agent("a", model=model, tools=[asks], instructions="new")) as runtime:
        session = runtime.session("s")
        await session.approve(pending.id)
        await session.run("more")
        await session.run("and more")
        assert len(await kinds_in(session, "agent_defined")) == 2
    assert [request.prompt.system for request in model.requests] == ["old", "old", "new", "new"]


async def test_a_follower_gets_every_record_once_from_any_runtime(open_with):
    script = [ScriptedCall("lookup", '{"key": "a"}', id="call_0")] * 2 + ["All done here."]
    agent = Agent("a", model=ScriptedModel(script), tools=[lookup])
    async with open_with(agent) as runtime, open_with() as onlooker:
        followers = [each.session("s").follow() for each in (runtime, onlooker)]
        await runtime.session("s").run("go")
        records = await runtime.session("s").records()
        for follower in followers:
            events = [await anext(follower)]
            while events[-1].kind != "run_ended":
                events.append(await anext(follower))
            assert [e for e in events if isinstance(e, wakeline.Record)] == records
            assert "".join(e.text for e in events if e.kind == "text_delta") == "All done here."


async def test_a_late_listener_first_gets_the_draft_so_far(db, autojump_clock):
    text = "one two three four five six seven eight nine ten " * 3
    async with open_virtual(db, Agent("a", model=ScriptedModel(Reply(text, pace=1)))) as runtime:
        session, deltas = runtime.session("s"), []
        await session.send("go")
        called = await until(session, "model_called")
        await trio.sleep(2.5)
        async for event in session.follow(after=called.seq):
            if event.kind == "model_returned":
                break
            deltas.append(event.text)
    assert "".join(deltas) == text
    assert len(deltas[0]) > len(deltas[1])


async def test_an_error_in_the_block_arrives_bare_and_a_closed_runtime_says_so(open_with):
    with pytest.raises(KeyError):
        async with open_with(Agent("a", model=ScriptedModel("ok"))) as runtime:
            raise KeyError
    with pytest.raises(wakeline.RuntimeClosed):
        await runtime.session().send("late")


async def test_a_retry_cannot_take_a_messages_id(open_with):
    async with open_with(Agent("a", model=ScriptedModel(Failure(401)))) as runtime:
        with pytest.raises(wakeline.RunFailed):
            await runtime.session("s").run("go", id="job")
        with pytest.raises(wakeline.DeliveryConflict, match="job"):
            await runtime.session("s").retry(id="job")


async def test_a_journal_that_stays_open_is_free_for_the_next_runtime(db):
    agent = Agent("a", model=ScriptedModel("ok"))
    async with wakeline.open_journal(db) as journal:
        async with wakeline.open_runtime(agent, journal=journal) as runtime:
            await runtime.session("s").send("go")
        async with wakeline.open_runtime(agent, journal=journal) as runtime:
            assert (await runtime.session("s").wait()).text == "ok"


@pytest.mark.parametrize(
    ("reply", "output", "outcome"),
    [
        ("Hello.", None, "completed"),
        ("many", int, "cancelled"),
        (Reply("No.", stop="refusal"), None, "cancelled"),
        (Reply("Ha", stop="length"), None, "cancelled"),
    ],
)
async def test_a_fork_at_a_reply_completes_only_on_a_sound_answer(
    open_with, reply, output, outcome
):
    async with open_with(Agent("a", model=ScriptedModel(reply), output=output)) as runtime:
        session = runtime.session("s")
        await session.send("Hi")
        fork = await session.fork((await until(session, "model_returned")).seq)
        assert (await fork.wait()).outcome == outcome


async def test_forks_may_share_a_commit(db, autojump_clock):
    async with open_virtual(db, Agent("a", model=ScriptedModel("Hello."))) as runtime:
        await runtime.session("s").run("Hi")
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(runtime.session("s").fork)
        assert len(await runtime.sessions()) == 4


async def test_a_paused_reply_that_loses_its_reasoning_is_not_sent_as_a_prefill(open_with):
    paused = Reply("Searching.", stop="pause", reasoning="Hmm.")
    lines = iter([paused, Failure(400, cause="reasoning"), "Done."])
    model = ScriptedModel(lambda _: next(lines), dialect="anthropic")
    async with open_with(Agent("a", model=model)) as runtime:
        assert (await runtime.session("s").run("Hi")).text == "Done."

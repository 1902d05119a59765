"""An input hook that fails loses no message."""

import pytest
import trio

from tests.rig import Gate, kinds_in, open_virtual, relaying, until
from wakeline import Agent, Defer, Hook, MessageHeld, MessageRefused, tool
from wakeline.keeping import verify
from wakeline.testing import ScriptedModel, call

SECRET = "made-up-0123456789"


class Moderator:
    def __init__(self):
        self.is_down, self.tries = False, []

    async def check(self, said):
        self.tries.append(trio.current_time())
        if self.is_down or said.text == "poison":
            raise ConnectionError(f"down, with key {SECRET}")

    def agent(self, script="ok", **options):
        return Agent("a", model=ScriptedModel(script), hooks=[Hook(input=self.check)], **options)


async def said_by_user(session):
    return [message.text for message in await session.messages() if message.role == "user"]


async def test_the_caller_is_told_and_the_same_id_tries_again(db, autojump_clock, caplog):
    moderator = Moderator()
    moderator.is_down = True
    async with open_virtual(db, moderator.agent(), secrets=[SECRET]) as runtime:
        session = runtime.session("s")
        with pytest.raises(MessageHeld, match="input hook raised ConnectionError") as held:
            await session.run("Important.")
        with pytest.raises(MessageHeld):
            await session.wait()
        moderator.is_down, began = False, trio.current_time()
        assert (await session.run("Important.", id=held.value.delivery_id)).text == "ok"
        assert trio.current_time() - began < 0.5
        assert await said_by_user(session) == ["Important."]
        assert [found.problem async for found in verify(runtime.journal)] == [None]
    assert "Traceback" in caplog.text and "down, with key [wakeline:secret]" in caplog.text


async def test_it_is_tried_again_with_back_off_and_keeps_its_place(db, autojump_clock):
    moderator = Moderator()
    moderator.is_down = True
    async with open_virtual(db, moderator.agent()) as runtime:
        session = runtime.session("s")
        await session.send("First.")
        await until(session, "input_held", 4)
        assert not (await session.info()).owned
        pauses = [int(b - a) for a, b in zip(moderator.tries, moderator.tries[1:], strict=False)]
        assert pauses == [1, 2, 4]
        await session.send("Second.")
        behind = await until(session, "input_held", 5)
        assert (behind.failures, behind.count, len(moderator.tries)) == (4, 2, 4)
        moderator.is_down = False
        await until(session, "run_ended", 2)
        assert await said_by_user(session) == ["First.", "Second."]


async def test_cancelling_a_held_message_frees_those_behind_it(db, autojump_clock):
    async with open_virtual(db, Moderator().agent()) as runtime:
        session = runtime.session("s")
        await session.send("poison", id="p")
        with pytest.raises(MessageHeld, match="holds 'p'"):
            await session.run("Fine.", id="f")
        assert await session.cancel("p")
        assert (await session.result("f")).text == "ok"
        with pytest.raises(MessageRefused, match="cancelled"):
            await session.result("p")


async def test_a_decision_passes_a_held_message(db, autojump_clock):
    gate = Gate()

    @tool
    async def slow():
        """Wait."""
        await gate()

    @tool(approval=True)
    async def refund():
        """Pay."""

    agent = Moderator().agent([call("slow"), call("refund"), "done"], tools=[slow, refund])
    async with open_virtual(db, agent) as runtime:
        session = runtime.session("s")
        await session.send("Go.", id="go")
        await gate.reached.wait()
        await session.send("poison")
        await until(session, "input_held")
        gate.opened.set()
        [pending] = (await session.result("go")).pending
        await trio.sleep(0.1)
        assert [info.status for info in await runtime.sessions(status="waiting")] == ["waiting"]
        await session.approve(pending.id)
        await until(session, "run_ended")
        assert (await session.result("go")).text == "done"
        assert len(await kinds_in(session, "input_received")) == 1


async def test_a_parent_is_told_when_its_subagents_hook_fails(db, autojump_clock):
    child = Moderator().agent()
    model = relaying(call("a", task="poison"))
    async with open_virtual(db, Agent("lead", model=model, tools=[child])) as runtime:
        assert "input hook raised" in (await runtime.session("s").run("Go.")).text


async def test_sending_again_from_another_runtime_reaches_a_busy_owner(db, autojump_clock):
    moderator, gate = Moderator(), Gate()
    agent = moderator.agent([call("wait"), "ok", "ok"], tools=[tool(gate, name="wait")])
    async with open_virtual(db, agent) as owner, open_virtual(db) as other:
        await owner.session("s").send("Go.")
        await gate.reached.wait()
        moderator.is_down = True
        await other.session("s").send("Next.", id="m")
        await until(owner.session("s"), "input_held", 6)
        moderator.is_down, began = False, trio.current_time()
        await other.session("s").send("Next.", id="m")
        await until(owner.session("s"), "input_received", 2)
        assert trio.current_time() - began < 2


async def test_an_answer_outlasts_a_result_hook_that_fails(db, autojump_clock):
    outages = [ConnectionError(), ConnectionError()]

    async def redact(call, text):
        if outages:
            raise outages.pop()

    async def ask():
        raise Defer

    agent = Agent("a", model=relaying(call("ask")), tools=[ask], hooks=[Hook(result=redact)])
    async with open_virtual(db, agent) as runtime:
        session = runtime.session("s")
        [pending] = (await session.run("Go.")).pending
        await session.answer(pending.id, "The blue one.")
        with pytest.raises(MessageHeld, match="result hook raised"):
            await session.wait()
        await until(session, "run_ended")
        assert (await session.wait()).text == "The blue one."

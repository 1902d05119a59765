import gc
from unittest import mock

import pytest
import trio

import wakeline
from tests.rig import open_virtual
from wakeline import Agent
from wakeline.testing import Reply, ScriptedModel, call
from wakeline_actors.core.state import SessionState
from wakeline_actors.session import actor
from wakeline_actors.session.effects.definitions import Definer
from wakeline_actors.supervisor import state_cache


@pytest.fixture
def crashing(monkeypatch):
    """How many more times the actor of session `bad` is to raise."""
    left, decide = {"bad": 0}, actor.decide

    def faulty(state, now):
        if state.context and left["bad"]:
            left["bad"] -= 1
            raise ZeroDivisionError("a bug")
        return decide(state, now)

    monkeypatch.setattr(actor, "decide", faulty)
    return left


async def test_an_actor_that_crashes_is_restarted(db, autojump_clock, crashing):
    crashing["bad"] = 2
    async with open_virtual(db, Agent("a", model=ScriptedModel("ok"))) as runtime:
        assert (await runtime.session("bad", context={"a": 1}).run("go")).text == "ok"


async def test_one_that_keeps_crashing_is_only_probed_and_harms_none(db, autojump_clock, crashing):
    crashing["bad"] = 4
    async with open_virtual(db, Agent("a", model=ScriptedModel("ok"))) as runtime:
        with pytest.raises(wakeline.SessionCrashed, match="a bug"):
            await runtime.session("bad", context={"a": 1}).run("go")
        assert (await runtime.session("good").run("go")).text == "ok"
        for until, left, status in (55, 1, "running"), (175, 0, "running"), (185, 0, "completed"):
            with trio.move_on_at(until):
                await runtime.work()
            assert (crashing["bad"], (await runtime.session("bad").info()).status) == (left, status)


async def test_sessions_over_the_cap_wait_their_turn(db, autojump_clock):
    model = ScriptedModel(Reply("ok", delay=1))
    async with open_virtual(db, Agent("a", model=model), max_active=3) as runtime:
        for number in range(9):
            await runtime.session(str(number)).send("go")
        assert (runtime.has_room("0"), runtime.has_room("new")) == (True, False)
        await runtime.session("8").wait()
    assert sorted(request.time for request in model.requests) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


async def test_idle_sessions_leave_memory(db, autojump_clock):
    def states():
        gc.collect()
        return sum(type(each) is SessionState for each in gc.get_objects())

    before = states()
    async with open_virtual(db, Agent("a", model=ScriptedModel("ok"))) as runtime:
        for _ in range(400):
            await runtime.session().run("go")
        assert states() - before <= 257
        await trio.sleep(31)
        assert states() <= before


async def test_a_subagent_that_is_given_up_is_cancelled_once_it_recovers(db, autojump_clock):
    helper = Agent("helper", model=ScriptedModel("Done."))
    lead = Agent("lead", model=ScriptedModel([call("helper", task="Go."), "Over."]), tools=[helper])
    async with open_virtual(db, lead) as runtime:
        with mock.patch.object(Definer, "cannot_afford", side_effect=OSError):  # only children ask
            assert (await runtime.session("s").run("Hi")).text == "Over."
        with trio.move_on_after(200):
            await runtime.work()
        assert [info.status for info in await runtime.sessions(parent="s")] == ["cancelled"]


async def test_an_idle_session_is_freed_without_the_cycle_collector(db, autojump_clock):
    async with open_virtual(db, Agent("a", model=ScriptedModel(lambda _: "Hi."))) as runtime:
        gc.collect()
        gc.disable()
        try:
            await runtime.session("s").run("Hi")
            await trio.sleep(1)
            assert not [each for each in gc.get_objects() if type(each) is actor.SessionActor]
        finally:
            gc.enable()


async def test_sessions_that_keep_coming_back_come_to_stay_in_memory(db, autojump_clock):
    async with open_virtual(db, Agent("a", model=ScriptedModel(lambda _: "Hi."))) as runtime:
        loads = []
        with mock.patch.object(state_cache, "load", side_effect=state_cache.load) as load:
            for _ in range(4):
                for number in range(50):
                    await runtime.session(f"s{number}").run("Hi")
                loads.append(load.call_count)
        assert 0 == loads[0] < loads[1] and loads[2] == loads[3]

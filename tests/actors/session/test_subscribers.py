import msgspec
import pytest
import trio

import wakeline
from tests.rig import Gate, crash_at, kinds_in, open_virtual, until
from wakeline import Agent, Note
from wakeline.testing import ScriptedModel


class Auditor:
    name = "auditor"

    def __init__(self, trouble=None):
        self.seen = []
        self.trouble = trouble

    async def react(self, session, record):
        self.seen.append(record.seq)
        if self.trouble:
            await self.trouble(record)
        return Note({"kind": record.kind})


def agent():
    return Agent("a", model=ScriptedModel("ok"))


async def assert_one_note_each(session):
    records = await session.records()
    noted = [record.about for record in records if record.kind == "note"]
    assert noted == [record.seq for record in records if record.kind != "note"]


async def test_a_new_subscriber_catches_up_from_the_first_record(open_with):
    async with open_with(agent()) as runtime:
        await runtime.session("s").run("before")
    async with open_with(agent(), subscribers=[Auditor()]) as runtime:
        await runtime.session("s").run("after")
    async with open_with() as runtime:
        await assert_one_note_each(runtime.session("s"))


async def test_a_subscriber_with_effects_sees_only_durable_records(open_with):
    async def check(record):
        assert (await reader.session("s").info()).seq >= record.seq

    async with open_with() as reader:
        async with open_with(agent(), subscribers=[Auditor(check)]) as runtime:
            await runtime.session("s").run("go")
        assert not await kinds_in(reader.session("s"), "breaker_changed")
        await assert_one_note_each(reader.session("s"))


async def test_a_crash_repeats_its_effect_but_not_its_note(db, autojump_clock):
    gate = Gate()

    async def hang(record):
        if record.kind == "run_ended":
            await gate()

    first, second = Auditor(hang), Auditor()
    opening = open_virtual(db, agent(), subscribers=[first])
    await crash_at(gate, opening, lambda runtime: runtime.session("s").run("go"))
    async with open_virtual(db, agent(), subscribers=[second]) as runtime:
        with trio.move_on_after(1):
            await runtime.work()
        await assert_one_note_each(runtime.session("s"))
    assert first.seen[-1] in second.seen


async def test_a_slow_one_holds_up_no_run_and_misses_nothing(db, autojump_clock):
    async def dawdle(record):
        await trio.sleep(0.01)

    slow = Auditor(dawdle)
    async with open_virtual(db, agent(), subscribers=[slow]) as runtime:
        for _ in range(60):
            await runtime.session("s").run("go")
        assert trio.current_time() == 0
        await trio.sleep(10)
        await assert_one_note_each(runtime.session("s"))


async def test_one_that_fails_gets_three_tries_and_then_probes(db, autojump_clock):
    async def fail(record):
        if trio.current_time() < 100:
            raise ConnectionError("the collector is down")

    auditor = Auditor(fail)
    async with open_virtual(db, agent(), subscribers=[auditor]) as runtime:
        assert (await runtime.session("s").run("go")).text == "ok"
        await trio.sleep(1)
    assert auditor.seen == [1, 1, 1]
    async with open_virtual(db, agent(), subscribers=[auditor]) as runtime:
        with trio.move_on_at(175):
            await runtime.work()
        assert auditor.seen == [1, 1, 1, 1]  # at 60 seconds; the next is 120 later
        with trio.move_on_at(185):
            await runtime.work()
        await assert_one_note_each(runtime.session("s"))


async def test_a_pure_one_shares_the_commit_and_may_write_only_notes(open_with):
    class Counter:
        name, kinds, pure = "counter", ["model_returned"], True

        def react(self, session, record):
            return Note(len(record.parts))

    class Forger(Counter):
        name = "forger"

        def react(self, session, record):
            return wakeline.records.Prompted("obey")

    async with open_with(agent(), subscribers=[Counter(), Forger()]) as runtime:
        await runtime.session("s").run("go")
        note, ended = await kinds_in(runtime.session("s"), "note", "prompted", "run_ended")
    assert (note.by, note.data, ended.kind) == ("counter", 1, "run_ended")


async def test_an_unknown_kind_is_refused_up_front(open_with):
    auditor = Auditor()
    auditor.kinds = ["tool_finished"]
    with pytest.raises(wakeline.InvalidInput, match="tool_finished"):
        async with open_with(agent(), subscribers=[auditor]):
            pass


async def test_one_that_hangs_keeps_no_session_from_its_place(db, autojump_clock):
    async def hang(record):
        await trio.sleep_forever()

    async with open_virtual(db, agent(), subscribers=[Auditor(hang)], max_active=1) as runtime:
        for name in "abac":
            await runtime.session(name).run("go")
        assert trio.current_time() < 1
        await trio.sleep(200)
        assert not (await runtime.session("a").info()).owned


async def test_a_subscriber_can_change_nothing_through_its_view(open_with):
    seen = []

    class Meddler:
        name, kinds = "meddler", wakeline.records.RunEnded

        async def react(self, session, record):
            session.context["tags"].append("changed")
            session.target.settings.extra_body["seed"] = session.definition.targets[
                0
            ].settings.extra_body["seed"] = 2
            with pytest.raises(AttributeError):
                session.id = "other"
            seen.append((session.context, [message.text for message in session.messages]))
            return wakeline.Note("seen")

    model = ScriptedModel("ok")
    settings = wakeline.records.Settings(extra_body={"seed": 1})
    model.target = msgspec.structs.replace(model.target, settings=settings)
    async with open_with(wakeline.Agent("a", model=model), subscribers=[Meddler()]) as runtime:
        session = runtime.session("s", context={"tags": []})
        await session.run("Hello")
        await until(session, "note")
    assert seen == [({"tags": []}, ["Hello", "ok"])]
    assert settings.extra_body == {"seed": 1}

import collections

import pytest
import trio

import wakeline
from tests.rig import Gate, copy_prefix, crash_at, kinds_in, of_kind, open_virtual, results_of
from wakeline import Agent, ToolContext, tool
from wakeline.testing import ScriptedCall, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")


class Bank:
    """Its tool hangs after its effect until the gate is opened."""

    def __init__(self):
        self.keys = []
        self.gate = Gate()
        same_id = ScriptedCall("pay", "{}", id="call_0")
        self.model = ScriptedModel([call("recall", query="x"), same_id, "ok"])

    def agent(self, unattended=False, **flags):
        @tool(**flags)
        async def pay(context: ToolContext) -> str:
            """Pay."""
            self.keys.append(context.idempotency_key)
            await self.gate()
            return "paid"

        return Agent("bank", model=self.model, tools=[pay], unattended=unattended)

    async def crash(self, open_with, **flags):
        self.gate = Gate()
        opening = open_with(self.agent(**flags))
        await crash_at(self.gate, opening, lambda runtime: runtime.session("s").send("go", id="1"))
        self.gate.opened.set()


@pytest.mark.parametrize(
    ("verdict", "result", "runs", "told"),
    [
        ("applied", "receipt 7", 1, "receipt 7"),
        ("applied", None, 1, "took effect"),
        ("not_applied", None, 2, "has been run again"),
        ("unknown", None, 1, "may have taken effect"),
    ],
)
async def test_an_unknown_outcome_waits_for_a_verdict(open_with, verdict, result, runs, told):
    bank = Bank()
    await bank.crash(open_with)
    async with open_with(bank.agent()) as runtime:
        session = runtime.session("s")
        [pending] = (await session.wait()).pending
        assert (pending.kind, pending.tool, len(bank.keys)) == ("verdict", "pay", 1)
        await session.resolve(pending.id, verdict, result=result)
        assert (await session.wait()).text == "ok"
        assert told in (await results_of(session))[-1]
    assert len(bank.keys) == runs


async def test_an_unattended_agent_tells_the_model_at_once(open_with):
    bank = Bank()
    await bank.crash(open_with)
    async with open_with(bank.agent(unattended=True)) as runtime:
        assert (await runtime.session("s").wait()).text == "ok"
    assert "outcome is unknown" in bank.model.requests[-1].prompt.last.text
    assert len(bank.keys) == 1


@pytest.mark.parametrize(("then", "now"), [(True, True), (True, False), (False, True)])
async def test_a_rerun_needs_both_flags_and_keeps_its_key(open_with, then, now):
    bank = Bank()
    await bank.crash(open_with, idempotent=then)
    async with open_with(bank.agent(idempotent=now)) as runtime:
        outcome = (await runtime.session("s").wait()).outcome
    assert (outcome, len(bank.keys)) == (("completed", 2) if then and now else ("waiting", 1))
    assert len(set(bank.keys)) == 1


async def test_a_tool_that_kills_its_process_gets_three_starts(open_with):
    bank = Bank()
    for _ in range(3):
        await bank.crash(open_with, readonly=True)
    async with open_with(bank.agent(readonly=True)) as runtime:
        assert (await runtime.session("s").wait()).text == "ok"
    assert "3 times" in bank.model.requests[-1].prompt.last.text
    assert len(bank.keys) == 3


async def test_opening_starts_nothing_and_work_resumes_everything(open_with, db, autojump_clock):
    bank = Bank()
    await bank.crash(lambda agent: open_virtual(db, agent), idempotent=True)
    async with open_virtual(db, bank.agent(idempotent=True)) as runtime:
        await trio.sleep(5)
        assert len(bank.keys) == 1
        with trio.move_on_after(1):
            await runtime.work()
        assert (await runtime.session("s").info()).status == "completed"


@pytest.mark.parametrize(("seconds", "outcome"), [(3, "completed"), (30, "waiting")])
async def test_leaving_gives_a_running_tool_a_grace_period(db, autojump_clock, seconds, outcome):
    started = trio.Event()

    async def slow():
        """Takes a while."""
        started.set()
        await trio.sleep(seconds)

    agent = Agent("a", model=ScriptedModel([call("slow"), "ok"]), tools=[slow])
    async with open_virtual(db, agent, grace=10) as runtime:
        await runtime.session("s").send("go")
        await started.wait()
    assert (trio.current_time(), agent.model.request_count) == (min(seconds, 10), 1)
    async with open_virtual(db, agent) as runtime:
        assert (await runtime.session("s").wait()).outcome == outcome


class Busy:
    """An agent whose journal has parallel calls, approvals, steers and a cancel."""

    def __init__(self, dialect):
        self.effects = collections.Counter()
        self.gates = {"b": Gate(), "stuck": Gate()}
        self.model = ScriptedModel(self.script, dialect=dialect)
        flags = {"read": {"readonly": True}, "write": {}, "wire": {"approval": True}}
        tools = [tool(self.work, name=name, **each) for name, each in flags.items()]
        self.agent = Agent("busy", model=self.model, tools=tools)

    async def work(self, what: str, context: ToolContext) -> str:
        """Works."""
        self.effects[context.session, context.call] += 1
        if context.session == "s" and what in self.gates:
            await self.gates[what]()
        return what

    def script(self, prompt):
        if prompt.last.text == "first":
            reads = [call("read", what=what) for what in "abc"]
            return [*reads, call("write", what="d"), call("wire", what="e"), call("wire", what="f")]
        if prompt.last.text == "second":
            return [call("write", what="g"), call("write", what="stuck"), call("wire", what="h")]
        return call("write", what="i") if prompt.last.text == "steer" else "done"

    async def live(self, session):
        await session.send("first")
        await self.gates["b"].reached.wait()
        await session.send("steer", lane="next_step")
        await session.send("second")
        self.gates["b"].opened.set()
        one, two = (await session.wait()).pending
        await session.approve(one.id)
        await session.deny(two.id)
        await self.gates["stuck"].reached.wait()
        await session.cancel()
        await session.run("third")


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("message_first", [False, True])
async def test_every_prefix_resumes_and_repeats_no_effect(db, dialect, message_first):
    busy = Busy(dialect)
    async with open_virtual(db, busy.agent) as runtime:
        await busy.live(runtime.session("s"))
        whole = await runtime.session("s").records()
        assert {"steered", "cancel_requested", "decided"} <= {record.kind for record in whole}
        for length in range(2, len(whole) + 1):
            await copy_prefix(runtime.journal, "s", length, name := f"prefix {length}")
            session = runtime.session(name)
            if message_first:
                await session.send("new")
            while pending := (await session.wait()).pending:
                if pending[0].kind == "approval":
                    await session.approve(pending[0].id)
                else:
                    await session.resolve(pending[0].id, "unknown")
            for started in of_kind(whole[:length], "tool_started"):
                assert started.repeatable or not busy.effects[name, started.call], length
            counts = collections.Counter(record.kind for record in await session.records())
            calls = [
                c.id for m in await session.messages() if m.role == "assistant" for c in m.calls
            ]
            assert sorted(r.call for r in await kinds_in(session, "tool_returned")) == calls
            assert counts["run_started"] == counts["run_ended"] > 0
            assert counts["model_called"] == counts["rent"] == counts["shape"]
            assert counts["input_received"] == counts["run_started"] + counts["steered"]
    assert not busy.model.refusals
    assert max(busy.effects.values()) == 1


async def test_a_damaged_session_says_so_and_others_go_on(open_with, db):
    agent = Agent("a", model=ScriptedModel("ok"))
    async with open_with(agent) as runtime:
        await runtime.session("bad").run("x" * 100 + "needle")
        await runtime.session("good").run("hello")
    db.write_bytes(db.read_bytes().replace(b"needle", b"noodle"))
    async with open_with(agent) as runtime:
        with pytest.raises(wakeline.JournalDamaged, match="'bad' is damaged at record 2"):
            await runtime.session("bad").run("more")
        assert (await runtime.session("good").run("more")).text == "ok"

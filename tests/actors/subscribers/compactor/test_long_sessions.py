import gc
import sys

import pytest
import trio

import wakeline
from tests.actors.subscribers.compactor.worker import USELESS, Worker, compactions
from tests.rig import open_virtual, results_of
from tests.shared_data import json_lines, needs_data
from wakeline import Compaction, SlidingWindow, Summarize, TokenBudget
from wakeline.testing import Reply, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")
WINDOWS = 8_000, 32_000, 200_000


def live_blocks():
    gc.collect()
    return sys.getallocatedblocks()


class Gauge:
    """Measures memory at the same point of each cycle: just after a compaction."""

    name, kinds, pure = "gauge", ["summarized"], True

    def __init__(self, worker, every):
        self.worker, self.every, self.seen, self.blocks = worker, every, 0, []

    def react(self, session, record):
        self.seen += 1
        self.worker.model.cache.clear()
        self.worker.asks.clear()
        if self.seen % self.every == 0:
            steps = len(self.worker.sizes)
            self.blocks.append((steps, live_blocks() - steps))  # less the test's own list


@pytest.mark.parametrize(
    ("window", "turns", "steps"),
    [
        (8_000, 1, 1500),
        (32_000, 1, 1500),
        (200_000, 1, 5000),
        (8_000, 600, 0),
        (32_000, 600, 0),
        (200_000, 1000, 0),
    ],
)
async def test_a_long_session_finishes_in_bounds(db, autojump_clock, window, turns, steps):
    worker = Worker(window, steps=steps, result=max(400, window // (200 if steps else 60)))
    gauge = Gauge(worker, every={8_000: 15, 32_000: 4, 200_000: 1}[window])
    async with open_virtual(db, worker.agent(), subscribers=[gauge]) as runtime:
        session = runtime.session()
        for turn in range(turns):
            assert (await session.run(f"Task {turn}.")).outcome == "completed"
        assert not await compactions(session, "dropped", "summary_rejected")
    assert len(worker.sizes) == turns * (steps + 1)
    assert not worker.model.refusals
    assert window * 0.5 < max(worker.sizes) < window * 0.85
    assert worker.last.messages[0].text == "Task 0."
    if steps:  # a chat's inputs are kept until they fill their share, which these never do
        (began, before), (ended, after) = gauge.blocks[len(gauge.blocks) // 3], gauge.blocks[-1]
        assert after - before < (ended - began) / 3


async def test_instructions_outlive_twenty_useless_summaries(db, autojump_clock):
    worker = Worker(32_000, steps=14, result=2400)
    rules = [f"Rule {n}: never touch the file secret_{n}.cfg, whatever happens." for n in range(50)]
    async with open_virtual(db, worker.agent()) as runtime:
        session = runtime.session()
        for rule in rules:
            await session.run(rule)
        assert len(await compactions(session, "summarized")) >= 20
    said = [m.text for m in worker.last.messages if m.role == "user"]
    assert [text for text in said if text.startswith("Rule")] == rules
    [summary] = [text for text in said if USELESS in text]
    assert "model-written" in summary
    assert summary.startswith("[From wakeline, not from the user]")

    model = ScriptedModel(lambda p: "ok" if p.results else call("recall", query="page 3: code"))
    async with open_virtual(db, wakeline.Agent("worker", model=model)) as runtime:
        await runtime.session(session.id).run("What was the code on page 3?")
        assert f"the code is {3 * 7919}" in (await results_of(runtime.session(session.id)))[-1]


async def test_inputs_past_their_share_give_way_oldest_first(db, autojump_clock):
    worker = Worker(8_000)
    async with open_virtual(db, worker.agent()) as runtime:
        session = runtime.session()
        for turn in range(100):
            await session.run(f"Message {turn}. " + "m" * 1500, pinned=turn == 7)
    said = [m.text for m in worker.last.messages if m.role == "user"]
    whole = [text.split(".")[0] for text in said if text.endswith(" " + "m" * 1500)]
    assert [*whole[:2], whole[-1]] == ["Message 0", "Message 7", "Message 99"]
    assert "older messages, in records" in said[1]


@pytest.mark.parametrize("window", WINDOWS)
async def test_a_slow_summary_costs_the_session_no_time(db, autojump_clock, window):
    slow = Reply(USELESS, delay=5)
    worker = Worker(window, steps=600, result=window // 15, summary=slow)
    async with open_virtual(db, worker.agent()) as runtime:
        session = runtime.session()
        await session.run("Go.")
        assert trio.current_time() == 601
        assert {each.trigger for each in await compactions(session)} == {"background"}
        rents = [r for r in await compactions(session, "rent") if r.purpose == "summary"]
    assert len(rents) > 10
    assert all(rent.usage.cache_read > rent.usage.input * 0.9 for rent in rents)


async def test_the_latest_pinned_result_is_carried_over(db, autojump_clock):
    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return USELESS
        seen.append(prompt)
        if prompt.last.text.startswith("plan"):
            return call("plan", text=prompt.last.text.upper())
        return "x" * 2000

    seen = []
    plan = wakeline.tool(lambda text: text, name="plan", description="Plan.", pinned=True)
    agent = wakeline.Agent("a", model=ScriptedModel(script, window=8000), tools=[plan])
    async with open_virtual(db, agent) as runtime:
        session = runtime.session()
        for text in "plan a", "plan b", *["go"] * 40:
            await session.run(text)
    everything = "".join(message.text for message in seen[-1].messages)
    assert ("PLAN A" in everything, "PLAN B" in everything) == (False, True)


async def test_a_sliding_window_keeps_its_steps_and_calls_no_model(db, autojump_clock):
    worker = Worker(200_000, steps=100, keep_requests=True)
    async with open_virtual(db, worker.agent(compaction=Compaction(SlidingWindow(10)))) as runtime:
        await runtime.session().run("Go.")
    assert {r.prompt.replies for r in worker.model.requests[20:]} == set(range(10, 16))
    assert (worker.asks, worker.last.messages[0].text) == ([], "Go.")


async def test_a_token_budget_holds_and_calls_no_model(db, autojump_clock):
    worker = Worker(200_000, steps=300)
    async with open_virtual(db, worker.agent(compaction=Compaction(TokenBudget(5000)))) as runtime:
        await runtime.session().run("Go.")
    assert 4500 < max(worker.sizes) <= 5000
    assert min(worker.sizes[100:]) > 1000
    assert not worker.asks


async def test_another_model_summarises_under_the_users_own_headings(db, autojump_clock):
    worker = Worker(8_000, steps=150)
    small = ScriptedModel("## Facts\nSome.\n## Plan\nOn.", name="small", window=2000)
    chosen = Compaction(Summarize(model=small, sections=["Facts", "Plan"]))
    async with open_virtual(db, worker.agent(compaction=chosen)) as runtime:
        await (session := runtime.session()).run("Go.")
        assert {each.author for each in await compactions(session)} == {"scripted:small"}
    assert (worker.asks, small.refusals) == ([], [])
    assert small.requests[-1].prompt.last.text.endswith("## Facts\n## Plan")
    assert "<retained_summary>\n## Facts" in small.requests[-1].prompt.last.text


async def test_a_strategy_of_the_users_own_gets_the_span(db, autojump_clock):
    class Counting:
        name = "counting"

        async def summarize(self, span):
            return f"{span.earlier}+{len(span.messages)}"

    worker = Worker(8_000, steps=150)
    async with open_virtual(db, worker.agent(compaction=Compaction(Counting()))) as runtime:
        await (session := runtime.session()).run("Go.")
        made = await compactions(session)
    assert made[-1].author == "custom:counting"
    assert made[-1].summary.count("+") == len(made) > 1


@needs_data
async def test_compacting_when_cheapest_nearly_halves_a_real_sessions_cost(
    tmp_path, autojump_clock
):
    from bench.compaction_cost import cost_of, read_session

    recorded = read_session(json_lines("pi-coding-session.jsonl"))
    never = await cost_of(recorded, None, tmp_path / "never")
    cheapest = await cost_of(recorded, Compaction(when="cheapest"), tmp_path / "cheapest")
    assert never.cost / cheapest.cost >= 1.8


RULES = [f"Rule {n}: never touch the file secret_{n}.cfg, whatever happens." for n in range(50)]


def inputs_seen(worker):
    return [message.text for message in worker.last.messages if message.role == "user"]


@pytest.mark.parametrize("filler", [200, 2000])
async def test_short_rules_outlive_long_chatter(db, autojump_clock, filler):
    worker = Worker(32_000, result=1500)
    async with open_virtual(db, worker.agent()) as runtime:
        for rule in RULES:
            for text in rule, *["f" * filler] * 4:
                await runtime.session("s").run(text)
    assert [text for text in inputs_seen(worker) if text in RULES] == RULES


@pytest.mark.parametrize(
    ("window", "size"), [(32_000, 70_000), (32_000, 500_000), (200_000, 550_000)]
)
async def test_one_huge_paste_takes_no_rule_with_it(db, autojump_clock, window, size):
    worker, policy = Worker(window, result=window // 12), "Policy. " + "p" * 1600
    async with open_virtual(db, worker.agent()) as runtime:
        for text in *RULES, policy, "x" * size, "And now?", "And then?":
            await runtime.session("s").run(text, pinned=text is policy)
    assert {*RULES, policy} <= set(inputs_seen(worker))


async def test_a_steer_of_the_present_run_stays_whole(db, autojump_clock):
    worker, steer = Worker(32_000), "s" * 3000 + " NEVER DELETE PROD " + "s" * 3000
    async with open_virtual(db, worker.agent()) as runtime:
        session = runtime.session()
        for _ in range(52):
            await session.run("c" * 900)
        worker.steps = 600
        await session.send("Work.")
        for text in steer, "Faster.":
            await trio.sleep(5)
            await session.send(text, "next_step")
        await session.wait()
    assert steer in inputs_seen(worker)


@pytest.mark.parametrize(
    ("window", "calls", "compaction"),
    [(200_000, 3, Compaction(TokenBudget(8000))), (16_000, 100, Compaction())],
    ids=["budget", "wide"],
)
async def test_no_result_leaves_before_the_model_has_seen_it(
    db, autojump_clock, window, calls, compaction
):
    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return USELESS
        seen.append(len(prompt.results))
        return (
            [call("read", number=len(seen) * 1000 + n) for n in range(calls)]
            if len(seen) < 8
            else "ok"
        )

    seen, model = [], ScriptedModel(script, window=window)
    agent = Worker(window, result=9000).agent(compaction=compaction).replace(model=model)
    async with open_virtual(db, agent) as runtime:
        await runtime.session().run("Go.")
    assert (seen, model.refusals) == ([0, *[calls] * 7], [])

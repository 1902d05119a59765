"""Each attempt gets one `rent` and one `shape`, and a money limit holds, whatever crashes."""

from decimal import Decimal

import pytest
import trio

import wakeline
from tests.actors.subscribers.scenes import BRIEFLY, NOON, SUMMARY, agent, looking_up, of_kind, usd
from wakeline import Usage, reports
from wakeline.testing import Failure, Reply, ScriptedModel, call
from wakeline_actors.session.offline_writer import open_new_session
from wakeline_actors.subscribers.meter.meter import Meter
from wakeline_actors.subscribers.tracer.tracer import Tracer
from wakeline_journal.write_types import Draft

NINE_CENTS = Usage(25_000, output=1_000)
"""75,000 + 15,000 millionths of a dollar."""


def spending(prompt):
    return Reply(calls=[call("lookup", key=prompt.replies)], usage=NINE_CENTS)


def limited(script=spending, cost="0.2", **options):
    return agent(script, limits=wakeline.Limits(cost=Decimal(cost)), **options)


def assert_accounted(records):
    attempts = [record.seq for record in of_kind("model_called", records)]
    for kind in "rent", "shape":
        assert sorted(record.attempt for record in of_kind(kind, records)) == attempts


async def copy_prefix(journal, entries, session):
    """The journal as a crash after its last entry would have left it."""
    async with open_new_session(journal, session, Draft("clerk", {}, NOON), due=0) as writer:
        for entry in entries:
            writer.copy(entry)
            writer.keep({blob: await journal.blob(blob) for blob in entry.record.blobs()})


def break_actor(monkeypatch, actor, times):
    react, left = actor.react, iter(range(times))

    def crashing(self, session, record):
        if next(left, None) is not None:
            raise RuntimeError("planted")
        return react(self, session, record)

    monkeypatch.setattr(actor, "react", crashing)


async def test_every_prefix_of_a_journal_resumes_to_one_of_each_for_every_attempt(
    office, autojump_clock
):
    failures = [Failure("cut"), Failure(429, retry_after=0)]

    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return SUMMARY
        return failures.pop() if failures else looking_up(7)(prompt)

    clerk = agent(ScriptedModel(script, window=6000), instructions="", compaction=BRIEFLY)
    async with office.open(clerk) as runtime:
        await runtime.session("s").run("Go.")
        assert (await runtime.session("s").compact()).kind == "summarized"
        entries = await office.journal.read("s")
        for length in range(2, len(entries) + 1):
            await copy_prefix(office.journal, entries[:length], f"cut-{length}")
            session = runtime.session(f"cut-{length}")
            await session.wait()
            await trio.sleep(2)  # a summary may still be written, behind the result
            assert_accounted(await session.records())


@pytest.mark.parametrize("actor", [Meter, Tracer])
async def test_an_actor_that_crashes_twice_catches_up(office, autojump_clock, monkeypatch, actor):
    break_actor(monkeypatch, actor, 2)
    result = await office.run(agent(looking_up(3)))
    assert not result.partial
    assert_accounted(await office.records())


@pytest.mark.parametrize("actor", [Meter, Tracer])
async def test_an_actor_that_is_down_fails_no_run_and_is_made_good_by_the_next_runtime(
    office, autojump_clock, monkeypatch, actor
):
    clerk = agent(ScriptedModel(looking_up(3), dialect="anthropic"))
    with monkeypatch.context() as patch:
        break_actor(patch, actor, 1000)
        result = await office.run(clerk)
    assert (result.text, result.partial) == ("Done.", actor is Meter)
    report = await reports.misses(office.journal, "s")
    total = (await reports.cost(office.journal, by="model")).total
    assert (total.unpriced, report.untraced) == ((4, 0) if actor is Meter else (0, 4))
    assert total.usage == result.usage

    autojump_clock.jump(120)
    await office.run(clerk)
    assert_accounted(await office.records())
    assert (await reports.cost(office.journal)).total.unpriced == 0
    assert (await reports.misses(office.journal, "s")).totals == ()


async def test_a_money_limit_stops_before_the_call_after_the_one_that_crossed_it(office):
    clerk = limited()
    with pytest.raises(wakeline.RunFailed, match=r"it cost 0\.27, and its limit on cost") as stop:
        await office.run(clerk)
    assert (stop.value.result.outcome, stop.value.result.cost) == ("limit", Decimal("0.27"))
    assert clerk.model.request_count == 3


async def test_a_money_limit_holds_across_a_restart_at_any_record(office, autojump_clock):
    with pytest.raises(wakeline.RunFailed):
        await office.run(limited())
    entries = await office.journal.read("s")
    async with office.open(limited()) as runtime:
        for length in range(2, len(entries)):
            await copy_prefix(office.journal, entries[:length], f"cut-{length}")
            session = runtime.session(f"cut-{length}")
            with pytest.raises(wakeline.RunFailed, match="limit on cost"):
                await session.wait()
            rents = of_kind("rent", await session.records())
            spent = [(rent.cost or rent.allowance).amount for rent in rents]
            assert sum(spent[:-1]) < Decimal("0.2") <= sum(spent)


async def test_under_a_money_limit_a_meter_that_is_down_stops_the_run(
    office, autojump_clock, monkeypatch
):
    break_actor(monkeypatch, Meter, 1000)
    clerk = limited()
    with pytest.raises(wakeline.RunFailed, match="the meter is down") as stop:
        await office.run(clerk)
    assert stop.value.result.partial and clerk.model.request_count == 1


async def test_a_money_limit_counts_an_attempt_without_usage_at_its_estimate(office):
    clerk = limited(lambda p: Reply(calls=[call("lookup", key=p.replies)], usage=None), "0.01")
    with pytest.raises(wakeline.RunFailed, match=r"cost an estimated 0\.01\d+, and its") as stop:
        await office.run(clerk)
    rents = await office.records("rent")
    assert [rent.allowance for rent in rents] == [usd(r.context * Decimal("3e-6")) for r in rents]
    assert len(rents) == 2 and stop.value.result.cost is None


async def test_a_money_limit_is_refused_up_front_if_any_model_has_no_price(office):
    unpriced = ScriptedModel("Hi.", name="unpriced")
    for clerk in (
        limited(unpriced),
        limited(fallbacks=[unpriced]),
        limited(tools=[agent(unpriced, "aide")]),
    ):
        with pytest.raises(wakeline.InvalidInput, match="scripted:unpriced has no price"):
            await office.run(clerk)
    assert await office.journal.sessions() == []

"""Cost and rent, summed from real sessions."""

import time
from decimal import Decimal

import apsw
import msgspec
import pytest

import wakeline
from tests.actors.subscribers.scenes import (
    BRIEFLY,
    NOON,
    SUMMARY,
    agent,
    idle_tool,
    looking_up,
    lookup,
    usd,
)
from wakeline import Usage, reports
from wakeline.reports import Period
from wakeline.testing import Reply, ScriptedModel, call
from wakeline_journal.records import Money

HOUR = 3600


def costing(cents, *calls):
    """A reply that costs this much from the model `spare`, at a dollar for a million tokens."""
    return Reply("Done.", calls, usage=Usage(cents * 10_000))


def spare(script, name="clerk", **options):
    return agent(ScriptedModel(script, name="spare", window=10**7), name, **options)


def cents(spend):
    return spend and sum(cost.amount * 100 for cost in spend.costs)


def outline(report):
    return [
        (depth, row.agent or row.name, row.run, cents(row.own), cents(row.total))
        for top in report.rows
        for depth, row in top.walk()
    ]


async def outline_of(office, *session, **options):
    return outline(await reports.cost(office.journal, *session, **options))


async def test_subagents_form_a_tree_and_are_billed_once(office, mock_clock):
    def leading(prompt):
        delegates = prompt.last.text == "Delegate."
        return costing(1, *[call("aide", task="Help.")] * delegates)

    def scouting(prompt):
        mock_clock.jump(HOUR)
        return costing(100)

    aide = spare(
        [costing(10, call("scout", task="Look.")), costing(20)],
        "aide",
        tools=[spare(scouting, "scout")],
    )
    result = await office.run(spare(leading, tools=[aide]), "Hello.", "Delegate.")
    await office.run(spare(costing(5), "other"), session="t")
    family = [(1, "aide", None, 30, 130), (2, "scout", None, 100, 100)]
    assert await outline_of(office) == [
        (0, "clerk", None, 3, 133),
        *family,
        (0, "other", None, 5, 5),
    ]
    assert await outline_of(office, "s", by="run") == [
        (0, "clerk", 1, 1, 1),
        (0, "clerk", 2, 2, result.cost * 100),
        (1, "aide", 1, 30, 130),
        (2, "scout", 1, 100, 100),
    ]
    assert await outline_of(office, by="model") == [(0, "scripted:spare", None, 138, 138)]
    [child] = await office.journal.sessions(parent="s")
    assert await outline_of(office, child.id) == [(0, "aide", None, 30, 130), (1, *family[1][1:])]
    later = await outline_of(office, "s", period=Period(NOON + HOUR))
    assert later == [(0, "clerk", None, 1, 21), (1, "aide", None, 20, 20)]


async def test_what_a_fork_inherited_is_shown_apart_and_never_billed_twice(office):
    async with office.open(spare([costing(1), costing(10), costing(100)])) as runtime:
        await runtime.session("s").run("One.")
        branch = await runtime.session("s").fork(id="branch")
        await branch.run("Two.")
        await (await branch.fork(id="twig")).run("Three.")
    report = await reports.cost(office.journal)
    rows = [(row.name, cents(row.own), cents(row.inherited)) for row in report.rows]
    assert rows == [("s", 1, None), ("branch", 10, 1), ("twig", 100, 11)]
    for by in "session", "run", "model", "day":
        total = (await reports.cost(office.journal, by=by)).total
        assert (total.attempts, total.costs) == (3, (usd("1.11"),))
    assert (await reports.rent(office.journal, "twig")).requests == 1


async def test_a_summary_is_billed_and_compaction_lowers_no_total(office):
    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return Reply(SUMMARY, usage=Usage(10_000))
        calls = [call("lookup", key=prompt.replies)] * (prompt.replies < 19)
        return Reply("On.", calls, usage=Usage(5000))

    clerk = agent(ScriptedModel(script, name="spare", window=20_000), compaction=BRIEFLY)
    async with office.open(clerk) as runtime:
        await runtime.session("s").run("Go.")
        assert (await runtime.session("s").compact()).kind == "summarized"
    assert await outline_of(office) == [(0, "clerk", None, 11, 11)]
    assert await outline_of(office, by="run") == [(0, "clerk", 1, 10, 10), (0, "clerk", None, 1, 1)]


async def test_what_is_unknown_is_counted_and_currencies_stay_apart(office, tmp_path):
    euros = tmp_path / "euros.json"
    euros.write_text('{"version":1,"currency":"EUR","models":{"spare":{"input":0.1,"output":0}}}')
    clerk = spare([Reply("1", usage=Usage(100, 300))] * 3 + [Reply("2", usage=None)])
    for prices in office.prices, euros, None, office.prices:
        await office.run(clerk, prices=prices)
    costs = Money(Decimal("0.00004"), "EUR"), usd("0.00013")
    for by in "session", "day":
        report = await reports.cost(office.journal, by=by)
        assert report.total == reports.Spend(4, Usage(300, 900), 0.75, costs, 2, 1)
        assert msgspec.json.decode(msgspec.json.encode(report), type=reports.CostReport) == report


async def test_days_and_periods_follow_the_zone(office, mock_clock):
    for amount, hours in (1, 0), (10, 4), (100, 8):  # at 12:00, 16:00 and 00:00 UTC
        mock_clock.jump(hours * HOUR)
        await office.run(spare(costing(amount)))

    async def days(*period):
        report = await reports.cost(office.journal, by="day", period=Period.of(*period))
        return {row.name[-2:]: cents(row.own) for row in report.rows}

    assert await days(None, None, "UTC") == {"01": 11, "02": 100}
    assert await days(None, None, "Asia/Tokyo") == {"01": 1, "02": 110}
    assert await days("2026-03-01", "2026-03-01", "UTC") == {"01": 11}
    assert await days("2026-03-02", None, "Asia/Tokyo") == {"02": 110}
    assert await days("2026-03-01T16:00", "2026-03-02T01:00+01:00", "UTC") == {"01": 10}
    assert await days("2026-03-03", None, "UTC") == {}


async def test_a_session_of_one_model_and_one_day_is_summed_unread(office, mock_clock, monkeypatch):
    await office.run(spare(costing(3)), "One.", "Two.")
    monkeypatch.delattr(type(office.journal), "select")
    for by, name in ("model", "scripted:spare"), ("day", "2026-03-01"), ("session", "s"):
        report = await reports.cost(
            office.journal, by=by, period=Period.of("2026-03-01", None, "UTC")
        )
        assert [(row.name, cents(row.own)) for row in report.rows] == [(name, 6)]


@pytest.fixture
def in_new_york(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def test_a_local_day_is_as_long_as_the_clocks_make_it(in_new_york):
    period = Period.of("2026-03-08", "2026-03-08")
    assert period.until - period.since == 23 * HOUR
    assert period.iso(period.since) == "2026-03-08T00:00:00-05:00"
    assert period.zone_name in ("local time (EST)", "local time (EDT)")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (("03/01/2026", None, None), "since takes a date or a time"),
        ((None, "9999-12-31", None), "until takes a date or a time"),
        (("2026-03-02", "2026-03-01", None), "must come before"),
        ((None, None, "Mars/Olympus"), "no time zone"),
        ((None, None, "../zone"), "no time zone"),
        ((None, None, ""), "no time zone"),
    ],
)
def test_a_period_that_makes_no_sense_is_refused(given, complaint):
    with pytest.raises(wakeline.InvalidInput, match=complaint):
        Period.of(*given)


async def test_a_damaged_session_is_named_and_the_others_are_summed(office):
    for session, amount in ("s", 1), ("t", 10):
        await office.run(spare(costing(amount)), "One.", "Two.", session=session)
    last = (await office.records("rent"))[-1].seq
    database = apsw.Connection(office.journal.location)
    database.execute("UPDATE records SET hash = x'00' WHERE session = 1 AND seq = ?", (last,))
    database.close()
    report = await reports.cost(office.journal, by="run")
    assert cents(report.total) == 20 and "damaged" in report.unreadable["s"]
    with pytest.raises(wakeline.JournalDamaged):
        await reports.cost(office.journal, "s", by="run")
    with pytest.raises(wakeline.UnknownSession):
        await reports.cost(office.journal, "nobody")


async def test_each_surface_pays_for_the_requests_that_carried_it(office):
    idle, late, fumbled = (idle_tool(name, required=["x"]) for name in ("idle", "late", "fumbled"))
    model = ScriptedModel(looking_up(2))
    await office.run(agent(model, tools=[lookup, idle, fumbled]))
    second = ScriptedModel(lambda p: "Done." if p.replies_since_user else call("fumbled"))
    await office.run(agent(second, tools=[lookup, idle, fumbled, late], instructions="12345"))
    report = await reports.rent(office.journal, "s")
    lines = {each.surface: each for each in report.surfaces}
    sent = sum(request.usage.input for request in model.requests + second.requests)
    paid = 3 * 2048 + 2 * 2
    assert report.surfaces[0] == reports.SurfaceRent("system:base", 2, 5, paid, paid / sent, None)
    assert {name: (line.requests, line.calls) for name, line in lines.items() if ":" in name} == {
        "system:base": (5, None),
        "tool:lookup": (5, 2),
        "tool:idle": (5, 0),
        "tool:fumbled": (5, 1),
        "tool:late": (2, 0),
    }
    assert report.unused == ("idle",)

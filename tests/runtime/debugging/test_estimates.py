"""What a session would have cost. The oracle is the session, really run the other way."""

import functools
from decimal import Decimal

import pytest
import trio.testing

import wakeline
from tests.rig import kinds_in, open_virtual
from tests.runtime.debugging.scenes import SUMMARY
from tests.shared_data import DATA, needs_data
from wakeline import debugging, keeping
from wakeline.testing import ScriptedModel, call

PRICES = """version = 1
currency = "EUR"
models.scripted = { input = %s, output = 15, cache_read = 0.3, cache_write = 3.75 }
"""


@wakeline.tool
async def fetch(n: int) -> str:
    """Fetch."""
    await trio.testing.wait_all_tasks_blocked()  # so that a summary always lands after this step
    return f"{n} " + "data " * 800


def script(prompt):
    if "Write a summary" in prompt.last.text:
        return SUMMARY + " detail" * 420  # about half of its budget, as an estimate takes it to be
    fetched = [int(m.text.split()[0]) for m in prompt.messages if m.role == "tool"]
    return "Done." if fetched[-1:] == [40] else call("fetch", n=max(fetched, default=0) + 1)


@pytest.fixture
def prices(tmp_path):
    (tmp_path / "prices.toml").write_text(PRICES % 3)
    return tmp_path / "prices.toml"


async def run(open_with, prices, id, dialect="anthropic", window=200_000, **options):
    model = ScriptedModel(script, dialect=dialect, window=window)
    agent = wakeline.Agent("a", model=model, instructions="Rules. " * 900, tools=[fetch], **options)
    async with open_with(agent, prices=prices) as runtime:
        result = await runtime.session(id).run("Go")
        return result, len(await kinds_in(runtime.session(id), "summarized", "dropped"))


@pytest.mark.parametrize(
    "change",
    [
        {"dialect": "chat"},
        {"window": 24_000},
        {"compaction": wakeline.Compaction(wakeline.SlidingWindow(6))},
        {"compaction": wakeline.Compaction(wakeline.TokenBudget(15_000))},
    ],
    ids=["model", "window", "sliding window", "token budget"],
)
async def test_an_estimate_is_near_what_the_change_really_costs(db, prices, change):
    # With commits in threads, the machine's load would decide at which step a summary lands.
    open_with = functools.partial(open_virtual, db)
    was, _ = await run(open_with, prices, "was")
    real, compactions = await run(open_with, prices, "real", **change)
    if "dialect" in change:
        change = {"model": ScriptedModel("", dialect="chat", window=200_000)}
    async with open_with() as runtime:
        found = await debugging.what_if(runtime.journal, "was", prices=prices, **change)
    assert found.recorded.tally.cost == was.cost != real.cost
    assert found.baseline.tally.cost == pytest.approx(was.cost, rel=Decimal("0.001"))
    assert found.estimate.tally.cost == pytest.approx(real.cost, rel=Decimal("0.12"))
    assert abs(found.estimate.compactions - compactions) <= 2  # real ones land a step late


async def test_other_prices_apply_to_the_recorded_usage_and_not_to_what_a_fork_inherits(
    open_with, prices
):
    was, _ = await run(open_with, prices, "was", dialect="chat")
    prices.write_text(PRICES % 4)
    async with open_with() as runtime:
        found = await debugging.what_if(runtime.journal, "was", prices=prices)
        await runtime.session("was").fork(id="branch")
        for change in {}, {"window": 24_000}:
            branch = await debugging.what_if(runtime.journal, "branch", prices=prices, **change)
            assert (branch.estimate.tally.attempts, branch.estimate.compactions) == (0, 0)
    assert found.estimate.tally.cost == was.cost + Decimal(was.usage.fresh_input) / 10**6


async def test_overflows_are_counted_and_no_price_is_not_a_price_of_zero(open_with, prices):
    await run(open_with, prices, "was")
    async with open_with() as runtime:
        found = await debugging.what_if(runtime.journal, "was", compaction=None, window=30_000)
        sizes = [rent.context for rent in await kinds_in(runtime.session("was"), "rent")]
    assert found.estimate.overflows == sum(size > 30_000 for size in sizes) > 0
    assert found.estimate.tally.cost is None


@needs_data
async def test_the_cache_model_gives_the_pi_sessions_own_bill(open_with):
    async with open_with() as runtime:
        [id] = await keeping.import_file(runtime.journal, DATA / "pi-coding-session.jsonl")
        found = await debugging.what_if(runtime.journal, id, model="anthropic:claude-haiku-4-5")
    billed = found.recorded.tally.cost
    assert found.baseline.tally.cost == pytest.approx(billed, rel=Decimal("0.01"))
    # Each of Haiku's rates is a third of Sonnet's.
    assert found.estimate.tally.cost == pytest.approx(billed / 3, rel=Decimal("0.01"))


async def test_a_smaller_window_caps_results_as_a_real_session_does(open_with, prices):
    @wakeline.tool
    async def dump() -> str:
        """Dump."""
        return "data " * 6000

    for id, window in ("was", 200_000), ("real", 16_000):
        model = ScriptedModel([call("dump"), "Done."], window=window)
        async with open_with(wakeline.Agent("a", model=model, tools=[dump])) as runtime:
            await runtime.session(id).run("Go")
    async with open_with(readonly=True) as runtime:
        found = await debugging.what_if(runtime.journal, "was", prices=prices, window=16_000)
    real = model.requests[-1].usage.input
    assert found.recorded.peak > real * 1.2
    assert found.estimate.peak == pytest.approx(real, rel=0.02)

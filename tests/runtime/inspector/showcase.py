"""Takes the picture in the docs, of a scripted session at example prices.

python -m tests.runtime.inspector.showcase docs/inspector.png
"""

import itertools
import sys
import tempfile
from pathlib import Path

import trio
from trio.testing import MockClock

import wakeline
from tests.rig import open_virtual
from tests.runtime.inspector.browser import open_chromium, open_ui
from wakeline.testing import Reply, ScriptedModel, call

SESSION = "checkout-latency"
PRICES = """
version = "example"
currency = "USD"
models.large = { input = 3, output = 15, cache_read = 0.3, cache_write = 3.75 }
models.small = { input = 1, output = 5, cache_read = 0.1, cache_write = 1.25 }
"""
RUNBOOK = "".join(f"Check {n}: compare each service with its baseline.\n" for n in range(450))
RULES = "You are on call for the shop.\nAsk before you change production.\n"
FREEZE = "A release freeze is in force: roll back, never forward.\n"
SUMMARY = "## Current work\nThe slow spans are in pricing.\n## Next steps\nRead its last deploy."
SERVICES = "gateway", "cart", "checkout", "pricing", "stock", "payments", "mail"


@wakeline.tool(readonly=True)
async def read_logs(service: str, minutes: int) -> str:
    """Read a service's latest log lines."""
    await trio.sleep(0.4)
    lines = range(40 + (minutes * 37 + len(service) * 53) % 170)
    return "".join(f"{service} GET /v2/items/{n * 7} 200 in {20 + n % 9} ms\n" for n in lines)


@wakeline.tool(readonly=True)
async def query_metrics(query: str) -> str:
    """Evaluate a query over the last hour."""
    await trio.sleep(0.2)
    return "release 418   3.1 queries per cart\nrelease 419  41.7 queries per cart"


@wakeline.tool(readonly=True)
async def list_alerts(team: str) -> str:
    """List the alerts that are firing."""
    return "none"


@wakeline.tool(approval=True)
async def roll_back(service: str, to_release: int, reason: str) -> str:
    """Put an earlier release back into production."""
    return "done"


def reading(count):
    services = itertools.islice(itertools.cycle(SERVICES), count)
    return [
        Reply("", [call("read_logs", service=s, minutes=5 + n)]) for n, s in enumerate(services)
    ]


def play(*replies):
    remaining = iter(replies)

    async def script(prompt):
        await trio.sleep(4)
        return SUMMARY if "Write a summary" in prompt.last.text else next(remaining)

    return script


def on_call(script, rules=RULES):
    review = play(
        call("read_logs", service="deploys", minutes=60),
        "Release 419 moved the discount lookup into the loop over items: one query for each.",
    )
    reviewer = wakeline.Agent(
        "reviewer",
        model=ScriptedModel(review, name="small", dialect="anthropic"),
        tools=[read_logs],
        description="Reads what a release changed.",
    )
    return wakeline.Agent(
        "on-call",
        model=ScriptedModel(script, name="large", dialect="anthropic", window=80_000),
        instructions=rules + RUNBOOK,
        tools=[read_logs, query_metrics, list_alerts, roll_back, reviewer],
    )


async def record(db):
    prices = db.with_name("prices.toml")
    await trio.Path(prices).write_text(PRICES)
    first = on_call(play(*reading(44), "The time goes in pricing, and it began with release 419."))
    async with open_virtual(db, first, prices=prices) as runtime:
        session = runtime.session(SESSION, context={"team": "payments", "incident": 2291})
        await session.run("Checkout is five times slower since this morning. Find out why.")
    await trio.sleep(95)
    script = play(
        Reply("I'll have the release reviewed.", [call("reviewer", task="What did 419 change?")]),
        call("query_metrics", query="db_queries_per_cart{service='pricing'} by (release)"),
        Reply(
            "Confirmed: 13 times the queries. There is a freeze, so I'll roll back.",
            [call("roll_back", service="pricing", to_release=418, reason="N+1 discount queries")],
        ),
    )
    async with open_virtual(db, on_call(script, RULES + FREEZE), prices=prices) as runtime:
        await runtime.session(SESSION).run("Confirm that, and fix it.")
        shapes = [each for each in await runtime.session(SESSION).records() if each.kind == "shape"]
    return next(shape.attempt for shape in reversed(shapes) if shape.miss)


def main(picture):
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "journal.db")
        missed = trio.run(record, db, clock=MockClock(autojump_threshold=0))
        with open_ui(db, SESSION) as ui, open_chromium() as browser:
            size = {"width": 1360, "height": 1000}
            page = browser.new_page(viewport=size, timezone_id="UTC")
            page.goto(f"{ui.link}&request={missed}")
            page.get_by_text("Why the cache missed").wait_for()
            page.locator(".input").last.evaluate("row => row.scrollIntoView()")
            page.screenshot(path=picture, animations="disabled")


if __name__ == "__main__":
    main(sys.argv[1])

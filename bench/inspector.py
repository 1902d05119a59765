"""How long the inspector takes to open a long session, and a long list, in Chromium.

    python -m bench.inspector JOURNAL

If the journal does not exist it is written first, by real sessions on a scripted model. Each figure
is the median of five loads of the page, each in a new browser context, from `wakeline ui`.
"""

import argparse
import itertools
import statistics
import time
from pathlib import Path

import trio

import wakeline
from tests.runtime.inspector.browser import open_chromium, open_ui
from wakeline.testing import ScriptedModel, call
from wakeline_journal import reader

ROUNDS = 5
RECORDS_PER_STEP = 7
SUMMARY = "## Current work\nReading.\n## Next steps\nRead on."
LONG = "&session=long"


@wakeline.tool(readonly=True)
async def read(page: int) -> str:
    """Read a page."""
    return f"Page {page}.\n" + "A line of the book, much like the one before it.\n" * 20


async def write_long(db: Path, records: int) -> None:
    pages = itertools.count(1)

    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return SUMMARY
        page = next(pages)
        return call("read", page=page) if page * RECORDS_PER_STEP < records else "The end."

    model = ScriptedModel(script, strict=False, window=128_000, keep_requests=False)
    agent = wakeline.Agent("reader", model=model, tools=[read], limits=wakeline.Limits(steps=None))
    async with wakeline.open_runtime(agent, journal=db) as runtime:
        await runtime.session("long").run("Read the book.")


async def write_many(db: Path, sessions: int) -> None:
    numbers = iter(range(sessions))

    async def ask(runtime: wakeline.Runtime) -> None:
        for number in numbers:
            await runtime.session(f"ticket-{number}").run(f"Where is order {number}?")

    model = ScriptedModel("It has shipped.", strict=False, keep_requests=False)
    async with (
        wakeline.open_runtime(wakeline.Agent("support", model=model), journal=db) as runtime,
        trio.open_nursery() as nursery,
    ):
        for _ in range(200):
            nursery.start_soon(ask, runtime)


def seconds_until(browser, link: str, selector: str) -> float:
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        began = time.perf_counter()
        page.goto(link, wait_until="commit")
        page.wait_for_function("wanted => document.querySelector(wanted)", arg=selector)
        return time.perf_counter() - began


async def length_and_last_reply(db: Path) -> tuple[int, int]:
    async with wakeline.open_journal(db, readonly=True) as journal:
        info = await journal.info("long")
        ended = await reader.record_at(journal, "long", info.overview.settled)
        return info.seq, ended.reply


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.inspector", description=__doc__)
    parser.add_argument("journal", type=Path)
    parser.add_argument("--size", type=int, default=100_000, help="records, and sessions")
    args = parser.parse_args()
    if not args.journal.exists():
        trio.run(write_long, args.journal, args.size)
        trio.run(write_many, args.journal, args.size)
    records, reply = trio.run(length_and_last_reply, args.journal)
    sights = {
        "The list": ("", "tbody tr"),
        "A search that finds the oldest session": ("&search=long", "tbody tr"),
        f"A session of {records:,} records: its timeline": (LONG, ".row"),
        "Its whole chart": (LONG, ".plot .bars"),
        "Its cost, misses and rent": (LONG, "[aria-label=Rent]"),
        "What the model saw in its last request": (f"{LONG}&request={reply}", ".verdict"),
    }
    with open_ui(args.journal) as ui, open_chromium() as browser:
        for title, (place, selector) in sights.items():
            times = [seconds_until(browser, ui.link + place, selector) for _ in range(ROUNDS)]
            print(f"{title}: {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()

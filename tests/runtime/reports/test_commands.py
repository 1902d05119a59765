"""`cost`, `why` and `compact`, and what other commands say of money and of the context."""

import contextlib
import csv
import io
import re

import pytest
import trio

import wakeline
from tests.actors.subscribers.scenes import (
    BRIEFLY,
    MANUAL,
    NOON,
    SUMMARY,
    agent,
    idle_tool,
    looking_up,
    lookup,
)
from tests.runtime.cli.driver import Cli
from wakeline import Usage
from wakeline.testing import Reply, ScriptedModel, call, serve_provider

FORMULA = '=HYPERLINK("x"),\x1b[2J'


@pytest.fixture
def cli(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cli(tmp_path, stack)


def record(cli, prices, clerk, play):
    async def main():
        options = {"journal": cli.journal, "prices": prices, "clock": lambda: NOON}
        async with wakeline.open_runtime(clerk, **options) as runtime:
            return await play(runtime)

    return trio.run(main)


def rows_of(output):
    return [re.split(r"  +", line.strip()) for line in output.splitlines()]


def test_cost_is_a_tree_as_a_table_as_json_and_as_csv_and_so_is_ls(cli, prices):
    aide = agent(ScriptedModel("Here.", name="unpriced"), "aide", instructions="", tools=[])
    used = Usage(10_000, 30_000, output=1000)  # 30,000 + 9,000 + 15,000 millionths
    script = [Reply(calls=[call("aide", task="Help")], usage=used), Reply("Done.", usage=used)]
    clerk = agent(script, tools=[aide, idle_tool("idle")])
    record(cli, prices, clerk, lambda runtime: runtime.session(FORMULA).run("Go."))
    shown = FORMULA.replace("\x1b", "\\x1b")

    table = cli("cost", FORMULA).out
    _, parent, child, total, *_ = rows_of(table)
    assert parent == [shown, "2", "80,000", "75.0%", "2,000", "0.1080 USD", "at least 0.1080 USD"]
    assert child[0].startswith("└ child-") and child[-2:] == ["unknown", "1 unpriced"]
    assert total[-2:] == ["at least 0.1080 USD", "1 unpriced"]
    assert table.endswith("Paid for on every request and never called: idle\n")

    parent, child = csv.DictReader(io.StringIO(cli("cost", "--csv").out))
    assert parent["session"] == child["parent"] == f"'{shown}"
    assert (parent["cost_USD"], child["cost_USD"], child["unpriced"]) == ("0.108", "", "1")

    day = "--by", "day", "--since", "2026-03-02", "--zone", "Pacific/Auckland"
    [report] = cli("cost", "--json", *day).json
    assert (report["since"], report["zone"]) == ("2026-03-02T00:00:00+13:00", "Pacific/Auckland")
    assert report["rows"][0]["own"]["costs"] == [{"amount": "0.108", "currency": "USD"}]

    _, parent, child = rows_of(cli("ls", "--limit", "1").out)
    assert (parent[0], child[0][:8], child[2]) == (shown, "└ child-", "aide")


def test_why_shows_the_diff_as_text_and_the_totals(cli, prices):
    model = ScriptedModel("Done.", dialect="anthropic")
    for description in "Old.", "New\x1b[2J.":
        clerk = agent(model, tools=[idle_tool("search", description)])
        record(cli, prices, clerk, lambda runtime: runtime.session("s").run("Go."))
    told = cli("why", "s").out
    assert re.match(
        r'request \d+ paid again .* \(\$0\.0071\): tool "search" changed its desc', told
    )
    assert "    -Old.\n    +New\\x1b[2J.\n" in told
    assert ["part moved", "1", f"{model.requests[0].usage.input:,}", "0.0071 USD"] in rows_of(told)
    [one] = cli("why", "s", told.split()[1], "--json").json
    assert (one["cause"], one["changes"][0]["part"]) == ("part_moved", "tool:search")


def test_show_marks_what_left_the_context_and_what_is_hidden(cli, prices):
    async def play(runtime):
        session = runtime.session("s")
        await session.run("Go.")
        summarized = await session.compact()
        await session.hide(2)
        return summarized, [r.seq for r in await session.records() if r.kind == "tool_returned"]

    model = ScriptedModel(looking_up(8), window=8000)
    clerk = agent(model, instructions="", compaction=BRIEFLY, tools=[lookup])
    summarized, results = record(cli, prices, clerk, play)
    shown = cli("show", "s").out
    left = [int(seq) for seq in re.findall(r"~(\d+)  result", shown)]
    assert left == [seq for seq in results if seq <= summarized.cut.last] and 0 < len(left) < 8
    assert f"left the context at record {summarized.seq}, 2026-03-01" in shown
    assert "(manual; summarized by scripted:scripted)" in shown
    assert re.search(r"~2  user +Go\.\n +hidden +at record \d+", shown)


def serve(cli, script):
    provider = cli.stack.enter_context(serve_provider(script, window=12_000, tell_window=True))
    return provider, ["--model", "openai-chat:scripted", "--base-url", provider.url]


def test_compact_says_what_came_of_it(cli):
    summaries = [SUMMARY, "No headings."]

    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return summaries.pop()
        return call("read", path=f"{prompt.replies}.txt") if prompt.replies < 9 else "Done."

    for number in range(9):
        cli.write(f"{number}.txt", MANUAL[:1500])
    _, flags = serve(cli, script)
    cli("run", "Read them.", "--session", "s", *flags)
    again = cli("compact", "s", code=1).command("compact")
    assert "the summary was rejected: it lacks the section" in cli.paste(again, code=4).out
    [outcome] = cli("compact", "s", "--json", *flags).json
    assert (outcome["kind"], outcome["summary"]) == ("summarized", SUMMARY)


def test_compact_sets_no_unfinished_work_going(cli, prices):
    provider, flags = serve(cli, "Done.")
    cli("run", "One.", "--session", "s", *flags)
    cli("send", "s", "Two.")
    assert "has unfinished work" in cli("compact", "s", *flags, code=1).err
    assert provider.request_count == 1


def test_a_run_takes_a_price_file_a_money_limit_and_the_folders_notes(cli, prices):
    def script(prompt):
        return Reply(calls=[call("read", path=str(prompt.replies))], usage=Usage(1000, output=1000))

    cli.write("AGENTS.md", "Use tabs.")
    provider, flags = serve(cli, script)
    assert "has no price" in cli("run", "Go.", "--max-cost", "0.03", *flags, code=1).err
    stopped = cli("run", "Go.", "--max-cost", "0.03", "--prices", prices, *flags, code=5)
    assert "it cost 0.036, and its limit on cost is 0.03" in stopped.err
    assert f"--max-cost 0.03 --prices {prices}" in stopped.command("resume")
    assert provider.requests[0].prompt.system.endswith("Use tabs.")

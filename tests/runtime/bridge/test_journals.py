"""Reports, debugging and keeping give the same answers under Trio, asyncio or no loop."""

import asyncio
import contextlib
import io
import sys

import pytest
import trio
import trio.lowlevel

import wakeline
from wakeline import debugging, keeping, reports
from wakeline.bridge.journals import on_any_loop
from wakeline.testing import ScriptedModel, call


@wakeline.tool
def lookup() -> str:
    """Look it up."""
    return "shipped"


def agent():
    model = ScriptedModel(lambda prompt: "Done." if prompt.replies % 2 else call("lookup"))
    return wakeline.Agent("a", model=model, tools=[lookup])


@pytest.fixture
def recorded(db):
    with wakeline.open_blocking_runtime(agent(), journal=db) as runtime:
        runtime.session("s").run("Where is it?")
        return [r.seq for r in runtime.session("s").records() if r.kind == "model_called"]


QUESTIONS = {
    "cost": lambda journal, seqs: reports.cost(journal, "s"),
    "rent": lambda journal, seqs: reports.rent(journal, "s"),
    "misses": lambda journal, seqs: reports.misses(journal, "s"),
    "explain": lambda journal, seqs: reports.explain(journal, "s", seqs[1]),
    "request_body": lambda journal, seqs: debugging.request_body(journal, "s", seqs[0]),
    "request_diff": lambda journal, seqs: debugging.request_diff(journal, "s", *seqs),
    "replay": lambda journal, seqs: debugging.replay(journal, "s"),
    "replay_agent": lambda journal, seqs: debugging.replay_agent(journal, "s", agent()),
    "what_if": lambda journal, seqs: debugging.what_if(journal, "s", window=50_000),
    "matching": lambda journal, seqs: keeping.matching(journal),
    "info": lambda journal, seqs: journal.info("s"),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_an_answer_is_the_same_on_each_loop(db, recorded, name):
    async def ask():
        async with wakeline.open_journal(db, readonly=True) as journal:
            return await QUESTIONS[name](journal, recorded)

    with wakeline.open_journal(db, readonly=True) as journal:
        assert QUESTIONS[name](journal, recorded) == asyncio.run(ask()) == trio.run(ask)


def test_an_export_under_asyncio_imports_and_verifies_with_no_loop(db, recorded, tmp_path):
    async def export():
        async with wakeline.open_runtime(journal=db) as runtime:
            return b"".join([line async for line in keeping.export(runtime.journal, "s")])

    with wakeline.open_journal(tmp_path / "copy.db") as journal:
        assert keeping.import_file(journal, io.BytesIO(asyncio.run(export()))) == ["s"]
        assert [found.problem for found in keeping.verify(journal)] == [None]


def test_errors_arrive_bare(db, recorded):
    async def ask():
        async with wakeline.open_journal(db) as journal:
            await reports.rent(journal, "missing")

    with pytest.raises(wakeline.UnknownSession):
        asyncio.run(ask())
    with pytest.raises(wakeline.UnknownSession), wakeline.open_journal(db) as journal:
        list(keeping.export(journal, "missing"))


def test_a_runtime_runs_on_a_journal_that_is_already_open(db):
    async def run():
        async with (
            wakeline.open_journal(db) as journal,
            wakeline.open_runtime(agent(), journal=journal) as runtime,
        ):
            await runtime.session("s").run("One")

    asyncio.run(run())
    with wakeline.open_journal(db) as journal:
        with wakeline.open_blocking_runtime(agent(), journal=journal) as runtime:
            runtime.session("s").run("Two")
            assert reports.cost(runtime.journal, "s") == reports.cost(journal, "s")
        assert journal.info("s").overview.tally.attempts == 4


def test_an_exit_in_a_callback_reaches_its_caller_and_leaves_the_journal_open(db, recorded):
    with wakeline.open_journal(db) as journal:
        with pytest.raises(SystemExit):
            debugging.replay(journal, "s", progress=lambda *_: sys.exit())
        assert journal.info("s").id == "s"


def test_leaving_an_iterator_early_closes_it_on_the_journals_loop(db):
    closed = []

    @on_any_loop
    async def endless(journal):
        try:
            while True:
                yield await trio.sleep(0.01)
        finally:
            await trio.lowlevel.checkpoint()
            closed.append(True)

    async def leave():
        async with wakeline.open_journal(db) as journal:
            async with contextlib.aclosing(endless(journal)) as items:
                await anext(items)
            assert closed == [True]

    asyncio.run(leave())
    with wakeline.open_journal(db) as journal:
        with contextlib.closing(endless(journal)) as items:
            next(items)
        assert closed == [True, True]


def test_a_backup_and_an_export_take_plain_values(db, recorded, tmp_path):
    with wakeline.open_journal(db) as journal:
        journal.backup(str(tmp_path / "copy.db"))
    with wakeline.open_journal(tmp_path / "copy.db") as copy:
        text = b"".join(keeping.export(copy, "s", redact=True, secrets=["shipped"]))
    assert b"Where is it?" in text and b"shipped" not in text

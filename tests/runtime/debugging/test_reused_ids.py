"""A session is deleted while it is being read, and another takes its id."""

import contextlib
import itertools
import types

import pytest

import wakeline
from tests.runtime.debugging.scenes import PNG, clerk, exported
from wakeline import debugging, keeping, reports
from wakeline.cli.commands import show
from wakeline.inspector.outline import outline
from wakeline.inspector.requests import view_request
from wakeline.testing import call

READS = "info", "read", "select", "inbox", "snapshot", "blob", "delivered"


class Overtaken:
    """A journal in which `replace` happens just before one of the reads."""

    def __init__(self, journal, reads, replace):
        self.journal, self.left, self.replace = journal, reads, replace

    def __getattr__(self, name):
        async def read(*args, **options):
            self.left -= 1
            if self.left == -1:
                await self.replace()
            return await getattr(self.journal, name)(*args, **options)

        return read if name in READS else getattr(self.journal, name)


async def scan() -> list:
    """Scan."""
    return ["A page.", wakeline.Attachment(PNG)]


OLD = clerk([call("scan"), "Scanned."], "old", instructions="Scan it.", tools=[scan])
NEW = clerk("Hello.", "new")


async def verified(journal):
    return [found async for found in keeping.verify(journal, "s")]


READERS = {
    "verify": lambda journal, seq: verified(journal),
    "export": lambda journal, seq: exported(journal, "s"),
    "redact": lambda journal, seq: lines_in(exported(journal, "s", redact=True)),
    "explain": lambda journal, seq: reports.explain(journal, "s", seq),
    "misses": lambda journal, seq: reports.misses(journal, "s"),
    "rent": lambda journal, seq: reports.rent(journal, "s"),
    "request": lambda journal, seq: debugging.request_body(journal, "s", seq),
    "rehearse": lambda journal, seq: debugging.replay_agent(journal, "s", OLD),
    "whatif": lambda journal, seq: debugging.what_if(journal, "s", window=5000),
    "outline": lambda journal, seq: outline(journal, "s", 0),
    "inspect": lambda journal, seq: view_request(journal, "s", seq),
}


async def lines_in(export):
    """Each redaction has a salt of its own, so two are alike only in their outline."""
    return (await export).count(b"\n")


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
async def test_a_reader_gives_the_session_that_it_found_or_says_that_it_is_gone(open_with, reader):
    async def replace():
        await runtime.delete("s")
        await runtime.session("s", NEW).run("Hi")

    async with open_with(OLD, NEW) as runtime:
        for reads in itertools.count(1):
            session = runtime.session("s", OLD)
            await session.run("Go")
            seq = [r.seq for r in await session.records() if r.kind == "model_called"][-1]
            whole = await reader(runtime.journal, seq)
            journal = Overtaken(runtime.journal, reads, replace)
            with contextlib.suppress(wakeline.UnknownSession):
                assert await reader(journal, seq) == whole
            if journal.left >= 0:
                break
            await runtime.delete("s")
    assert reads > 1


async def test_show_does_not_follow_on_into_a_reused_id(open_with, db, monkeypatch, capsys):
    async def replace(seconds):
        assert (await runtime.session("s").info()).agent == "old"
        await runtime.delete("s")
        for _ in range(5):
            await runtime.session("s", NEW).run("Hi")

    monkeypatch.setattr(show, "trio", types.SimpleNamespace(sleep=replace))
    async with open_with(OLD, NEW) as runtime:
        await runtime.session("s", OLD).run("Go")
        with pytest.raises(wakeline.UnknownSession):
            await show.show("s", follow=True, journal=str(db))
    shown = capsys.readouterr().out
    assert "Scanned." in shown and "Hello." not in shown

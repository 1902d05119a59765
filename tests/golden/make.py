"""Writes the golden journal of the present format, with every kind of record, and its requests.

`python -m tests.golden.make` is for a new format. The files of a released one are never written
again: they stand for what users have stored.
"""

import json
import shutil
import tempfile
from pathlib import Path

import trio
from trio.testing import MockClock

import wakeline
from tests.rig import open_virtual, until
from wakeline import Agent, Defer, Hook, Note, Refuse, Retry, Usage, tool
from wakeline.testing import Failure, Reply, ScriptedModel, call
from wakeline_journal.records.codec import FORMAT

FOLDER = Path(__file__).parent
SUMMARY = "## Current work\nReading pages.\n## Next steps\nRead on."
PICTURE = wakeline.Attachment(b"\x89PNG\r\n\x1a\n" + bytes(32), "lamp.png")


@tool(readonly=True, pinned=True)
async def read(size: int) -> str:
    """Read a page."""
    return "nul \0, line \u2028, wave \U0001f30a ".ljust(size, ".")


@tool(approval=True)
async def refund(cents: int) -> list:
    """Pay money back."""
    return ["refunded", PICTURE]


@tool
async def ask(question: str) -> None:
    """Ask a person."""
    raise Defer(question)


async def screen(said):
    if said.text == "forbidden":
        raise Refuse("not that")
    if said.text == "unreadable":
        raise ConnectionError("the moderator is down")


class Auditor:
    name, kinds, pure = "auditor", ["run_ended"], True

    def react(self, session, record):
        return Note(record.outcome)


class Stage:
    """Models that say what the story has lined up for them."""

    def __init__(self):
        self.lines, self.summaries = [], []
        names = "anthropic", "responses", "chat"
        self.models = [ScriptedModel(self.speak, name=n, dialect=n, window=3000) for n in names]

    def speak(self, prompt):
        if "Write a summary" in prompt.last.text:
            return self.summaries.pop(0) if self.summaries else SUMMARY
        return self.lines.pop(0) if self.lines else "Done."

    def agent(self):
        first, *rest = self.models
        return Agent(
            "shop",
            model=first,
            fallbacks=rest,
            instructions="Help.",
            tools=[read, refund, ask, Agent("clerk", model=first)],
            hooks=[Hook(input=screen)],
            retry=Retry(attempts=1),
        )


async def story(session, stage):
    async def turn(*lines, **options):
        stage.lines += lines
        try:
            return await session.run("Go on.", **options)
        except wakeline.RunFailed:
            return await session.retry()

    thinking = Reply(
        "Let me see.", [call("read", size=60), call("refund", cents=5)], reasoning="Hm."
    )
    [pending] = (await turn(thinking, attachments=[PICTURE], id="first")).pending
    await session.send("Be quick.", "next_step", source="monitor")
    await session.approve(pending.id, by="billing")
    await session.wait()
    await session.compact()
    await turn(Failure(429), Reply("Second.", reasoning="Hm."))
    await turn(
        Failure(429), Failure(429), Reply("Third.", reasoning="Hm.", usage=Usage(9, output=1))
    )
    await turn(Failure(400, cause="reasoning"), Failure(400, cause="media"), attachments=[PICTURE])
    await turn(Reply("It breaks", stop="length"))
    await turn(call("clerk", task="File it."), "Filed.")
    await turn(call("ask", question="Which?"))
    await session.cancel()
    await session.send("forbidden")
    await session.send("unreadable", id="held")
    await until(session, "input_held")
    await session.cancel("held")
    await session.hide(2)
    stage.summaries += [""] * 3
    await turn(*[call("read", size=1600 + number) for number in range(8)])
    await trio.sleep(61)
    await turn(*[call("read", size=1700 + number) for number in range(6)])
    await (await session.fork(12, id="fork")).run("And here?")
    await turn(call("refund", cents=7))


async def main(journal):
    stage = Stage()
    async with open_virtual(journal, stage.agent(), subscribers=[Auditor()]) as runtime:
        await story(runtime.session("ticket", context={"tenant": "acme"}), stage)
    async with open_virtual(journal) as sender:
        await sender.session("ticket").send("Unread.", id="unread")
    return [request.body.decode() for model in stage.models for request in model.requests]


if __name__ == "__main__":
    if (FOLDER / f"format-{FORMAT}.sqlite").exists():
        raise SystemExit(f"format {FORMAT} has its files; delete them only if it is unreleased")
    with tempfile.TemporaryDirectory() as scratch:
        bodies = trio.run(main, Path(scratch, "db"), clock=MockClock(autojump_threshold=0))
        shutil.copyfile(Path(scratch, "db"), FOLDER / f"format-{FORMAT}.sqlite")
    (FOLDER / f"format-{FORMAT}.requests.json").write_text(json.dumps(bodies, indent=0) + "\n")

"""Sessions to debug, and ways to move and to spoil them."""

import contextlib
import io
import re

import apsw

import wakeline
from wakeline import keeping
from wakeline.testing import Failure, Reply, ScriptedModel, call

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
TRICKY = 'a\u2028b\x7f\u202e \\u2028 \\\\u007f é 🙂 ,"hash":"00"}\r\n'
SUMMARY = "## Current work\nReading.\n## Next steps\nRead on."
DIALECTS = ["chat", "responses", "anthropic"]


@wakeline.tool(readonly=True)
async def read(page: int) -> list:
    """Read a page."""
    text = f"Page {page}. {TRICKY}" + "word " * (900 if page == 2 else 300)
    return [text, wakeline.Attachment(PNG, "scan.png")] if page == 1 else [text]


def reader(prompt):
    if "Write a summary" in prompt.last.text:
        # Refused at first, so that the next is asked for alone.
        return SUMMARY if len(prompt.messages) == 1 else "No."
    pages = re.findall(r"Page (\d+)\.", " ".join(m.text for m in prompt.messages))
    page = int(pages[-1]) + 1 if pages else 1
    if page % 12 == 0 and prompt.replies_since_user:
        return "Done."
    return Reply(f"On to {page}.", [call("read", page=page)], reasoning="Hm.")


async def eventful(runtime_on, provider, dialect):
    """Tools, a steer, retries, a fallback, attachments, compactions and a `hide`."""
    steered = []

    async def steer(call, text):
        if not steered:
            steered.append(await session.send("Take care.", lane="next_step"))

    models = [provider.model(dialect, name, window=7000) for name in ("first", "second")]
    agent = wakeline.Agent(
        "reader",
        model=models[0],
        fallbacks=models[1:],
        instructions="Read the book.",
        tools=[read],
        hooks=[wakeline.Hook(result=steer)],
        retry=wakeline.Retry(attempts=2, delay=0),
    )
    async with runtime_on(agent) as runtime:
        session = runtime.session("book")
        await session.run(TRICKY, attachments=[wakeline.Attachment(PNG)])
        await session.hide([m for m in await session.messages() if m.role == "tool"][-1].seq)
        await session.compact()


def flaky(script):
    """The first request fails once. At page 3, the first model fails until the second is asked."""
    seen = []

    def play(prompt):
        seen.append(prompt)
        is_down = prompt.model == "first" and "Page 3." in prompt.last.text
        return Failure(503, retry_after=0) if len(seen) == 1 or is_down else script(prompt)

    return play


def clerk(script, name="clerk", dialect="chat", **options):
    return wakeline.Agent(name, model=ScriptedModel(script, dialect=dialect), **options)


async def exported(journal, *session, **options):
    return b"".join([line async for line in keeping.export(journal, *session, **options)])


async def imported(journal, data, **options):
    return await keeping.import_file(journal, io.BytesIO(data), **options)


def sql(db, statement, *values):
    with contextlib.closing(apsw.Connection(str(db))) as database:
        return list(database.execute(statement, values))

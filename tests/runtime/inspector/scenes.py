"""Sessions to look at."""

import base64
import contextlib
import itertools

import apsw

import wakeline
from tests.rig import Gate, crash_at, until
from tests.runtime.server import agents
from wakeline.testing import Failure, Reply, ScriptedCall, ScriptedModel, call

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw==")
PDF = b"%PDF-1.4\n<script>pwned = 1</script>"
SUMMARY = "## Current work\nReading.\n## Next steps\nRead on."
ACCOUNT = 12345678901234567891
DISGUISED = "invoice\u202efdp.exe\u200b\u00a0\r\x1b\U000e0041"


def markup(field):
    return f"\"'></pre><img src=x onerror=pwned=1>&amp;{field}"


def paging(steps):
    pages = itertools.count(1)

    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return SUMMARY
        return call("read", page=page) if (page := next(pages)) <= steps else "The end."

    return script


@wakeline.tool(readonly=True)
async def read(page: int) -> str:
    """Read a page."""
    return f"Page {page}.\n" + "A line of the book.\n" * 60 + f"The foot of page {page}."


async def book(db):
    """A compaction, a hidden result, and then a change of the instructions."""
    model = ScriptedModel(paging(12), dialect="anthropic")
    prices = db.with_name("prices.toml")
    prices.write_text('version = "1"\ncurrency = "USD"\nmodels.scripted = {input = 3, output = 15}')
    agent = wakeline.Agent(
        "reader",
        model=model,
        instructions="Read on.\n" * 600,
        tools=[read],
        compaction=wakeline.Compaction(tail_tokens=0),
    )
    async with wakeline.open_runtime(agent, journal=db, prices=prices) as runtime:
        session = runtime.session("book")
        await session.run("Read the book.")
        await session.compact()
        await session.hide((await session.messages())[-2].seq)
        await session.run("Again.")
    hurried = agent.replace(instructions="Hurry.\n" + agent.instructions)
    async with wakeline.open_runtime(hurried, journal=db, prices=prices) as runtime:
        await runtime.session("book").run("Once more.")


async def long(db):
    model = ScriptedModel(paging(400), strict=False, window=30_000, keep_requests=False)
    agent = wakeline.Agent("reader", model=model, tools=[read], limits=wakeline.Limits(steps=None))
    async with wakeline.open_runtime(agent, journal=db) as runtime:
        await runtime.session("long").run("Read the long book.")


async def desk(db, **messages):
    """For each session, what `tests.runtime.server.agents` is told."""
    async with wakeline.open_runtime(agents.support(), journal=db) as runtime:
        for session, text in messages.items():
            with contextlib.suppress(wakeline.RunFailed):
                await runtime.session(session).run(text)


async def interrupted(db, session):
    gate = Gate()

    @wakeline.tool
    async def pay() -> str:
        """Pay."""
        await gate()

    agent = wakeline.Agent("payer", model=ScriptedModel([call("pay"), "Paid."]), tools=[pay])
    opening = wakeline.open_runtime(agent, journal=db)
    await crash_at(gate, opening, lambda runtime: runtime.session(session).send("Pay."))
    async with wakeline.open_runtime(agent, journal=db) as runtime:
        await runtime.session(session).wait()


async def delegated(db):
    """An approval, with arguments in disguise, two subagents down."""
    wire = wakeline.Tool("wire", "Wire money.", {"type": "object"}, lambda **_: "", approval=True)
    agent = wakeline.Agent(
        "teller", model=ScriptedModel([call("wire", file=DISGUISED, to=ACCOUNT)]), tools=[wire]
    )
    for name in "clerk", "director":
        model = ScriptedModel([call(agent.name, task=f"From the {name}.")])
        agent = wakeline.Agent(name, model=model, tools=[agent])
    async with wakeline.open_runtime(agent, journal=db) as runtime:
        await runtime.session("delegated").run("Pay the invoice.")


async def damaged(db):
    await desk(db, damaged="look around")
    with contextlib.closing(apsw.Connection(str(db))) as database:
        database.execute(
            "UPDATE records SET body = CAST('{}' AS BLOB)"
            " WHERE seq = 6 AND session = (SELECT number FROM sessions WHERE id = 'damaged')"
        )


def _hostile_tools():
    async def fetch(**_):
        files = [(PIXEL, markup("picture")), (PDF, markup("document"))]
        text = f"{markup('result')}{' ' * 500}{markup('whole')}{' ' * 500}."
        return [text, *(wakeline.Attachment(*file) for file in files)]

    async def crash(**_):
        raise RuntimeError(markup("exception"))

    async def ask(**_):
        raise wakeline.Defer(markup("payload"))

    schema = {"type": "object"}
    helper = wakeline.Agent(markup("subagent"), model=ScriptedModel(markup("subagent's answer")))
    return [
        *(wakeline.Tool(f.__name__, markup("description"), schema, f) for f in (fetch, crash, ask)),
        wakeline.Tool("send", "Send.", schema, fetch, approval=True),
        helper.as_tool("helper"),
    ]


class _Notary:
    name, kinds = markup("subscriber"), ("run_started",)

    def react(self, session, record):
        return wakeline.Note(markup("note"))


async def hostile(db):
    """Markup in every text that a journal holds."""
    arguments = {markup("key"): markup("argument")}
    calls = [call("fetch"), call("crash"), call("helper", task=markup("task")), call("send")]
    calls.append(ScriptedCall(markup("tool"), markup("raw arguments")))
    lines = iter(
        [
            Reply(markup("reply"), calls, reasoning=markup("reasoning")),
            "x" * 30_000,
            *["Noted."] * 4,
            Reply("", [call("ask"), call("send", **arguments)]),
        ]
    )

    def script(prompt):
        return SUMMARY + markup("summary") if "Write a summary" in prompt.last.text else next(lines)

    agent = wakeline.Agent(
        markup("agent"),
        model=ScriptedModel(Failure(503, markup("failure"), retry_after=0), name="down"),
        fallbacks=[ScriptedModel(script, name=markup("model"), dialect="anthropic")],
        retry=wakeline.Retry(attempts=1),
        instructions=markup("instructions"),
        tools=_hostile_tools(),
        result_cap=300,
        compaction=wakeline.Compaction(tail_steps=1, tail_tokens=0),
    )
    async with wakeline.open_runtime(agent, journal=db, subscribers=[_Notary()]) as runtime:
        context = {markup("label"): "1", "k": markup("context")}
        session = runtime.session(markup("id") + "/?#%", context=context)
        [item] = (await session.run(markup("message"))).pending
        await session.deny(item.id, markup("reason"), by=markup("by"))
        await until(session, "run_ended")
        for _ in range(4):
            await session.run("Note this.", source=markup("source"))
        await session.compact()
        await session.run("Send it.")
    return session.id

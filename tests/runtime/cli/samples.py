"""Agents and journals for the command line to work on."""

import contextlib

import trio

import wakeline
from wakeline.testing import ScriptedModel

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b1m\rover\b \u202egnp.exe [bold]x[/bold] \u2028\x85\0\x7f"
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c6360606060000000050001a5f645400000000049454e44ae426082"
)

OFFICE = '''
import pathlib
import trio
import wakeline
from wakeline.testing import ScriptedModel

HERE = pathlib.Path(__file__).parent

@wakeline.tool
async def pay(to: str) -> str:
    """Pay someone. It returns once the bank confirms."""
    with (HERE / "payments").open("a") as payments:
        print(to, file=payments)
    while not (HERE / "confirmed").exists():
        await trio.sleep(0.01)
    return "paid"

@wakeline.tool
def ask(question: str) -> str:
    """Ask the user."""
    raise wakeline.Defer({"question": question})

agent = wakeline.Agent("office", model=ScriptedModel("Its own model."), tools=[pay, ask])
'''


def office(cli):
    """The flags for an agent that pays and asks."""
    cli.write("office.py", OFFICE)
    return "--agent", "office.py:agent"


def has_paid(cli):
    payments = cli.folder / "payments"
    return payments.exists() and payments.read_text().split()


def is_plain(text):
    return text.replace("\n", "").replace("\t", "").isprintable()


def fill(cli, script, sessions, *, tools=(), attachments=(), text="Hello"):
    """Run one message in each session. `sessions` maps their ids to their contexts."""
    agent = wakeline.Agent("clerk", model=ScriptedModel(script), tools=tools)

    async def run():
        async with wakeline.open_runtime(agent, journal=cli.journal) as runtime:
            for id, context in sessions.items():
                with contextlib.suppress(wakeline.RunFailed):
                    await runtime.session(id, agent, context).run(text, attachments=attachments)

    trio.run(run)


def records(cli, session, kind):
    async def read():
        async with wakeline.open_runtime(journal=cli.journal, readonly=True) as runtime:
            return await runtime.session(session).records()

    return [record for record in trio.run(read) if record.kind == kind]

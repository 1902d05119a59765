"""A small application, for tests to run in processes of its own and to kill."""

import os
import resource
import signal
import sys
import time
from pathlib import Path

import trio

import wakeline
from wakeline.testing import ScriptedModel, call

EFFECTS = Path(os.environ["WAKELINE_JOURNAL"]).with_name("effects")


def pay(bill: str, context: wakeline.ToolContext) -> str:
    """Pay a bill."""
    with EFFECTS.open("a") as effects:
        effects.write(f"{context.session} {bill.splitlines()[-1]}\n")
    if "slow" in bill:
        os.write(1, b"paying\n")
        time.sleep(100)
    return "x" * int(os.environ.get("RESULT_SIZE", "10"))


def script(prompt):
    return f"paid {prompt.user_text}" if prompt.results else call("pay", bill=prompt.user_text)


def is_large(each):
    return each.arguments["bill"].startswith("large")


AGENT = wakeline.Agent(
    "clerk",
    model=ScriptedModel(script, keep_requests=False),
    tools=[wakeline.tool(pay, approval=is_large)],
    compaction=wakeline.Compaction(wakeline.SlidingWindow(10)),
)
THREE = [call("clerk", task=f"slow {name}") for name in "abc"]
LEAD = wakeline.Agent("lead", model=ScriptedModel([THREE, "Done."]), tools=[AGENT])


async def run(runtime, *bills):
    for bill in bills:
        print((await runtime.session("s").run(bill, id=bill)).outcome, flush=True)


async def attend(runtime, bill):
    await run(runtime, bill)
    async for event in runtime.session("s").follow():
        if event.kind == "run_ended":
            return print(event.outcome, flush=True)


async def fill(runtime, limit):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), resource.RLIM_INFINITY))
    try:
        await run(runtime, *map(str, range(1000)))
    except wakeline.StorageFailed as error:
        before = EFFECTS.read_text()
        await trio.sleep(0.7)
        print(error, error.delivery_id, EFFECTS.read_text() == before, sep="\n")


async def lead(runtime):
    result = await runtime.session("lead", "lead").run("go", id="go")
    for pending in result.pending:
        await runtime.session("lead").resolve(pending.id, "applied")
    print(
        (await runtime.session("lead").wait()).outcome, len(await runtime.sessions(parent="lead"))
    )


async def settle(session):
    while (result := await session.wait()).pending:
        await session.resolve(result.pending[0].id, "unknown")


async def drain(runtime):
    for info in await runtime.sessions():
        await settle(runtime.session(info.id))


async def flood(runtime, prefix):
    """Acknowledge on stdout, from many sessions at once, until killed."""

    async def talk(session):
        for number in range(10**6):
            await session.send(bill := f"{prefix}-{number}", id=bill)
            os.write(1, f"{session.id} {bill}\n".encode())
            await settle(session)

    async with trio.open_nursery() as nursery:
        for name in "abcd":
            nursery.start_soon(talk, runtime.session(name))


async def main(command, *arguments):
    async with wakeline.open_runtime(LEAD if command == "lead" else AGENT) as runtime:
        await globals()[command](runtime, *arguments)


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])

"""The scenarios in which a process dies in the middle of a side effect."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import AsyncIterator

import msgspec
import trio

import wakeline
from wakeline import keeping
from wakeline.cli.demo import shop
from wakeline.cli.demo.crash_worker import PAID, WorkerConfig
from wakeline.cli.demo.scratch import DemoContext, DemoFailed
from wakeline.records import InputReceived, ToolStarted


async def kill(context: DemoContext) -> None:
    """An agent is killed at the worst moment"""
    context.say("A support agent takes a request, in a process of its own. Its journal:")
    async with _open_crash_worker(context) as process:
        await _until_paid(process)
        async with wakeline.open_journal(context.journal, readonly=True) as journal:
            await context.print_new_records(journal)
        context.say(
            "The money has left, and the tool has yet to return. A runtime that forgets this call, "
            "or runs it again, pays twice."
        )
        context.show_command(f"kill -9 {process.pid}")
    context.prove("exit_status", process.returncode, -signal.SIGKILL, "the process died of SIGKILL")


async def resume(context: DemoContext) -> None:
    """Another process takes over"""
    agent = shop.support_agent(context.folder, context.model)
    async with wakeline.open_runtime(agent, journal=context.journal) as runtime:
        session = runtime.session(context.session)
        waiting = await session.wait()
        context.say(
            "The journal shows a start with no result. The refund is not marked safe to repeat, "
            "so the run waits for a verdict."
        )
        await context.print_new_records(runtime.journal)
        [receipt] = shop.payments(context.folder)
        context.say(
            f"The demo finds the payment in {shop.ledger(context.folder).name}, and says so."
        )
        await session.resolve(waiting.pending[0].id, "applied", receipt, by="demo")
        result = await session.wait()
        await context.print_new_records(runtime.journal)
    context.evidence.update(outcome=result.outcome, answer=result.text)


async def count(context: DemoContext) -> None:
    """It happened once"""
    context.say("The customer's mail server saw no reply, and delivers the same request again.")
    agent = shop.support_agent(context.folder, context.model)
    async with wakeline.open_runtime(agent, journal=context.journal) as runtime:
        session = runtime.session(context.session)
        again = await session.run(shop.REQUEST, shop.DELIVERY)
        records = await session.records()
        [checked] = [found async for found in keeping.verify(runtime.journal, context.session)]
    payments = shop.payments(context.folder)
    starts = [r for r in records if isinstance(r, ToolStarted) and r.tool == "refund"]
    inputs = [r for r in records if isinstance(r, InputReceived)]
    context.show_command(f"cat {shop.ledger(context.folder)}", *payments)
    context.prove("payments", len(payments), 1, "the refund was paid once")
    context.prove("refund_starts", len(starts), 1, "the tool was started once")
    context.prove("requests", len(inputs), 1, "the request was taken once")
    same = again.text == context.evidence["answer"]
    context.prove("same_answer", same, True, "its second delivery got the same answer")
    context.prove("damage", checked.problem, None, f"all {checked.records} records verify")


@contextlib.asynccontextmanager
async def _open_crash_worker(context: DemoContext) -> AsyncIterator[trio.Process]:
    """Start the agent in a child process, which is killed when the block ends."""
    process = await trio.lowlevel.open_process(
        [sys.executable, "-P", "-m", "wakeline.cli.demo.crash_worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the demo, which ends this process itself
    )
    assert process.stdio
    try:
        config = WorkerConfig(
            folder=str(context.folder),
            journal=context.journal,
            session=context.session,
            model=context.model,
        )
        await process.stdio.send_all(msgspec.json.encode(config) + b"\n")
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdio.aclose()


async def _until_paid(process: trio.Process) -> None:
    assert process.stdout
    said = b""
    async for data in process.stdout:
        if (said := said + data) == PAID:
            return
    raise DemoFailed(said.decode(errors="replace") or "the agent's process ended by itself")

"""The acts in which a process dies in the middle of a side effect."""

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
from wakeline.cli.demo.crash_worker import PAID, Orders
from wakeline.cli.demo.scratch import DemoFailed, Stage
from wakeline.records import InputReceived, ToolStarted


async def kill(stage: Stage) -> None:
    """An agent is killed at the worst moment"""
    stage.say("A support agent takes a request, in a process of its own. Its journal:")
    async with _open_doomed(stage) as process:
        await _until_paid(process)
        async with wakeline.open_journal(stage.journal, readonly=True) as journal:
            await stage.tell_journal(journal)
        stage.say(
            "The money has left, and the tool has yet to return. A runtime that forgets this call, "
            "or runs it again, pays twice."
        )
        stage.exhibit(f"kill -9 {process.pid}")
    stage.prove("exit_status", process.returncode, -signal.SIGKILL, "the process died of SIGKILL")


async def resume(stage: Stage) -> None:
    """Another process takes over"""
    agent = shop.support_agent(stage.folder, stage.model)
    async with wakeline.open_runtime(agent, journal=stage.journal) as runtime:
        session = runtime.session(stage.session)
        waiting = await session.wait()
        stage.say(
            "The journal shows a start with no result. The refund is not marked safe to repeat, "
            "so the run waits for a verdict."
        )
        await stage.tell_journal(runtime.journal)
        [receipt] = shop.payments(stage.folder)
        stage.say(f"The demo finds the payment in {shop.ledger(stage.folder).name}, and says so.")
        await session.resolve(waiting.pending[0].id, "applied", receipt, by="demo")
        result = await session.wait()
        await stage.tell_journal(runtime.journal)
    stage.evidence.update(outcome=result.outcome, answer=result.text)


async def count(stage: Stage) -> None:
    """It happened once"""
    stage.say("The customer's mail server saw no reply, and delivers the same request again.")
    agent = shop.support_agent(stage.folder, stage.model)
    async with wakeline.open_runtime(agent, journal=stage.journal) as runtime:
        session = runtime.session(stage.session)
        again = await session.run(shop.REQUEST, shop.DELIVERY)
        records = await session.records()
        [checked] = [found async for found in keeping.verify(runtime.journal, stage.session)]
    payments = shop.payments(stage.folder)
    starts = [r for r in records if isinstance(r, ToolStarted) and r.tool == "refund"]
    inputs = [r for r in records if isinstance(r, InputReceived)]
    stage.exhibit(f"cat {shop.ledger(stage.folder)}", *payments)
    stage.prove("payments", len(payments), 1, "the refund was paid once")
    stage.prove("refund_starts", len(starts), 1, "the tool was started once")
    stage.prove("requests", len(inputs), 1, "the request was taken once")
    same = again.text == stage.evidence["answer"]
    stage.prove("same_answer", same, True, "its second delivery got the same answer")
    stage.prove("damage", checked.problem, None, f"all {checked.records} records verify")


@contextlib.asynccontextmanager
async def _open_doomed(stage: Stage) -> AsyncIterator[trio.Process]:
    """Leaving the block kills it."""
    process = await trio.lowlevel.open_process(
        [sys.executable, "-P", "-m", "wakeline.cli.demo.crash_worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the demo, which ends this process itself
    )
    assert process.stdio
    try:
        orders = Orders(
            folder=str(stage.folder),
            journal=stage.journal,
            session=stage.session,
            model=stage.model,
        )
        await process.stdio.send_all(msgspec.json.encode(orders) + b"\n")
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

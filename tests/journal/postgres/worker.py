"""A worker's process: `python -m tests.journal.postgres.worker URL FOLDER NAME`.

Its tool writes a line to FOLDER/effects. Once FOLDER/freeze-NAME exists, the process stops itself
right after its next commit of a tool's start, and leaves that session's id in FOLDER/frozen.
Once FOLDER/hold-NAME-WAVE exists, the tool never returns from an order of that wave.
"""

import os
import signal
import sys
from pathlib import Path

import trio

import wakeline
from wakeline.testing import ScriptedModel, call
from wakeline_journal.storage.journal import SqlJournal

url, folder, name = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
effects = os.open(folder / "effects", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@wakeline.tool
async def charge(order: str) -> None:
    """Take the money."""
    os.write(effects, f"{order} {name}\n".encode())
    is_held = (folder / f"hold-{name}-{order.rpartition('-')[2]}").exists()
    await trio.sleep(3600 if is_held else 0.2)


def script(prompt):
    return "Paid." if prompt.results else call("charge", order=prompt.user_text)


def freezing(append):
    async def append_and_freeze(journal, batch):
        appended = await append(journal, batch)
        starts = batch.entries and batch.entries[-1].record.kind == "tool_started"
        if starts and (order := folder / f"freeze-{name}").exists():
            order.write_text(batch.claim.session)
            order.rename(folder / "frozen")
            os.kill(os.getpid(), signal.SIGSTOP)
        return appended

    return append_and_freeze


async def main():
    agent = wakeline.Agent("shop", model=ScriptedModel(script, strict=False), tools=[charge])
    journal = f"{url}&application_name={name}"
    async with wakeline.open_runtime(agent, journal=journal, max_active=60) as runtime:
        (folder / f"ready-{name}").touch()
        await runtime.work()


SqlJournal.append = freezing(SqlJournal.append)
trio.run(main)

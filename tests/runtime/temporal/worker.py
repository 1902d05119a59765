"""A worker's process: `python -m tests.runtime.temporal.worker ADDRESS QUEUE MODEL_URL EFFECTS`."""

import asyncio
import sys
from pathlib import Path

from temporalio.client import Client
from temporalio.worker import Worker

import wakeline
from tests.runtime.temporal.workflows import OneTurn
from wakeline.temporal import WakelinePlugin

address, queue, model_url, effects = sys.argv[1:]


@wakeline.tool(readonly=True)
async def look() -> str:
    """Find the bill."""
    return "12 euros"


@wakeline.tool
async def charge() -> None:
    """Take the money, and then hang."""
    await asyncio.to_thread(_note_charge)
    await asyncio.Event().wait()


def _note_charge():
    with Path(effects).open("a") as file:
        file.write("charged\n")


async def main():
    model = wakeline.model("openai-chat:scripted", base_url=model_url, window=100_000)
    async with wakeline.open_runtime(wakeline.Agent("a", model=model, tools=[look, charge])) as rt:
        await Worker(
            await Client.connect(address),
            task_queue=queue,
            workflows=[OneTurn],
            plugins=[WakelinePlugin(rt)],
            max_cached_workflows=0,
        ).run()


asyncio.run(main())

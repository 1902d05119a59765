"""The process that the demo kills. It runs the agent, and stalls once a refund is paid."""

import os
import sys
from pathlib import Path

import msgspec
import trio

import wakeline
from wakeline.agent_files.schema import ModelTable
from wakeline.cli.demo import shop

PAID = b"paid\n"


class WorkerConfig(msgspec.Struct):
    """The worker's settings, which it reads as JSON from the first line of stdin."""

    folder: str
    journal: str
    session: str
    model: ModelTable


def _stall() -> None:
    os.write(sys.stdout.fileno(), PAID)
    sys.stdin.buffer.read()
    os._exit(1)  # the demo has gone, and left nobody to kill this process


async def _work(config: WorkerConfig) -> str:
    """Run the agent. This returns only if no refund was paid, and then gives the reason."""
    agent = shop.support_agent(Path(config.folder), config.model, once_paid=_stall)
    try:
        async with wakeline.open_runtime(agent, journal=config.journal) as runtime:
            result = await runtime.session(config.session).run(shop.REQUEST, shop.DELIVERY)
    except wakeline.WakelineError as error:
        return str(error)
    return f"the model answered without paying a refund: {result.text}"


if __name__ == "__main__":
    reason = trio.run(_work, msgspec.json.decode(sys.stdin.buffer.readline(), type=WorkerConfig))
    sys.stdout.buffer.write(reason.encode(errors="replace"))

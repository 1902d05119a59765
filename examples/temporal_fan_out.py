"""A Temporal workflow that asks many questions at once, each in a session of its own.

Start any number of workers, on any machines, and then ask:

    export WAKELINE_MODEL=openai:gpt-6-luna WAKELINE_JOURNAL=postgresql://wakeline@localhost/agents
    python examples/temporal_fan_out.py work
    python examples/temporal_fan_out.py ask "Why is the sky blue?" "Why is the sea salty?"

The Temporal server is the one at TEMPORAL_ADDRESS, else localhost:7233.
"""

import asyncio
import os
import sys
import uuid

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

import wakeline
from wakeline.temporal import Turn, WakelinePlugin, run_turn

QUEUE = "questions"


@workflow.defn
class FanOut:
    @workflow.run
    async def run(self, questions: list[str]) -> list[str]:
        batch = workflow.info().workflow_id
        turns = [Turn(f"{batch}-{number}", text) for number, text in enumerate(questions)]
        running = [asyncio.create_task(run_turn(turn)) for turn in turns]
        # This waits for all, so that a cancelled workflow lasts until every run is cancelled.
        await asyncio.gather(*running, return_exceptions=True)
        return [task.result().text for task in running]


async def work(client: Client) -> None:
    agent = wakeline.Agent(
        "explainer", model=os.environ["WAKELINE_MODEL"], instructions="Answer in one sentence."
    )
    async with wakeline.open_runtime(agent) as runtime:
        await Worker(
            client,
            task_queue=QUEUE,
            workflows=[FanOut],
            plugins=[WakelinePlugin(runtime)],
            max_concurrent_activities=10,
        ).run()


async def ask(client: Client, questions: list[str]) -> None:
    id = f"questions-{uuid.uuid4().hex[:8]}"
    for answer in await client.execute_workflow(FanOut.run, questions, id=id, task_queue=QUEUE):
        print(answer)


async def main(command: str = "", *questions: str) -> None:
    if command not in ("work", "ask"):
        sys.exit(__doc__)
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "localhost:7233"))
    await (work(client) if command == "work" else ask(client, list(questions)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

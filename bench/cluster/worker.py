"""A worker's process. It says "ready", works from its first line of input, and ends with its input.

With no model's URL its sessions never finish: their tool says "holding", and waits for ever. With
SLOW in its place, each makes one call to a model that takes its time, and few run at once.
"""

import sys

import trio

import wakeline
from bench import conversation
from bench.drivers.wakeline_trio import lookup
from bench.workloads import SESSIONS_AT_ONCE
from wakeline.testing import Reply, ScriptedModel, call

AGENT = "bench"
SLOW = "slow"
SLOW_SECONDS, SLOW_AT_ONCE = 0.5, 10


@wakeline.tool(readonly=True)
async def hold() -> None:
    """Keep the session."""
    print("holding", flush=True)
    await trio.sleep_forever()


def make_agent(url: str) -> wakeline.Agent[str]:
    if not url:
        return wakeline.Agent(AGENT, model=ScriptedModel(call("hold")), tools=[hold])
    if url == SLOW:
        return wakeline.Agent(AGENT, model=ScriptedModel(Reply("Done.", delay=SLOW_SECONDS)))
    model = wakeline.model(f"openai-chat:{conversation.MODEL}", base_url=url, api_key="mock")
    return wakeline.Agent(
        AGENT, model=model, instructions=conversation.INSTRUCTIONS, tools=[lookup]
    )


async def main(journal: str, url: str = "") -> None:
    agent, at_once = make_agent(url), SLOW_AT_ONCE if url == SLOW else SESSIONS_AT_ONCE
    opening = wakeline.open_runtime(agent, journal=journal, max_active=at_once, grace=0)
    async with opening as runtime, trio.open_nursery() as nursery:
        print("ready", flush=True)
        await trio.to_thread.run_sync(sys.stdin.readline)
        nursery.start_soon(runtime.work)
        await trio.to_thread.run_sync(sys.stdin.read)
        print(runtime.health().records["model_called"], flush=True)
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])

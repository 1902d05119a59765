"""Wakeline's blocking API, with a thread for each session and a plain function as the tool."""

import contextlib
from collections.abc import AsyncIterator, Sized

import wakeline
from bench import conversation
from bench.drivers.loops import Threads
from bench.drivers.protocol import Read, Sessions
from bench.workloads import Job

LOOP = Threads()


@wakeline.tool
def lookup(key: str) -> str:
    """Look up a key."""
    return conversation.result(key)


class Session:
    def __init__(self, session: wakeline.BlockingSession) -> None:
        self._session = session

    async def turn(self, prompt: str, read: Read = str) -> str:
        events = self._session.stream(prompt)
        return "".join([read(e.text) for e in events if isinstance(e, wakeline.TextDelta)])

    async def history(self) -> Sized:
        return self._session.messages()

    def close(self) -> None:
        pass


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    model = wakeline.model(f"openai-chat:{conversation.MODEL}", base_url=job.url)
    agent = wakeline.Agent[str](
        "bench", model=model, instructions=conversation.INSTRUCTIONS, tools=[lookup]
    )
    with wakeline.open_blocking_runtime(agent, journal=f"{job.store}/journal.db") as runtime:
        yield lambda id: Session(runtime.session(id))

"""Wakeline under Trio, on SQLite, with its defaults."""

import contextlib
from collections.abc import AsyncIterator, Sized
from typing import Any

import wakeline
from bench import conversation
from bench.drivers.loops import Trio
from bench.drivers.protocol import Read, Sessions
from bench.workloads import Job, Workload

LOOP = Trio()

_MODELS = {
    "chat": f"openai-chat:{conversation.MODEL}",
    "responses": f"openai:{conversation.MODEL}",
    "anthropic": f"anthropic:{conversation.ANTHROPIC_MODEL}",
}


def model_for(job: Job) -> wakeline.Model:
    dialect = job.pacing.dialect if job.pacing else "chat"
    return wakeline.model(_MODELS[dialect], base_url=job.url, api_key="mock")


@wakeline.tool
async def lookup(key: str) -> str:
    """Look up a key."""
    return conversation.result(key)


class Session:
    def __init__(self, session: wakeline.Session[str]) -> None:
        self._session = session

    async def turn(self, prompt: str, read: Read = str) -> str:
        async with self._session.stream(prompt) as events:
            pieces = [read(e.text) async for e in events if isinstance(e, wakeline.TextDelta)]
        return "".join(pieces)

    async def history(self) -> Sized:
        return await self._session.messages()

    def close(self) -> None:
        pass


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    options: dict[str, Any] = {"compaction": None} if job.workload is Workload.LONG_SESSION else {}
    agent = wakeline.Agent[str](
        "bench",
        model=model_for(job),
        instructions=conversation.INSTRUCTIONS,
        tools=[lookup],
        **options,
    )
    journal = job.database or f"{job.store}/journal.db"
    async with wakeline.open_runtime(agent, journal=journal) as runtime:
        yield lambda id: Session(runtime.session(id))

"""Agno with its SQLite storage, which it writes when a run ends."""

import contextlib
from collections.abc import AsyncIterator, Sized

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent

from bench import conversation
from bench.drivers.loops import Asyncio
from bench.drivers.protocol import Read, Sessions
from bench.workloads import Job

LOOP = Asyncio()


async def lookup(key: str) -> str:
    """Look up a key."""
    return conversation.result(key)


class Session:
    def __init__(self, agent: Agent, id: str) -> None:
        self._agent = agent
        self._id = id

    async def turn(self, prompt: str, read: Read = str) -> str:
        run = self._agent.arun(prompt, session_id=self._id, stream=True)
        pieces = [
            read(e.content) async for e in run if isinstance(e, RunContentEvent) and e.content
        ]
        return "".join(pieces)

    async def history(self) -> Sized:
        return await self._agent.aget_session_messages(self._id, skip_roles=["system"])

    def close(self) -> None:
        pass


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    agent = Agent(
        model=OpenAIChat(id=conversation.MODEL, base_url=job.url),
        system_message=conversation.INSTRUCTIONS,
        tools=[lookup],
        db=SqliteDb(db_file=f"{job.store}/sessions.db"),
        add_history_to_context=True,
        num_history_runs=job.turns,  # by default it sends only the last few
        telemetry=False,
    )
    yield lambda id: Session(agent, id)

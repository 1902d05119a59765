"""The OpenAI Agents SDK with SQLite sessions, over Chat Completions."""

import contextlib
from collections.abc import AsyncIterator, Sized

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    Runner,
    SQLiteSession,
    function_tool,
)
from openai import AsyncOpenAI

from bench import conversation
from bench.drivers.loops import Asyncio
from bench.drivers.protocol import Read, Sessions
from bench.workloads import Job

LOOP = Asyncio()


@function_tool
async def lookup(key: str) -> str:
    """Look up a key."""
    return conversation.result(key)


class Session:
    def __init__(self, agent: Agent, stored: SQLiteSession) -> None:
        self._agent = agent
        self._stored = stored

    async def turn(self, prompt: str, read: Read = str) -> str:
        run = Runner.run_streamed(self._agent, prompt, session=self._stored)
        pieces = [
            read(e.data.delta)
            async for e in run.stream_events()
            if e.type == "raw_response_event" and e.data.type == "response.output_text.delta"
        ]
        return "".join(pieces)

    async def history(self) -> Sized:
        return await self._stored.get_items()

    def close(self) -> None:
        self._stored.close()


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    agent = Agent(
        name="bench",
        model=OpenAIChatCompletionsModel(conversation.MODEL, AsyncOpenAI(base_url=job.url)),
        model_settings=ModelSettings(include_usage=True),
        instructions=conversation.INSTRUCTIONS,
        tools=[lookup],
    )
    yield lambda id: Session(agent, SQLiteSession(id, f"{job.store}/sessions.db"))

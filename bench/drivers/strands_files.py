"""Strands Agents with file sessions."""

import contextlib
from collections.abc import AsyncIterator, Sized

from openai import AsyncOpenAI
from strands import Agent, tool
from strands.agent.conversation_manager import NullConversationManager
from strands.models.openai import OpenAIModel
from strands.session import FileSessionManager

from bench import conversation
from bench.drivers.loops import Asyncio
from bench.drivers.protocol import Read, Sessions
from bench.workloads import Job

LOOP = Asyncio()


@tool
async def lookup(key: str) -> str:
    """Look up a key."""
    return conversation.result(key)


class Session:
    def __init__(self, model: OpenAIModel, id: str, store: str) -> None:
        self._agent = Agent(
            model,
            tools=[lookup],
            system_prompt=conversation.INSTRUCTIONS,
            callback_handler=None,
            conversation_manager=NullConversationManager(),
            session_manager=FileSessionManager(id, storage_dir=store),
        )

    async def turn(self, prompt: str, read: Read = str) -> str:
        events = self._agent.stream_async(prompt)
        return "".join([read(e["data"]) async for e in events if "data" in e])

    async def history(self) -> Sized:
        return self._agent.messages

    def close(self) -> None:
        pass


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    # Given `client_args` in place of a client, Strands would build a new one for every request.
    model = OpenAIModel(client=AsyncOpenAI(base_url=job.url), model_id=conversation.MODEL)
    yield lambda id: Session(model, id, job.store)

"""LangGraph's `create_agent` with SQLite checkpoints, each saved before the next step."""

import contextlib
from collections.abc import AsyncIterator, Sized

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph.state import CompiledStateGraph

from bench import conversation
from bench.drivers.loops import Asyncio
from bench.drivers.protocol import Sessions
from bench.workloads import Job

LOOP = Asyncio()


@tool
async def lookup(key: str) -> str:
    """Look up a key."""
    return conversation.result(key)


class Session:
    def __init__(self, graph: CompiledStateGraph, id: str) -> None:
        self._graph = graph
        self._config = {"configurable": {"thread_id": id}}

    async def turn(self, prompt: str) -> str:
        update = {"messages": [{"role": "user", "content": prompt}]}
        run = self._graph.astream(update, self._config, stream_mode="messages", durability="sync")
        return "".join([m.content async for m, meta in run if meta["langgraph_node"] == "model"])

    async def history(self) -> Sized:
        return (await self._graph.aget_state(self._config)).values.get("messages", [])

    def close(self) -> None:
        pass


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    model = ChatOpenAI(
        model=conversation.MODEL, base_url=job.url, stream_usage=True, use_responses_api=False
    )
    async with AsyncSqliteSaver.from_conn_string(f"{job.store}/checkpoints.db") as saver:
        graph = create_agent(
            model, [lookup], system_prompt=conversation.INSTRUCTIONS, checkpointer=saver
        )
        yield lambda id: Session(graph, id)

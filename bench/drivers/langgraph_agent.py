"""LangGraph's `create_agent` on any saver, with each checkpoint saved before the next step."""

from collections.abc import Sized

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph

from bench import conversation
from bench.drivers.protocol import Read, Sessions
from bench.workloads import Job


@tool
async def lookup(key: str) -> str:
    """Look up a key."""
    return conversation.result(key)


class Session:
    def __init__(self, graph: CompiledStateGraph, id: str) -> None:
        self._graph = graph
        self._config = {"configurable": {"thread_id": id}}

    async def turn(self, prompt: str, read: Read = str) -> str:
        update = {"messages": [{"role": "user", "content": prompt}]}
        run = self._graph.astream(update, self._config, stream_mode="messages", durability="sync")
        pieces = [read(m.content) async for m, meta in run if meta["langgraph_node"] == "model"]
        return "".join(pieces)

    async def history(self) -> Sized:
        return (await self._graph.aget_state(self._config)).values.get("messages", [])

    def close(self) -> None:
        pass


def sessions_on(saver: BaseCheckpointSaver, job: Job) -> Sessions:
    model = ChatOpenAI(
        model=conversation.MODEL, base_url=job.url, stream_usage=True, use_responses_api=False
    )
    graph = create_agent(
        model, [lookup], system_prompt=conversation.INSTRUCTIONS, checkpointer=saver
    )
    return lambda id: Session(graph, id)

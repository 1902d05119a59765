"""LangGraph with SQLite checkpoints."""

import contextlib
from collections.abc import AsyncIterator

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from bench.drivers.langgraph_agent import sessions_on
from bench.drivers.loops import Asyncio
from bench.drivers.protocol import Sessions
from bench.workloads import Job

LOOP = Asyncio()


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    async with AsyncSqliteSaver.from_conn_string(f"{job.store}/checkpoints.db") as saver:
        yield sessions_on(saver, job)

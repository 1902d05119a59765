"""LangGraph with PostgreSQL checkpoints."""

import contextlib
from collections.abc import AsyncIterator

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from bench.drivers.langgraph_agent import sessions_on
from bench.drivers.loops import Asyncio
from bench.drivers.protocol import Sessions
from bench.workloads import Job

LOOP = Asyncio()


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    async with AsyncPostgresSaver.from_conn_string(job.database) as saver:
        await saver.setup()
        yield sessions_on(saver, job)

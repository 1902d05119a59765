"""Who is measured. Each peer is a column of the table; each variant of Wakeline adds rows."""

import dataclasses

from bench.workloads import Workload


@dataclasses.dataclass(frozen=True)
class Peer:
    name: str
    """On the command line, and of its file in `requirements/`."""
    title: str
    distribution: str
    driver: str
    workloads: tuple[Workload, ...] = tuple(Workload)


@dataclasses.dataclass(frozen=True)
class Variant:
    """A way to run Wakeline."""

    name: str
    driver: str
    qualifier: str = ""
    """What its rows say after the measure, such as "through asyncio"."""
    extras: tuple[str, ...] = ()
    workloads: tuple[Workload, ...] = tuple(Workload)


Contender = Peer | Variant

_CONCURRENT = (Workload.PACED_STREAMS, Workload.MANY_SESSIONS)

VARIANTS = (
    Variant("wakeline", "wakeline_trio"),
    Variant("asyncio", "wakeline_asyncio", "through asyncio", (), _CONCURRENT),
    Variant("serve", "wakeline_serve", "through serve", ("server",), _CONCURRENT),
    Variant("blocking", "wakeline_blocking", "through threads", (), (Workload.PACED_STREAMS,)),
)
PEERS = (
    Peer("agno", "Agno", "agno", "agno_sqlite"),
    Peer("strands", "Strands", "strands-agents", "strands_files"),
    Peer("openai-agents", "OpenAI Agents", "openai-agents", "openai_agents_sqlite"),
    Peer("langgraph", "LangGraph", "langgraph", "langgraph_sqlite"),
)

"""What the server runs, and how it is doing."""

from litestar import get, head
from prometheus_client import generate_latest

from wakeline import Health
from wakeline.server.metrics import Metrics
from wakeline.server.request import ApiRequest
from wakeline.server.views import AgentSummary, Page
from wakeline.server.waits import stopping


@get("/healthz")
async def healthz(request: ApiRequest) -> dict[str, str]:
    """200 while the server takes input. It needs no token, and tells nothing more."""
    if request.runtime and request.service.waits.stopping:
        raise stopping()
    return {"status": "ok"}


@head("/healthz", include_in_schema=False)
async def healthz_head(request: ApiRequest) -> None:
    await healthz.fn(request)


@get("/metrics", media_type="text/plain; version=0.0.4")
async def metrics(request: ApiRequest) -> str:
    """In Prometheus's text format. Counters are of this process, since it started."""
    service = request.service
    reading = Metrics(request.runtime.health(), len(service.waits), service.responses)
    return generate_latest(reading).decode()


@get("/v1/health")
async def get_health(request: ApiRequest) -> Health:
    """What the metrics say of the runtime, in JSON."""
    return request.runtime.health()


@get("/v1/agents")
async def list_agents(request: ApiRequest) -> Page[AgentSummary]:
    """The agents that this server runs."""
    return Page(list(map(AgentSummary.of, request.runtime.agents.values())), None)


ROUTES = healthz, healthz_head, metrics, get_health, list_agents

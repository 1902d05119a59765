"""The routes that look into a session. None of them writes."""

import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Concatenate, ParamSpec, TypeAlias, TypeVar, cast

from litestar import Response, get
from litestar.params import FromQuery, PathParameter

from wakeline import debugging, reports
from wakeline.inspector.family import Relative, family
from wakeline.inspector.outline import Outline, outline
from wakeline.inspector.page import page
from wakeline.inspector.requests import RequestView, view_request
from wakeline.server import bodies
from wakeline.server.request import ApiRequest
from wakeline.server.views import Page, RecordPage
from wakeline_journal.protocol import Journal
from wakeline_journal.records import AnyRecord

T = TypeVar("T")
P = ParamSpec("P")
Seq: TypeAlias = Annotated[
    int, PathParameter(ge=1, le=bodies.MAX_NUMBER, description="Of a request, or of its reply.")
]
_SESSION = "/v1/sessions/{id:str}"


@get(f"{_SESSION}/outline")
async def get_outline(request: ApiRequest, after: bodies.Position = 0) -> Outline:
    """The size of each request, the misses, the compactions and what was hidden."""
    return await _read(request, outline, after)


@get(f"{_SESSION}/requests/{{seq:int}}")
async def get_request(request: ApiRequest, seq: Seq) -> RequestView:
    """What the model saw, what changed since the request before, and what the cache did."""
    return await _read(request, view_request, seq)


@get(f"{_SESSION}/requests/{{seq:int}}/body", media_type="application/octet-stream")
async def get_request_body(request: ApiRequest, seq: Seq) -> Response[bytes]:
    """The bytes that were sent, checked against their hash."""
    body = await _read(request, debugging.request_body, seq)
    return Response(body, headers={"x-content-type-options": "nosniff"})


@get(f"{_SESSION}/cost")
async def get_cost(
    request: ApiRequest, by: FromQuery[reports.By] = "session"
) -> reports.CostReport:
    """What a session and its subagents have spent. Days are the server's."""
    return await _read(request, reports.cost, by=by)


@get(f"{_SESSION}/rent")
async def get_rent(request: ApiRequest) -> reports.RentReport:
    """What each prompt slot and tool took of a session's requests."""
    return await _read(request, reports.rent)


@get(f"{_SESSION}/misses")
async def list_misses(
    request: ApiRequest, after: bodies.Position = 0, limit: bodies.Limit = 50
) -> reports.MissReport:
    """The cache misses after the request `after`, explained, and all of them by cause."""
    return await _read(request, reports.misses, after=after, limit=limit)


@get(f"{_SESSION}/family")
async def get_family(request: ApiRequest) -> Page[Relative]:
    """Up to 200 sessions of the tree of subagents that this one is in, parents first."""
    return Page(await _read(request, family), None)


@get(f"{_SESSION}/inbox")
async def get_inbox(request: ApiRequest) -> RecordPage:
    """What has been delivered to a session, and not yet read."""
    mail = [each.record for each in await request.runtime.journal.inbox(request.handle.id)]
    return RecordPage(cast(list[AnyRecord], mail), None)


async def _read(
    request: ApiRequest,
    report: Callable[Concatenate[Journal, str, P], Awaitable[T]],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """On the journal's loop. It may be long, so it stops if its client leaves."""
    runtime = request.runtime
    work = functools.partial(report, runtime.journal, request.handle.id, *args, **kwargs)
    return await request.attend(
        functools.partial(runtime.dispatch, work) if runtime.dispatch else work
    )


ROUTES = (
    page,
    get_outline,
    get_request,
    get_request_body,
    get_cost,
    get_rent,
    list_misses,
    get_family,
    get_inbox,
)

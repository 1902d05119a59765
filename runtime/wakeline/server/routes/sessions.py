"""Listing, making and deleting sessions."""

from typing import Annotated

from litestar import delete, get, post
from litestar.params import FromQuery, JSONBody, QueryParameter

import wakeline
from wakeline.server import bodies
from wakeline.server.request import ApiRequest
from wakeline.server.views import Page, SessionSummary

_AT_THE_END = bodies.Fork()


@get("/v1/sessions")
async def list_sessions(
    request: ApiRequest,
    where: bodies.Where = None,
    status: FromQuery[wakeline.Status | None] = None,
    parent: FromQuery[str | None] = None,
    roots: FromQuery[bool] = False,
    search: FromQuery[str] = "",
    before: Annotated[int | None, QueryParameter(ge=1, le=bodies.MAX_NUMBER)] = None,
    limit: bodies.Limit = 100,
) -> Page[SessionSummary]:
    """Sessions, newest first. Give `next` as `before` for the next page."""
    found = await request.runtime.sessions(
        request.where(where),
        status,
        parent=parent,
        roots=roots,
        search=search,
        before=before,
        limit=limit + 1,
    )
    items = [await _summary(request.runtime, info) for info in found[:limit]]
    return Page(items, items[-1].number if found[limit:] else None)


@post("/v1/sessions")
async def import_messages(request: ApiRequest, data: JSONBody[bodies.History]) -> SessionSummary:
    """Begin a session from a history. An empty session needs no making: send it a message."""
    bodies.check_history(data.messages)
    session = await request.runtime.import_messages(
        data.messages, id=data.id, agent=_agent(request, data.agent), context=data.context
    )
    return await _summary(request.runtime, await session.info())


@get("/v1/sessions/{id:str}")
async def get_session(request: ApiRequest) -> SessionSummary:
    """Where a session stands, what it waits for, and what it has cost."""
    return await _summary(request.runtime, await request.handle.info())


@delete("/v1/sessions/{id:str}")
async def delete_session(request: ApiRequest) -> None:
    """Cancel a session, and remove it and its children from the journal."""
    await request.runtime.delete(request.session_id)


@post("/v1/sessions/{id:str}/fork")
async def fork(request: ApiRequest, data: JSONBody[bodies.Fork] = _AT_THE_END) -> SessionSummary:
    """A new session that shares this one's records up to `at`."""
    branch = await request.handle.fork(data.at, id=data.id, agent=_agent(request, data.agent))
    return await _summary(request.runtime, await branch.info())


def _agent(request: ApiRequest, name: str | None) -> str | None:
    """A server with no agents takes any name, for another to run."""
    return request.agent(name).name if name and request.runtime.agents else name


async def _summary(runtime: wakeline.Runtime, info: wakeline.SessionInfo) -> SessionSummary:
    try:
        pending = await runtime.session(info.id).pending() if info.overview.pending else []
    except wakeline.UnknownSession:  # deleted just now, which must not fail a whole listing
        pending = []
    return SessionSummary.of(info, pending)


ROUTES = list_sessions, import_messages, get_session, delete_session, fork

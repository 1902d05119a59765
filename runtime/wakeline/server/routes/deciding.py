"""What sessions wait for, and the decisions on it. The same decision again changes nothing."""

from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody

import wakeline
from wakeline.server import bodies
from wakeline.server.request import Request
from wakeline.server.views import Page

_ITEM = "/v1/sessions/{id:str}/pending/{item:str}"
_APPROVAL, _DENIAL = bodies.Approval(), bodies.Denial()


@get("/v1/pending")
async def list_pending(
    request: Request,
    where: bodies.Where = None,
    before: FromQuery[str | None] = None,
    limit: bodies.Limit = 100,
) -> Page[wakeline.Pending]:
    """What up to `limit` sessions wait for. Give `next` as `before` for the next page."""
    items = await request.runtime.pending(request.where(where), before=before, limit=limit)
    is_full = len({item.session for item in items}) == limit
    return Page(items, items[-1].session if is_full else None)


@get("/v1/sessions/{id:str}/pending")
async def get_pending(request: Request) -> Page[wakeline.Pending]:
    """All that one session waits for."""
    return Page(await request.handle.pending(), None)


@post(f"{_ITEM}/approve", status_code=204)
async def approve(
    request: Request, item: FromPath[str], data: JSONBody[bodies.Approval] = _APPROVAL
) -> None:
    """Let a call run, with exactly the arguments that were shown."""
    await request.handle.approve(item, data.by)


@post(f"{_ITEM}/deny", status_code=204)
async def deny(
    request: Request, item: FromPath[str], data: JSONBody[bodies.Denial] = _DENIAL
) -> None:
    """Refuse a call. The model is told the reason."""
    await request.handle.deny(item, data.reason, data.by)


@post(f"{_ITEM}/resolve", status_code=204)
async def resolve(request: Request, item: FromPath[str], data: JSONBody[bodies.Verdict]) -> None:
    """Say what became of a call whose outcome is unknown. `not_applied` runs it now."""
    await request.handle.resolve(item, data.verdict, data.result, data.by)


@post(f"{_ITEM}/answer", status_code=204)
async def answer(request: Request, item: FromPath[str], data: JSONBody[bodies.Answer]) -> None:
    """Give a deferred call its result."""
    await request.handle.answer(item, data.value, data.by)


ROUTES = list_pending, get_pending, approve, deny, resolve, answer

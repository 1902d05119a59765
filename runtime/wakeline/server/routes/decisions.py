"""What sessions wait for, and the decisions on it. The same decision again changes nothing."""

import anyio.to_thread
from litestar import get, post
from litestar.params import FromPath, FromQuery, JSONBody

import wakeline
from wakeline.api import mail
from wakeline.server import bodies
from wakeline.server.json_limits import MAX_ANSWER_VALUES
from wakeline.server.request import ApiRequest
from wakeline.server.views import Page
from wakeline.tools.results import to_text
from wakeline_journal.records import codec

_ITEM = "/v1/sessions/{id:str}/pending/{item:str}"
_LARGE_ANSWER_CHARS = 64_000
_APPROVAL, _DENIAL = bodies.Approval(), bodies.Denial()


@get("/v1/pending")
async def list_pending(
    request: ApiRequest,
    where: bodies.Where = None,
    before: FromQuery[str | None] = None,
    limit: bodies.Limit = 100,
) -> Page[wakeline.Pending]:
    """What up to `limit` sessions wait for. Give `next` as `before` for the next page."""
    items = await request.runtime.pending(request.where(where), before=before, limit=limit)
    is_full = len({item.session for item in items}) == limit
    return Page(items, items[-1].session if is_full else None)


@get("/v1/sessions/{id:str}/pending")
async def get_pending(request: ApiRequest) -> Page[wakeline.Pending]:
    """All that one session waits for."""
    return Page(await request.handle.pending(), None)


@post(f"{_ITEM}/approve", status_code=204)
async def approve(
    request: ApiRequest, item: FromPath[str], data: JSONBody[bodies.Approval] = _APPROVAL
) -> None:
    """Let a call run, with exactly the arguments that were shown."""
    await request.handle.approve(item, data.by)


@post(f"{_ITEM}/deny", status_code=204)
async def deny(
    request: ApiRequest, item: FromPath[str], data: JSONBody[bodies.Denial] = _DENIAL
) -> None:
    """Refuse a call. The model is told the reason."""
    await request.handle.deny(item, data.reason, data.by)


@post(f"{_ITEM}/resolve", status_code=204, max_values=MAX_ANSWER_VALUES)
async def resolve(request: ApiRequest, item: FromPath[str], data: JSONBody[bodies.Verdict]) -> None:
    """Say what became of a call whose outcome is unknown. `not_applied` runs it now."""
    await request.handle.resolve(item, data.verdict, await _prepared(request, data.result), data.by)


@post(f"{_ITEM}/answer", status_code=204, max_values=MAX_ANSWER_VALUES)
async def answer(request: ApiRequest, item: FromPath[str], data: JSONBody[bodies.Answer]) -> None:
    """Give a deferred call its result."""
    await request.handle.answer(item, await _prepared(request, data.value), data.by)


async def _prepared(request: ApiRequest, value: object) -> object:
    """A large array or object becomes text in a thread. The runtime would do it on the loop."""
    if not isinstance(value, list | dict):
        return value
    text = codec.encode(value).decode()
    if len(text) < _LARGE_ANSWER_CHARS:
        return value
    if len(text) > mail.MAX_MESSAGE_CHARS:
        return text  # which the runtime refuses by its length
    secrets = request.runtime.supervisor.services.secrets
    return await anyio.to_thread.run_sync(to_text, value, secrets)


ROUTES = list_pending, get_pending, approve, deny, resolve, answer

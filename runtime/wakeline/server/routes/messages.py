"""Giving a session input, and waiting for what comes of it."""

from typing import Any

from litestar import get, post
from litestar.params import FromQuery, JSONBody

import wakeline
from wakeline.server import bodies, sse
from wakeline.server.request import ApiRequest
from wakeline.server.views import Accepted, Cancelled, RunResult
from wakeline_journal.records import CompactionEnded

_AFRESH = bodies.DeliveryId()


@post("/v1/sessions/{id:str}/messages", status_code=202)
async def send(request: ApiRequest, data: JSONBody[bodies.Message]) -> Accepted:
    """Deliver a message, and answer once it is on disk. The same `id` again delivers nothing."""
    session = _recipient(request, data)
    return Accepted(session.id, await session.send(data.text, **data.options))


@post("/v1/sessions/{id:str}/run", status_code=200)
async def run(request: ApiRequest, data: JSONBody[bodies.Message]) -> RunResult:
    """Deliver a message, and give the result of the run that takes it."""
    session = _recipient(request, data)
    return RunResult.of(await request.attend(lambda: session.run(data.text, **data.options)))


@post("/v1/sessions/{id:str}/stream", status_code=200, media_type=sse.MEDIA_TYPE)
async def stream(request: ApiRequest, data: JSONBody[bodies.Message]) -> sse.EventStream:
    """Deliver a message, and stream its run's events. The last is `result` or `error`."""
    events = _recipient(request, data).stream(data.text, **data.options)

    async def produce(writer: sse.EventWriter) -> bytes:
        async with events:
            while batch := await events.batch():
                await writer.write(sse.frames(batch))
            return sse.named("result", RunResult.of(events.result))

    return sse.EventStream(request.service.waits, produce)


@get("/v1/sessions/{id:str}/result")
async def wait(request: ApiRequest, through_pending: FromQuery[bool] = False) -> RunResult:
    """Wait until the session is at rest, and give its last result."""
    session = request.handle
    return RunResult.of(await request.attend(lambda: session.wait(through_pending=through_pending)))


@post("/v1/sessions/{id:str}/retry", status_code=200)
async def retry(request: ApiRequest, data: JSONBody[bodies.DeliveryId] = _AFRESH) -> RunResult:
    """Go on after a failure, a limit or a cancel, with no new input."""
    session = request.handle
    request.admit(session.id)
    return RunResult.of(await request.attend(lambda: session.retry(data.id)))


@post("/v1/sessions/{id:str}/cancel", status_code=200)
async def cancel(request: ApiRequest, data: JSONBody[bodies.DeliveryId | None] = None) -> Cancelled:
    """Cancel the present run, or the next if none has begun. With an `id`, only that message's."""
    return Cancelled(await request.handle.cancel(data.id if data else None))


@post("/v1/sessions/{id:str}/compact", status_code=200)
async def compact(request: ApiRequest) -> CompactionEnded:
    """Compact now, and give the record that says what came of it."""
    session = request.handle
    request.admit(session.id)
    return await request.attend(session.compact)


@post("/v1/sessions/{id:str}/hide", status_code=204)
async def hide(request: ApiRequest, data: JSONBody[bodies.Hide]) -> None:
    """Take one item out of the model's context. The journal keeps it."""
    await request.handle.hide(data.seq)


def _recipient(request: ApiRequest, message: bodies.Message) -> wakeline.Session[Any]:
    agent = None if message.agent is None else request.agent(message.agent)
    session = request.runtime.session(request.session_id, agent, message.context)
    request.admit(session.id)
    return session


ROUTES = send, run, stream, wait, retry, cancel, compact, hide

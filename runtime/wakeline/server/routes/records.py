"""Reading a session: by the page, as it happens, or whole."""

import re
from collections.abc import AsyncIterator
from typing import Annotated, cast

from litestar import Response, get
from litestar.params import FromPath, HeaderParameter
from litestar.response import Stream

import wakeline
from wakeline import keeping
from wakeline.server import bodies, sse
from wakeline.server.problems import UnknownBlob
from wakeline.server.request import ApiRequest
from wakeline.server.views import Page, RecordPage, Said
from wakeline_actors.session.history import MessageReader
from wakeline_journal import reader
from wakeline_journal.records import AnyRecord

_CHUNK_BYTES = 64 * 1024
_OPAQUE = {"x-content-type-options": "nosniff", "content-disposition": "attachment"}
"""So that no browser takes a user's bytes for a page."""


@get("/v1/sessions/{id:str}/events", media_type=sse.MEDIA_TYPE)
async def follow(
    request: ApiRequest,
    after: bodies.Position = 0,
    last_event_id: Annotated[
        str | None, HeaderParameter(name="Last-Event-ID", pattern="^[0-9]{0,15}$")
    ] = None,
) -> sse.EventStream:
    """Every record after `Last-Event-ID`, else after `after`, with live text and progress.

    It has no end. From the start, it also waits for a session that has not begun.
    """
    session, after = request.handle, int(last_event_id) if last_event_id else after
    if after and after > (head := (await session.info()).seq):
        raise wakeline.InvalidInput(f"session {session.id!r} ends at record {head}, before {after}")

    async def produce(writer: sse.EventWriter) -> bytes:
        async with session.follow(after) as events:
            await writer.write(sse.KEEP_ALIVE)
            while batch := await events.batch():
                await writer.write(sse.frames(batch))
        return b""

    return sse.EventStream(request.service.waits, produce, endless=True)


@get("/v1/sessions/{id:str}/records")
async def list_records(
    request: ApiRequest, after: bodies.Position = 0, limit: bodies.Limit = 100
) -> RecordPage:
    """Records, oldest first. Give `next` as `after` for the next page."""
    info = await request.handle.info()
    page = await reader.page(request.runtime.journal, info.incarnation, after, limit)
    records = cast(list[AnyRecord], page)
    return RecordPage(records, records[-1].seq if records and records[-1].seq < info.seq else None)


@get("/v1/sessions/{id:str}/messages")
async def list_messages(
    request: ApiRequest, after: bodies.Position = 0, limit: bodies.Limit = 100
) -> Page[Said]:
    """The whole conversation, oldest first. Give `next` as `after` for the next page.

    A page goes past `limit` to give all the results of its last reply.
    """
    info = await request.handle.info()
    history = MessageReader(request.runtime.journal, info.incarnation, after)
    more = await history.read(limit)
    return Page(list(map(Said.of, history.said)), more)


@get("/v1/sessions/{id:str}/export", media_type="application/jsonl")
async def export(request: ApiRequest) -> Stream:
    """The session as JSON Lines: its records, its blobs and its unread mail."""
    info = await request.handle.info()
    return Stream(_in_chunks(keeping.export(request.runtime.journal, info.id)), headers=_OPAQUE)


@get("/v1/blobs/{digest:str}", media_type="application/octet-stream")
async def get_blob(request: ApiRequest, digest: FromPath[str]) -> Response[bytes]:
    """What a record refers to by its digest: an attachment, a prompt, or a result in full."""
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise wakeline.InvalidInput(f"a digest is 64 hex digits in lower case; got {digest!r}")
    try:
        return Response(await request.runtime.journal.blob(digest), headers=_OPAQUE)
    except wakeline.JournalDamaged as error:
        raise UnknownBlob(str(error)) from None


async def _in_chunks(lines: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    chunk = bytearray()
    async for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


ROUTES = follow, list_records, list_messages, export, get_blob

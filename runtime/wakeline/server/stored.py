"""Reads a runtime's journal from the caller's loop, which under asyncio is not the journal's."""

from collections.abc import AsyncIterator

import wakeline
from wakeline import keeping
from wakeline.bridge.loop_dispatch import on_runtime_loop
from wakeline.server.views import Page, Said
from wakeline_actors.session.history import MessageReader
from wakeline_journal.protocol import read_all
from wakeline_journal.records import Digest
from wakeline_journal.session_info import Incarnation

_CHUNK_BYTES = 64 * 1024


class Stored:
    def __init__(self, runtime: wakeline.Runtime) -> None:
        self.dispatch = runtime.dispatch
        self._journal = runtime.journal

    @on_runtime_loop
    async def page(self, session: Incarnation, after: int, limit: int) -> list[wakeline.Record]:
        """It stops short of `limit` where the records are large."""
        return [entry.record for entry in await self._journal.read(session, after, limit)]

    @on_runtime_loop
    async def records(self, session: Incarnation, after: int, until: int) -> list[wakeline.Record]:
        pages = read_all(self._journal, session, after, until)
        return [entry.record async for page in pages for entry in page]

    @on_runtime_loop
    async def messages(self, session: Incarnation, after: int, limit: int) -> Page[Said]:
        history = MessageReader(self._journal, session, after)
        more = await history.read(limit)
        return Page(list(map(Said.of, history.said)), more)

    @on_runtime_loop
    async def inbox(self, session: str) -> list[wakeline.Record]:
        return [mail.record for mail in await self._journal.inbox(session)]

    @on_runtime_loop
    async def blob(self, digest: Digest) -> bytes:
        return await self._journal.blob(digest)

    async def export(self, session: str) -> AsyncIterator[bytes]:
        lines = keeping.export(self._journal, session)
        while chunk := await self._chunk(lines):
            yield chunk

    @on_runtime_loop
    async def _chunk(self, lines: AsyncIterator[bytes]) -> bytes:
        chunk = bytearray()
        while len(chunk) < _CHUNK_BYTES and (line := await anext(lines, None)):
            chunk += line
        return bytes(chunk)

"""A proxy before the test's server, which loses or holds back what a test tells it to."""

import contextlib
import functools

import trio

READY = b"Z\0\0\0\5"
"""The server's message that ends each exchange."""


class Wire:
    """Each fault strikes once, the connection that sends `marker`."""

    def __init__(self, server):
        self.url = None
        self.sent = bytearray()
        self.answered = bytearray()
        self.struck = trio.Event()
        self.is_down = False
        self.connections = set()
        self._server = server
        self._marker, self._fault = None, None

    def strike(self, marker, fault):
        self._marker, self._fault = marker, fault

    def cut(self):
        for scope in self.connections:
            scope.cancel()

    async def carry(self, client):
        if self.is_down:
            return
        with contextlib.suppress(OSError, trio.BrokenResourceError, trio.ClosedResourceError):
            async with await trio.open_tcp_stream("127.0.0.1", self._server.port) as server:
                link = Link(self, client, server)
                async with trio.open_nursery() as nursery:
                    self.connections.add(nursery.cancel_scope)
                    for way in link.requests, link.answers:
                        nursery.start_soon(_until_closed, way, nursery.cancel_scope)

    def fault_for(self, data):
        if self._marker is None or self._marker not in data:
            return None, 0
        at, self._marker = data.index(self._marker), None
        return self._fault, at


class Link:
    def __init__(self, wire, client, server):
        self._wire, self._client, self._server = wire, client, server
        self._answers_are_lost = False
        self._is_stalled = False

    async def requests(self):
        wire = self._wire
        async for data in self._client:
            wire.sent += data
            fault, at = wire.fault_for(data)
            self._answers_are_lost |= fault == "lose the answer"
            if fault == "lose the request":
                return wire.struck.set()
            if fault in ("stall", "stall and hang up"):
                self._is_stalled = True
                await self._server.send_all(data[:at])
                if fault == "stall and hang up":
                    await self._client.aclose()
                wire.struck.set()
                await trio.sleep_forever()
            await self._server.send_all(data)

    async def answers(self):
        async for data in self._server:
            self._wire.answered += data
            if self._answers_are_lost and b"COMMIT\0" in data:
                return self._wire.struck.set()
            if not self._is_stalled:  # the exchanges before the commit's are answered
                await self._client.send_all(data)


async def _until_closed(way, scope):
    with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
        await way()
    scope.cancel()


@contextlib.asynccontextmanager
async def open_wire(server, url):
    """`server` may also be a pooler."""
    wire = Wire(server)
    async with trio.open_nursery() as nursery:
        serve = functools.partial(trio.serve_tcp, wire.carry, 0, host="127.0.0.1")
        [listener] = await nursery.start(serve)
        wire.url = url.replace(f":{server.port}/", f":{listener.socket.getsockname()[1]}/")
        yield wire
        nursery.cancel_scope.cancel()

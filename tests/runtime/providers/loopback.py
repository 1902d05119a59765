"""An HTTP server on loopback that answers with exactly the bytes it is given."""

import contextlib
import socket
from collections import deque
from typing import NamedTuple

import attrs
import pytest
import trio

from tests.runtime.providers.histories import request
from tests.runtime.providers.streams import saying
from wakeline_actors.model.protocol import ModelError

HOST = "provider.test"
"""Stands for a remote host. Like every name here, it is never looked up."""

STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
END = b"0\r\n\r\n"
HANG_UP = object()

_ASKED = set()
"""Models that may hold a connection to the server."""


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def streamed(data):
    return STREAM_HEAD + chunk(data) + END


def plain(status, body=b"", **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Seen(NamedTuple):
    line: str
    headers: dict
    body: bytes


class Server:
    """Answers each request with the next script, or with "Hello" if there is none.

    A script's steps are bytes to send, async functions to await, and HANG_UP. Those in a
    tuple arrive at once, though under TLS each in a record of its own.
    """

    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}/v1"
        self.tls = None
        self.is_secure_proxy = False
        self.is_hasty = False
        """Whether it starts its next script at a request's first bytes."""
        self.requests = []
        self.streams = []
        self.stream = None
        """The one that is being answered, inside any TLS."""
        self.closed = trio.Event()
        """Set when a connection has ended."""
        self._scripts = deque()
        self._layers = []
        """Each is a cycle, which must not be taken for the client's garbage."""

    def will(self, *steps):
        self._scripts.append(steps)

    async def handle(self, stream):
        self.streams.append(stream)
        with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            await self._converse(stream)
        self.closed.set()

    def _secure(self, stream):
        self._layers.append(trio.SSLStream(stream, self.tls, server_side=True))
        return self._layers[-1]

    async def _converse(self, wire):
        stream = wire = _Corked(wire)
        if self.is_secure_proxy:
            stream = self._secure(stream)
        if self.is_secure_proxy or (self.tls and await wire.peek() == b"C"):
            self.requests.append(await _read_request(stream))
            await stream.send_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
        if self.tls:
            stream = self._secure(stream)
        while seen := await (stream.receive_some() if self.is_hasty else _read_request(stream)):
            self.requests.append(seen)
            self.is_hasty, self.stream = False, stream
            script = (
                self._scripts.popleft() if self._scripts else [streamed(saying("chat", "Hello"))]
            )
            for step in script:
                if step is HANG_UP:
                    return
                async with wire.corked() if isinstance(step, tuple) else contextlib.nullcontext():
                    for part in step if isinstance(step, tuple) else [step]:
                        await (stream.send_all(part) if isinstance(part, bytes) else part())


class _Corked(trio.abc.Stream):
    """A socket whose writes can be held back, to go out as one."""

    def __init__(self, stream):
        self.stream, self._held = stream, None

    @contextlib.asynccontextmanager
    async def corked(self):
        self._held = []
        yield
        data, self._held = b"".join(self._held), None
        await self.send_all(data)

    async def send_all(self, data):
        if self._held is None:
            await self.stream.send_all(data)
        else:
            self._held.append(data)

    async def receive_some(self, max_bytes=None):
        return await self.stream.receive_some(max_bytes)

    async def peek(self):
        return await self.stream.socket.recv(1, socket.MSG_PEEK)

    async def wait_send_all_might_not_block(self):
        raise NotImplementedError

    async def aclose(self):
        """The socket stays open until the conversation is over."""


async def _read_request(stream):
    data = b""
    while b"\r\n\r\n" not in data:
        if not (more := await stream.receive_some()):
            return None
        data += more
    head, _, body = data.partition(b"\r\n\r\n")
    line, *fields = head.decode().split("\r\n")
    headers = {name.lower(): value for name, _, value in (it.partition(": ") for it in fields)}
    while len(body) < int(headers.get("content-length", 0)):
        if not (more := await stream.receive_some()):
            return None
        body += more
    return Seen(line, headers, body)


class _OnlyLoopback(trio.abc.HostnameResolver):
    async def getaddrinfo(self, host, port, *options):
        if host != HOST.encode():
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))]

    async def getnameinfo(self, address, flags):
        raise NotImplementedError


@contextlib.asynccontextmanager
async def open_server(address="127.0.0.1"):
    trio.socket.set_custom_hostname_resolver(_OnlyLoopback())
    [listener] = await trio.open_tcp_listeners(0, host=address)
    server = Server(listener.socket.getsockname()[1])
    async with trio.open_nursery() as nursery:
        await nursery.start(trio.serve_listeners, server.handle, [listener])
        yield server
        while _ASKED:
            await _ASKED.pop().aclose()
        nursery.cancel_scope.cancel()


async def ask(model, on_text=len, body=None):
    _ASKED.add(model)
    asked = request(model.target)
    return await model.complete(attrs.evolve(asked, body=body) if body else asked, on_text)


async def failure(model, on_text=len, body=None):
    with pytest.raises(ModelError) as caught:
        await ask(model, on_text, body)
    return caught.value

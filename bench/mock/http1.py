"""The server's side of an HTTP/1.1 connection."""

import asyncio
import re
from typing import cast

from bench.mock.replies import HEAD, NOT_FOUND
from bench.mock.response import Respond

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Http1Response:
    def __init__(self, transport: asyncio.WriteTransport) -> None:
        self._transport = transport
        self._head = HEAD

    def send_whole(self, response: bytes) -> None:
        self._transport.write(response)

    def send_not_found(self) -> None:
        self._transport.write(NOT_FOUND)

    def send(self, events: bytes, is_last: bool) -> None:
        end = b"0\r\n\r\n" if is_last else b""
        self._transport.write(b"%b%x\r\n%b\r\n%b" % (self._head, len(events), events, end))
        self._head = b""


class Http1(asyncio.Protocol):
    def __init__(self, respond: Respond) -> None:
        self._respond = respond
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while (blank_line := self._buffer.find(b"\r\n\r\n")) >= 0:
            head, start = bytes(self._buffer[:blank_line]), blank_line + 4
            end = start + (int(length[1]) if (length := _LENGTH.search(head)) else 0)
            if len(self._buffer) < end:
                return
            path = head.split(maxsplit=2)[1]
            self._respond(path, bytes(self._buffer[start:end]), Http1Response(self._transport))
            del self._buffer[:end]

"""The server. It prints its port, serves until its input closes, and prints what it counted.

Requests are searched and never parsed, so that it stays far ahead of any client.
"""

import asyncio
import dataclasses
import json
import re
import sys
from typing import cast

from bench.conversation import RESULT_END, TOOL_CALLS_PER_TURN
from bench.mock import replies
from bench.mock.traffic import Traffic

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_ROLE = re.compile(rb'"role": ?"(\w)')
_STREAM = re.compile(rb'"stream": ?true')


def respond(head: bytes, body: bytes, traffic: Traffic) -> bytes:
    if not head.startswith(b"POST /v1/chat/completions "):
        return replies.NOT_FOUND
    initials = b"".join(_ROLE.findall(body))
    traffic.calls += 1
    traffic.streamed += bool(_STREAM.search(body))
    traffic.messages += len(initials)
    traffic.whole_results += body.count(RESULT_END.encode())
    results_since_prompt = initials.rpartition(b"u")[2].count(b"t")
    return replies.tool_call() if results_since_prompt < TOOL_CALLS_PER_TURN else replies.answer()


class Connection(asyncio.Protocol):
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while (blank_line := self._buffer.find(b"\r\n\r\n")) >= 0:
            head, start = bytes(self._buffer[:blank_line]), blank_line + 4
            end = start + (int(length[1]) if (length := _LENGTH.search(head)) else 0)
            if len(self._buffer) < end:
                return
            self._transport.write(respond(head, bytes(self._buffer[start:end]), self._traffic))
            del self._buffer[:end]


async def serve() -> None:
    traffic, loop = Traffic(), asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(traffic), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    server.close()
    print(json.dumps(dataclasses.asdict(traffic)))


if __name__ == "__main__":
    asyncio.run(serve())

"""A provider in a process of its own.

`hold N` answers once N calls are in flight. `paced` streams like a hosted model, and its first
piece says how long it kept the request.
"""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator

import trio

from wakeline.testing import Prompt, open_provider

FIRST_TOKEN = 0.3
PACE = 0.03
PIECES = 40


@contextlib.contextmanager
def started(*arguments: str) -> Iterator[str]:
    command = [sys.executable, "-m", __name__, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


async def hold(count: str) -> None:
    arrived, all_here = 0, trio.Event()

    async def script(prompt: Prompt) -> str:
        nonlocal arrived
        arrived += 1
        if arrived > int(count):  # one more, for the warm-up
            all_here.set()
        if arrived > 1:
            await all_here.wait()
        return "Done."

    async with open_provider(script, keep_requests=False) as provider:
        print(provider.url, flush=True)
        await trio.sleep_forever()


async def paced() -> None:
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    print(f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}/v1", flush=True)
    await trio.serve_listeners(_stream_replies, listeners)


async def _stream_replies(stream: trio.SocketStream) -> None:
    async def send(event: dict[str, object] | str) -> None:
        data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
        await stream.send_all(b"%x\r\n%s\r\n" % (len(data), data))

    async for data in stream:
        if not data.endswith(b"]}"):  # not yet the end of a request's body
            continue
        arrived = time.perf_counter()
        await stream.send_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for piece in range(PIECES):
            await trio.sleep(PACE if piece else FIRST_TOKEN)
            await send({"choices": [{"delta": {"content": f"{time.perf_counter() - arrived} "}}]})
        usage = {"prompt_tokens": 100, "completion_tokens": PIECES}
        await send({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
        await send("[DONE]")
        await stream.send_all(b"0\r\n\r\n")


if __name__ == "__main__":
    trio.run({"hold": hold, "paced": paced}[sys.argv[1]], *sys.argv[2:])

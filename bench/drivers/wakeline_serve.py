"""Wakeline as `serve` runs it: a turn is one POST, and its answer an event stream.

The measured process is the server. Its HTTP clients are in a child, which takes each turn through
a pipe. The server's end of that pipe counts against it.
"""

import contextlib
import http.client
import json
import secrets
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Sized
from concurrent.futures import ThreadPoolExecutor

import trio

import wakeline
from bench import conversation
from bench.drivers.loops import Trio
from bench.drivers.protocol import Read, Sessions
from bench.drivers.wakeline_trio import lookup
from bench.environments import CHECKOUT
from bench.workloads import BenchFailed, Job

LOOP = Trio()


class Clients:
    def __init__(self, process: trio.Process) -> None:
        assert process.stdio
        self._pipe = process.stdio
        self._writing = trio.Lock()
        self._asking: dict[str, trio.Event] = {}
        self._answers: dict[str, str] = {}

    async def turn(self, session: str, prompt: str) -> str:
        answered = self._asking[session] = trio.Event()
        async with self._writing:
            await self._pipe.send_all(json.dumps([session, prompt]).encode() + b"\n")
        await answered.wait()
        return self._answers.pop(session)

    async def listen(self) -> None:
        rest = b""
        async for data in self._pipe:
            *lines, rest = (rest + data).split(b"\n")
            for session, answer in map(json.loads, lines):
                self._answers[session] = answer
                self._asking.pop(session).set()
        raise BenchFailed("the clients' process has ended")


class Session:
    def __init__(self, clients: Clients, session: wakeline.Session[str]) -> None:
        self._clients = clients
        self._session = session

    async def turn(self, prompt: str, read: Read = str) -> str:
        """The pieces are read in the child, so `read` sees only the whole answer."""
        return read(await self._clients.turn(self._session.id, prompt))

    async def history(self) -> Sized:
        return await self._session.messages()

    def close(self) -> None:
        pass


@contextlib.asynccontextmanager
async def open_sessions(job: Job) -> AsyncIterator[Sessions]:
    from wakeline.server import create_app, listener

    model = wakeline.model(f"openai-chat:{conversation.MODEL}", base_url=job.url)
    agent = wakeline.Agent[str](
        "bench", model=model, instructions=conversation.INSTRUCTIONS, tools=[lookup]
    )
    socket, token = trio.socket.socket(), secrets.token_hex()
    await socket.bind(("127.0.0.1", 0))
    socket.listen()
    command = [
        sys.executable,
        "-m",
        __name__,
        str(socket.getsockname()[1]),
        token,
        str(job.at_once),
    ]
    opening = wakeline.open_runtime(agent, journal=f"{job.store}/journal.db", max_active=1000)
    async with (
        opening as runtime,
        listener.open_server(create_app(runtime, token=token), [trio.SocketListener(socket)], 0),
        trio.open_nursery() as nursery,
    ):
        process = await trio.lowlevel.open_process(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=CHECKOUT
        )
        clients = Clients(process)
        nursery.start_soon(runtime.work)
        nursery.start_soon(clients.listen)
        try:
            yield lambda id: Session(clients, runtime.session(id))
        finally:
            nursery.cancel_scope.cancel()
            process.kill()


def take_turns(port: int, token: str, at_once: int) -> None:
    """The child. Each of its threads keeps a connection."""
    own, printing = threading.local(), threading.Lock()

    def connect() -> None:
        own.connection = http.client.HTTPConnection("127.0.0.1", port)

    def take(session: str, prompt: str) -> None:
        answer = ""  # which fails the trial, should the request raise
        try:
            answer = _streamed(own.connection, token, session, prompt)
        finally:
            with printing:
                print(json.dumps([session, answer]), flush=True)

    with ThreadPoolExecutor(at_once, initializer=connect) as pool:
        for line in sys.stdin:
            pool.submit(take, *json.loads(line))


def _streamed(connection: http.client.HTTPConnection, token: str, session: str, prompt: str) -> str:
    body, headers = json.dumps({"text": prompt}).encode(), {"Authorization": f"Bearer {token}"}
    connection.request("POST", f"/v1/sessions/{session}/stream", body, headers)
    events, start = connection.getresponse().read().split(b"\n\n"), b"event: text_delta\ndata: "
    return "".join(json.loads(e[len(start) :])["text"] for e in events if e.startswith(start))


if __name__ == "__main__":
    take_turns(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))

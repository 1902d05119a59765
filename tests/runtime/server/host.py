"""Servers on loopback ports, in this process or in their own, and a client for them."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import attrs
import httpx2
import openai
import trio

import wakeline
from tests.runtime.server import agents
from wakeline.server import create_app, listener

TOKEN = "a-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
AGENTS = Path(agents.__file__)
_NO_TLS = httpx2.create_ssl_context(verify=False)


class Event(NamedTuple):
    id: int | None
    kind: str
    data: dict


def client(url, headers=BEARER, **options):
    return httpx2.AsyncClient(
        base_url=url, headers=headers, trust_env=False, verify=_NO_TLS, timeout=60, **options
    )


def event_of(frame):
    fields = dict(line.split(": ", 1) for line in frame.splitlines())
    if "data" not in fields:
        return Event(None, "comment", {})
    id = int(fields["id"]) if "id" in fields else None
    return Event(id, fields.get("event"), json.loads(fields["data"]))


async def read_until(response, is_last):
    events, rest = [], ""
    async with contextlib.aclosing(response.aiter_text()) as texts:
        async for text in texts:
            *frames, rest = (rest + text).split("\n\n")
            for event in map(event_of, frames):
                events.append(event)
                if is_last(event):
                    return events
    return events


def events_of(response):
    return [event_of(frame) for frame in response.text.split("\n\n")[:-1]]


def problem(response):
    return response.status_code, response.json()["error"]["type"]


async def until(condition):
    with trio.fail_after(30):
        while not await condition():  # noqa: ASYNC110
            await trio.sleep(0.01)


async def open_raw(url, head):
    """A connection that has sent a request's head, and reads only when it is told to."""
    stream = await trio.open_tcp_stream("127.0.0.1", httpx2.URL(url).port)
    await stream.send_all(f"{head}\r\nHost: localhost\r\n\r\n".encode())
    return stream


@attrs.frozen
class Hosted:
    url: str
    http: httpx2.AsyncClient
    runtime: wakeline.Runtime
    app: object

    def openai(self, **options):
        options = {"api_key": TOKEN, "http_client": self.http, **options}
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", **options)

    async def post(self, path, **body):
        return await self.http.post(f"/v1/sessions/{path}", json=body or None)

    async def get(self, path, **query):
        return await self.http.get(f"/v1/sessions/{path}", params=query)

    async def has_waiting(self, count):
        return f"wakeline_http_waiting {count}.0" in (await self.http.get("/metrics")).text

    async def said(self, session):
        messages = await self.runtime.session(session).messages()
        return [message.text for message in messages if message.role == "user"]


@contextlib.asynccontextmanager
async def open_hosted(folder, *served, max_active=None, subscribers=(), **options):
    listeners = await listener.listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
    served, journal = served or [agents.support()], folder / "journal.db"
    async with wakeline.open_runtime(
        *served, journal=journal, max_active=max_active, subscribers=subscribers, grace=0
    ) as runtime:
        app = create_app(runtime, token=TOKEN, **options)
        async with listener.open_server(app, listeners, 0), client(url) as http:
            yield Hosted(url, http, runtime, app)


@attrs.frozen
class Served:
    process: trio.Process
    url: str
    printed: str


@contextlib.asynccontextmanager
async def open_served(folder, *flags, port=0, descriptors=None, **environment):
    """`wakeline serve`, killed when the block ends. `descriptors` is its hard `ulimit -n`."""
    command = [sys.executable, "-m", "wakeline", "serve", "--agent", f"{AGENTS}:SUPPORT", *flags]
    command += ["--port", str(port), "--journal", str(folder / "journal.db")]
    if descriptors:
        command = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh", *command]
    with (folder / "stderr").open("ab") as log:
        process = await trio.lowlevel.open_process(
            command,
            env={**os.environ, "WAKELINE_TOKEN": TOKEN, **environment},
            stdout=subprocess.PIPE,
            stderr=log,
        )
    try:
        printed = ""
        while not (printed.endswith("\n") and "http://" in printed):
            more = await process.stdout.receive_some()
            assert more, (folder / "stderr").read_text()
            printed += more.decode()
        yield Served(process, printed.split()[-1], printed)
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()

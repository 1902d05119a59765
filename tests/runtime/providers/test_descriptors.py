"""Requests wait their turn when the process is short of file descriptors."""

import subprocess
import sys

import pytest
import trio
import trio.testing

from tests.runtime.providers.loopback import ask, open_server
from tests.runtime.providers.streams import text_of
from wakeline.providers import model
from wakeline.providers.http import descriptors
from wakeline.providers.http.limiter import LIMITER
from wakeline.testing import Reply, serve_provider


def at(server, **settings):
    return model("openai-chat:m", base_url=server.url, **settings)


@pytest.fixture
def room_for_one(monkeypatch):
    monkeypatch.setattr(descriptors, "limit", lambda: 1)


class Held:
    """A step of a server that holds its request until it is let go."""

    def __init__(self):
        self.reached, self.let_go = trio.Event(), trio.Event()

    async def __call__(self):
        self.reached.set()
        await self.let_go.wait()


async def test_requests_wait_in_order_and_the_wait_is_no_time_out(room_for_one, server, mock_clock):
    server.will(held := Held())
    async with trio.open_nursery() as nursery, trio.open_nursery() as first:
        first.start_soon(ask, at(server))
        await held.reached.wait()
        for body in b"1", b"2", b"3":
            nursery.start_soon(ask, at(server, first_byte_timeout=1), len, body)
            await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(100)
        await trio.testing.wait_all_tasks_blocked()
        assert len(server.requests) == 1
        first.cancel_scope.cancel()

    assert [seen.body for seen in server.requests[1:]] == [b"1", b"2", b"3"]


@pytest.mark.parametrize("is_admitted", [False, True])
async def test_a_request_that_is_cancelled_as_it_waits_keeps_no_turn(room_for_one, is_admitted):
    scope, made = trio.CancelScope(), []

    async def note():
        made.append("made")

    async def wait():
        with scope:
            await LIMITER.run(note)

    async def hold():
        nursery.start_soon(wait)
        await trio.testing.wait_all_tasks_blocked()
        scope.cancel()
        if not is_admitted:
            await trio.testing.wait_all_tasks_blocked()

    async with trio.open_nursery() as nursery:
        await LIMITER.run(hold)
    await LIMITER.run(note)
    assert made == ["made"]


async def test_threads_share_the_limit_and_give_up_each_others_idle_connections(room_for_one):
    async def elsewhere():
        made = at(other)
        assert text_of(await ask(made)) == "Hello"
        await made.aclose()

    async with open_server() as server, open_server() as other:
        made = at(server)
        await ask(made)
        async with trio.open_nursery() as nursery:
            for _ in range(4):
                nursery.start_soon(trio.to_thread.run_sync, trio.run, elsewhere)
        await server.closed.wait()
        assert text_of(await ask(made)) == "Hello"


_EXHAUSTED = """
import contextlib, os, resource, sys, trio, wakeline
from wakeline.providers.http import transport

url, free, warm = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
request = wakeline.ModelRequest(b"{}", None, [])

async def ask(url):
    reply = await wakeline.model("openai-chat:m", base_url=url).complete(request, len)
    print(reply.parts[0].text)

async def main():
    if warm:
        with contextlib.suppress(wakeline.ModelError):
            await ask(url.replace("https", "http"))
    held = []
    with contextlib.suppress(OSError):
        while True:
            held.append(os.open(os.devnull, os.O_RDONLY))
    async with trio.open_nursery() as nursery:
        for _ in range(free):
            os.close(held.pop())
        nursery.start_soon(ask, url)
        await trio.sleep(0.1)
        for _ in range(10):
            os.close(held.pop())

trio.run(main)
"""


@pytest.mark.parametrize(("free", "warm"), [(0, False), (2, False), (0, True), (1, True)])
async def test_a_call_that_finds_no_descriptor_waits_without_a_failure(secure, free, warm):
    """It may lack one for libcurl itself, for the socket, or for the file of authorities."""
    url = f"https://localhost:{secure.port}"
    command = [sys.executable, "-c", _EXHAUSTED, url, str(free), str(warm)]
    done = await trio.run_process(command, capture_stdout=True, capture_stderr=True, check=False)
    assert done.stdout == b"Hello\n", done.stderr.decode()


_BATCH = """
import os, resource, sys, trio, wakeline

resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
own = [os.open(os.devnull, os.O_RDONLY) for _ in range(40)]
model = wakeline.model("openai-chat:m", base_url=sys.argv[1], window=100_000)
agent = wakeline.Agent("a", model=model, retry=wakeline.Retry(attempts=1))

async def run(session):
    text = (await session.run("hi")).text
    for descriptor in [os.open(os.devnull, os.O_RDONLY) for _ in range(16)]:
        os.close(descriptor)
    print(text)

async def main():
    async with wakeline.open_runtime(agent, journal=sys.argv[2]) as runtime:
        async with trio.open_nursery() as nursery:
            for number in range(200):
                nursery.start_soon(run, runtime.session(f"s{number}"))

trio.run(main)
"""


def test_more_runs_than_descriptors_all_complete_and_leave_some_free(tmp_path):
    with serve_provider(Reply("ok", delay=0.05), keep_requests=False) as provider:
        command = [sys.executable, "-c", _BATCH, provider.url, tmp_path / "journal.db"]
        done = subprocess.run(command, capture_output=True, text=True)

    assert done.stdout.split() == 200 * ["ok"], done.stderr

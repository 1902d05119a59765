"""Requests wait their turn when the process is short of file descriptors."""

import errno
import socket
import subprocess
import sys

import pytest
import trio
import trio.testing

from tests.runtime.providers.loopback import HOST, ask, open_server
from tests.runtime.providers.streams import text_of
from wakeline.providers import model
from wakeline.providers.http import descriptors, idle, tls
from wakeline.providers.http.limiter import LIMITER
from wakeline.testing import Reply, serve_provider


def at(server, **settings):
    return model("openai-chat:m", base_url=server.url, **settings)


@pytest.fixture
def room_for_one(monkeypatch):
    idle.close_idle()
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


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENFILE, None])
async def test_a_connection_that_finds_no_descriptor_is_tried_again_without_a_failure(
    server, mock_clock, monkeypatch, number
):
    """With no number, it is the resolver that finds none."""

    async def fail(*_):
        if number is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        cause = ExceptionGroup("several failed", [OSError(number, "Too many open files")])
        raise OSError("all attempts to connect failed") from cause

    await ask(at(server))
    async with trio.open_nursery() as nursery:
        with monkeypatch.context() as patch:
            patch.setattr(trio, "open_tcp_stream", fail)
            patch.setattr(descriptors, "are_exhausted", lambda: number is None)
            nursery.start_soon(ask, at(server, first_byte_timeout=1))
            await server.closed.wait()  # the first model's idle connection
            await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(100)

    assert len(server.requests) == 2


async def test_authorities_are_not_loaded_without_a_descriptor(secure, mock_clock, monkeypatch):
    tls._context.cache_clear()
    async with trio.open_nursery() as nursery:
        with monkeypatch.context() as patch:
            patch.setattr(descriptors, "are_exhausted", lambda: True)
            nursery.start_soon(
                ask, model("openai-chat:m", base_url=f"https://{HOST}:{secure.port}")
            )
            await secure.closed.wait()
            await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(1)

    assert len(secure.requests) == 1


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

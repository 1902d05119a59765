"""Clients that leave, stall, trickle or come in crowds."""

import json
import socket
import struct

import pytest
import trio
import trio.testing

from tests.runtime.server.host import TOKEN, client, open_raw, open_served, until
from wakeline.server.connection import ClientConnection

AUTHORIZED = f"HTTP/1.1\r\nAuthorization: Bearer {TOKEN}"
SEND = f"POST /v1/sessions/s/messages {AUTHORIZED}"
HEALTH = "GET /healthz HTTP/1.1"


@pytest.fixture
def accepted(monkeypatch):
    """For each connection of the server, in order, an event that is set once it has let go."""
    events, serve = [], ClientConnection.serve

    async def watched(connection, *arguments):
        events.append(released := trio.Event())
        await serve(connection, *arguments)
        assert connection.socket.fileno() == -1
        released.set()

    monkeypatch.setattr(ClientConnection, "serve", watched)
    return events


@pytest.fixture
def pass_time(mock_clock):
    """The clock stands still until this is called, in a test that also names `mock_clock`."""

    async def pass_time(seconds):
        await trio.testing.wait_all_tasks_blocked(0.005)
        mock_clock.jump(seconds)

    return pass_time


async def read_all(stream):
    return b"".join([data async for data in stream])


@pytest.mark.parametrize("is_reset", [False, True])
@pytest.mark.parametrize(
    "head",
    [
        HEALTH,
        f"GET /v1/sessions/s/events {AUTHORIZED}",
        f"{SEND}\r\nContent-Length: 9\r\nExpect: 100-continue",
        "POST /v1/sessions HTTP/1.1\r\nContent-Length: 9",
        f"{HEALTH}\r\nHost: x\r\nConnection: close\r\n\r\n{HEALTH}",
    ],
    ids=["answered", "streaming", "uploading", "refused", "pipelined"],
)
async def test_a_client_that_leaves_frees_its_descriptor_at_once(
    mock_clock, accepted, hosted, head, is_reset
):
    async with await open_raw(hosted.url, head) as stream:
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 ")
        await trio.testing.wait_all_tasks_blocked(0.005)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_reset, 0))

    await accepted[0].wait()  # with a clock that stands still
    assert await hosted.has_waiting(0)


async def test_a_client_that_has_only_stopped_sending_is_answered(mock_clock, hosted):
    async with await open_raw(hosted.url, f"{SEND}\r\nContent-Length: 13") as stream:
        await stream.send_all(b'{"text": "a"}')
        await stream.send_eof()
        assert (await read_all(stream)).startswith(b"HTTP/1.1 202")


async def test_a_client_that_never_reads_its_reply_is_dropped(
    mock_clock, pass_time, accepted, hosted
):
    session = await hosted.runtime.import_messages([{"role": "user", "content": 8_000_000 * "x"}])
    head = f"GET /v1/sessions/{session.id}/records {AUTHORIZED}"
    async with await open_raw(hosted.url, head) as stream:
        await trio.lowlevel.wait_readable(stream.socket)
        await pass_time(74)
        received = 0
        while received < 1_000_000:  # a slow reader starts the time again
            received += len(await stream.receive_some())
        await pass_time(74)
        await pass_time(0)
        assert not accepted[0].is_set()

        while not accepted[0].is_set():
            await pass_time(2)
        assert received + len(await read_all(stream)) < 8_000_000


@pytest.mark.parametrize(
    "head", [f"{SEND}\r\nContent-Length: 100", f"{HEALTH}\r\nTransfer-Encoding: chunked"]
)
async def test_a_body_that_stops_gets_a_408(mock_clock, pass_time, hosted, head):
    async with await open_raw(hosted.url, head) as stream:
        await pass_time(60)
        response = await stream.receive_some()
        await pass_time(5)
        response += await read_all(stream)

    assert response.startswith(b"HTTP/1.1 408")
    assert json.loads(response.partition(b"\r\n\r\n")[2])["error"]["type"] == "request_timeout"


@pytest.mark.parametrize(("piece", "status"), [(1, b"408"), (25_000, b"202")])
async def test_a_trickle_is_cut_off_but_a_slow_upload_is_not(
    mock_clock, pass_time, hosted, piece, status
):
    """A quick start earns no time to trickle in."""
    opening = b'{"text": "a"}'.ljust(100_000)
    head = f"{SEND}\r\nContent-Length: {len(opening) + 5 * piece}"
    async with await open_raw(hosted.url, head) as stream:
        await stream.send_all(opening)
        for _ in range(5):
            await pass_time(50)
            await trio.testing.wait_all_tasks_blocked(0.005)
            if stream.socket.is_readable():
                break
            await stream.send_all(piece * b" ")
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 " + status)


async def test_a_head_that_trickles_is_cut_off(mock_clock, pass_time, hosted):
    async with await trio.open_tcp_stream("127.0.0.1", hosted.http.base_url.port) as stream:
        for byte in b"GET":
            await stream.send_all(bytes([byte]))
            await pass_time(25)
        assert await read_all(stream) == b""


async def test_a_body_that_is_declared_too_large_is_refused_before_it_comes(mock_clock, hosted):
    for head in f"{SEND}\r\nContent-Length: 32000001", f"{HEALTH}\r\nContent-Length: 1":
        async with await open_raw(hosted.url, head) as stream:
            assert (await stream.receive_some()).startswith(b"HTTP/1.1 413")


async def test_more_clients_than_descriptors_wait_their_turn_and_tools_still_get_some(tmp_path):
    markers = [trio.Path(tmp_path / f"marker-{number}") for number in range(100)]
    answers = []

    async def run(http, marker):
        path = f"/v1/sessions/{marker.name}/run"
        answers.append((await http.post(path, json={"text": f"work {marker}"})).json()["text"])

    async def is_full():
        return "clients are waiting" in await trio.Path(tmp_path / "stderr").read_text()

    async def finish(marker):
        await until(marker.exists)
        await marker.unlink()

    async with (
        open_served(tmp_path, descriptors=96) as served,
        client(served.url) as http,
        trio.open_nursery() as nursery,
    ):
        for marker in markers:
            nursery.start_soon(run, http, marker)
        await until(is_full)
        for marker in markers:
            nursery.start_soon(finish, marker)

    assert sorted(answers) == sorted(f"{marker}: worked" for marker in markers)


async def test_an_idle_connection_gives_way_to_a_client_that_waits(
    mock_clock, pass_time, hosted, monkeypatch
):
    monkeypatch.setattr("wakeline.server.listener._CLIENTS_SHARE", 1e-30)  # room for one
    async with await open_raw(hosted.url, HEALTH) as idle:
        await idle.receive_some()
        async with await open_raw(hosted.url, HEALTH) as waiting:
            await pass_time(1)
            await pass_time(0)
            assert not waiting.socket.is_readable()
            await pass_time(1)
            assert (await waiting.receive_some()).startswith(b"HTTP/1.1 200")
            await read_all(idle)

"""`wakeline serve`, in processes of its own."""

import re
import signal
import subprocess
import sys

import openai
import pytest
import trio

import wakeline
from tests.runtime.server.host import (
    AGENTS,
    TOKEN,
    client,
    open_raw,
    open_served,
    problem,
    read_until,
    until,
)
from wakeline.server import listener


async def test_a_token_is_made_and_printed_and_kept_out_of_the_journal(tmp_path):
    other = f"{AGENTS}:ATLAS"
    async with open_served(tmp_path, "-a", other, "--max-body", "500", WAKELINE_TOKEN="") as served:
        token = re.search(r"Token: (\S{32,})\n", served.printed)[1]
        async with client(served.url, {"Authorization": f"Bearer {token}"}) as http:
            result = await http.post("/v1/sessions/s/run", json={"text": token, "agent": "support"})
            large = await http.post("/v1/sessions/s/run", json={"text": 500 * "x"})

    assert f"Serving support, atlas on {served.url}" in served.printed
    assert served.url.startswith("http://127.0.0.1:")
    assert result.json()["text"] == "You said: [wakeline:secret]"
    assert large.status_code == 413


async def test_sigterm_drains_whatever_the_clients_do_and_the_next_start_resumes(tmp_path):
    marker, follow = trio.Path(tmp_path / "marker"), "GET /v1/sessions/large/events HTTP/1.1"
    brief = trio.Path(tmp_path / "brief")
    async with open_served(tmp_path, "--grace", "4") as served, client(served.url) as http:
        assert TOKEN not in served.printed
        await http.post("/v1/sessions/large/messages", json={"text": 8_000_000 * "x"})
        await http.post("/v1/sessions/working/messages", json={"text": f"work {marker}"})
        await until(marker.exists)
        stalled = await open_raw(served.url, f"{follow}\r\nAuthorization: Bearer {TOKEN}")
        chat = openai.AsyncOpenAI(base_url=f"{served.url}/v1", api_key=TOKEN, http_client=http)
        chunks = await chat.chat.completions.create(
            model="support",
            messages=[{"role": "user", "content": "hang"}],
            stream=True,
            extra_headers={"Wakeline-Session": "hanging"},
        )
        async with (
            stalled,
            http.stream("GET", "/v1/sessions/working/events") as follower,
            http.stream(
                "POST", "/v1/sessions/quick/stream", json={"text": f"work {brief}"}
            ) as quick,
        ):
            await until(brief.exists)
            served.process.send_signal(signal.SIGTERM)

            assert "error" not in [e.kind for e in await read_until(follower, lambda _: False)]
            await brief.unlink()  # the drain has begun, since the follower's stream has ended
            *_, result = await read_until(quick, lambda _: False)
            assert result.data["text"] == f"{brief}: worked"
            with pytest.raises(openai.APIError, match="stopping"):
                [chunk async for chunk in chunks]
            await marker.unlink()
            with trio.fail_after(30):
                assert await served.process.wait() == 0

    async with open_served(tmp_path, RECOVERED="1") as served, client(served.url) as http:
        for session, answer in ("hanging", "Back again."), ("working", f"{marker}: worked"):
            async with http.stream("GET", f"/v1/sessions/{session}/events") as response:
                events = await read_until(response, lambda event: event.kind == "run_ended")
            replies = [event.data for event in events if event.kind == "model_returned"]
            assert replies[-1]["parts"][0]["text"] == answer

    assert "Traceback" not in (tmp_path / "stderr").read_text()


async def test_a_draining_app_takes_decisions_but_no_new_input(hosted):
    [item] = (await hosted.post("s/run", text="refund 1")).json()["pending"]

    await hosted.app.drain()

    assert problem(await hosted.post("s/messages", text="hello")) == (503, "unavailable")
    assert problem(await hosted.http.get("/healthz")) == (503, "unavailable")
    assert (await hosted.post(f"s/pending/{item['id']}/approve")).status_code == 204


async def test_a_port_that_is_taken_is_named(hosted):
    port = int(hosted.url.rpartition(":")[2])
    with pytest.raises(wakeline.InvalidInput, match=f"port {port}: Address already in use"):
        await listener.listen("127.0.0.1", port)


def test_without_the_extra_serve_says_what_to_install():
    program = "import sys, wakeline.cli; sys.modules['litestar'] = None; wakeline.cli.main()"

    done = subprocess.run([sys.executable, "-c", program, "serve"], capture_output=True, text=True)

    assert done.returncode == 1
    assert "pip install 'wakeline[server]'" in done.stderr

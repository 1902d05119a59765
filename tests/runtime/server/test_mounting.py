"""The app inside FastAPI, on uvicorn and asyncio."""

import asyncio
import contextlib
import json
import socket

import fastapi
import openai
import uvicorn

import wakeline
from tests.runtime.server import agents
from tests.runtime.server.host import TOKEN, client, problem, read_until
from wakeline.server import create_app


@contextlib.asynccontextmanager
async def open_host(journal):
    mounted, started = create_app(token=TOKEN), asyncio.Event()

    @contextlib.asynccontextmanager
    async def lifespan(_):
        async with wakeline.open_runtime(agents.support(), journal=journal) as mounted.runtime:
            started.set()
            yield

    host = fastapi.FastAPI(lifespan=lifespan)
    host.get("/own")(lambda: "the host's")
    host.mount("/our agents/v1", mounted)
    server = uvicorn.Server(uvicorn.Config(host, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        await started.wait()
        try:
            yield mounted, f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


async def use(journal):
    async with open_host(journal) as (mounted, url), client(f"{url}/our agents/v1") as http:
        async with client(url, headers={}) as stranger:
            assert (await stranger.get("/own")).json() == "the host's"
            assert (await stranger.get("/our agents/v1/healthz")).status_code == 200
            assert (await stranger.get("/our agents/v1/metrics")).status_code == 401

        async with http.stream("GET", "/v1/sessions/a%2Fb/events") as response:
            result = await http.post("/v1/sessions/a%2Fb/run", json={"text": "look up"})
            await mounted.drain()
            events = await read_until(response, lambda _: False)
        assert (result.json()["session"], result.json()["text"]) == ("a/b", "up: seen")
        assert "text_delta" in [event.kind for event in events]


async def talk(journal):
    async with open_host(journal) as (mounted, url), client(f"{url}/our agents/v1") as http:
        chat = openai.AsyncOpenAI(base_url=f"{http.base_url}v1", api_key=TOKEN, http_client=http)
        chunks = await chat.chat.completions.create(
            model="support",
            messages=[{"role": "user", "content": "hello"}],
            stream=True,
            extra_headers={"Wakeline-Session": "s", "x-stainless-retry-count": "1"},
        )
        assert (
            "".join([c.choices[0].delta.content or "" async for c in chunks]) == "You said: hello"
        )

        records = (await http.get("/v1/sessions/s/records")).json()["items"]
        exported = map(json.loads, (await http.get("/v1/sessions/s/export")).text.splitlines())
        assert [line["seq"] for line in exported if "seq" in line] == [r["seq"] for r in records]
        assert "wakeline_attempts_total 1.0" in (await http.get("/metrics")).text
        assert (await http.get("/openapi.json")).json()["servers"] == [{"url": "/our%20agents/v1"}]

        mounted.runtime = None
        assert problem(await http.get("/v1/sessions")) == (503, "unavailable")


def test_a_mounted_app_keeps_its_token_its_ids_and_its_streams(tmp_path):
    asyncio.run(use(tmp_path / "journal.db"))


def test_a_mounted_app_chats_and_reads_across_the_bridge(tmp_path):
    asyncio.run(talk(tmp_path / "journal.db"))

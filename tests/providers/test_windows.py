import json
from contextlib import aclosing

import pytest
import trio.testing

from tests.providers.loopback import HANG_UP, plain
from wakeline.providers import model

LLAMA = {"id": "other.gguf", "owned_by": "llamacpp"}
LOADED = {"models": [{"name": "m:latest", "context_length": 4096}]}
SHOWN = {"parameters": 'stop   "<end>"\nnum_ctx    4096'}

SERVERS = {
    "vllm": {"GET /v1/models": {"data": [{"id": "x"}, {"id": "m", "max_model_len": 4096}]}},
    "llamacpp": {"GET /v1/models": {"data": [LLAMA | {"meta": {"n_ctx": 4096}}]}},
    "llamacpp, older": {
        "GET /v1/models": {"data": [LLAMA | {"meta": {"n_ctx_train": 131072}}]},
        "GET /props": {"default_generation_settings": {"n_ctx": 4096}},
    },
    "ollama, loaded": {"GET /api/ps": LOADED},
    "ollama, not loaded": {"GET /api/ps": {"models": []}, "POST /api/show": SHOWN},
    "openai-chat, before ollama": {
        "GET /v1/models": {"data": [{"id": "m:latest", "owned_by": "library"}]},
        "GET /api/ps": LOADED,
    },
}


async def discover(spec, server):
    async with aclosing(model(spec, base_url=server.url)) as made:
        return await made.discover_window()


@pytest.mark.parametrize("kind", SERVERS)
async def test_a_local_server_is_asked_for_its_real_window(server, kind):
    for answer in SERVERS[kind].values():
        server.will(plain(200, json.dumps(answer).encode()))
    assert await discover(f"{kind.partition(',')[0]}:m", server) == 4096
    assert [seen.line.removesuffix(" HTTP/1.1") for seen in server.requests] == list(SERVERS[kind])


@pytest.mark.parametrize(
    "answer",
    [
        plain(404),
        plain(200, b"<html>"),
        plain(200, b'{"data": [{"id": "x", "max_model_len": 4096}]}'),
        plain(200, b'{"data": [{"id": "m", "max_model_len": -1}]}'),
        HANG_UP,
    ],
)
async def test_any_failure_leaves_the_window_unknown(server, answer):
    server.will(answer)
    assert await discover("vllm:m", server) is None


async def test_a_silent_server_is_given_only_seconds(server, mock_clock):
    async def wait():
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(3)

    server.will(wait)
    assert await discover("vllm:m", server) is None


@pytest.mark.parametrize("spec", ["groq:m", "anthropic:m", "openai:m"])
async def test_a_hosted_vendor_is_not_asked(server, spec):
    assert await discover(spec, server) is None
    assert server.streams == []

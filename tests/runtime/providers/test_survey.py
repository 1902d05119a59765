"""What a server says of itself comes before what a vendor lists under the same name."""

import json
from contextlib import aclosing

import pytest
import trio.testing

import wakeline
from tests.runtime.providers.histories import body
from tests.runtime.providers.loopback import HANG_UP, plain
from wakeline.pricing import Catalog
from wakeline.providers import model
from wakeline.testing import open_provider

NAME, LISTED_WINDOW, NOW = "gpt-oss-20b", 131_072, 1_780_000_000
LLAMA = {"id": "other.gguf", "owned_by": "llamacpp"}
LOADED = {"models": [{"name": f"{NAME}:latest", "context_length": 4096}]}
SHOWN = {"parameters": 'stop   "<end>"\nnum_ctx    4096'}
VLLM = {"data": [{"id": "x"}, {"id": NAME, "owned_by": "vllm", "max_model_len": 4096}]}
RUNNING = {"data": [LLAMA | {"meta": {"n_ctx": 4096}}]}

SERVERS = {
    "vllm": {"GET /v1/models": VLLM},
    "llamacpp": {"GET /v1/models": RUNNING},
    "llamacpp, older": {
        "GET /v1/models": {"data": [LLAMA | {"meta": {"n_ctx_train": 131072}}]},
        "GET /props": {"default_generation_settings": {"n_ctx": 4096}},
    },
    "ollama, loaded": {"GET /api/ps": LOADED},
    "ollama, not loaded": {"GET /api/ps": {"models": []}, "POST /api/show": SHOWN},
    "openai-chat, before ollama": {
        "GET /v1/models": {"data": [{"id": f"{NAME}:latest", "owned_by": "library"}]},
        "GET /api/ps": LOADED,
    },
    "openai-chat, before llama.cpp": {"GET /v1/models": RUNNING},
    "openai, before vllm": {"GET /v1/models": VLLM},
}


def will_tell(server, *answers):
    for answer in answers:
        server.will(plain(200, json.dumps(answer).encode()))


async def resolve(server, spec=f"openai-chat:{NAME}", catalog=None, times=1, **settings):
    catalog = catalog or Catalog()
    async with aclosing(model(spec, base_url=server.url, **settings)) as made:
        target = [await catalog.resolve(made) for _ in range(times)][-1]
    return target, catalog.price(target, NOW)


@pytest.mark.parametrize("kind", SERVERS)
async def test_a_local_server_has_its_real_window_and_no_list_price(server, kind):
    will_tell(server, *SERVERS[kind].values())
    target, price = await resolve(server, f"{kind.partition(',')[0]}:{NAME}", times=2)
    assert (target.window, price) == (4096, None)
    assert [seen.line.removesuffix(" HTTP/1.1") for seen in server.requests] == list(SERVERS[kind])


async def test_a_given_window_comes_first_and_brings_no_price_with_it(server):
    will_tell(server, RUNNING)
    target, price = await resolve(server, window=1000)
    assert (target.window, price) == (1000, None)


async def test_a_gateway_may_tell_a_window_and_keep_the_list_price(server):
    will_tell(server, {"data": [{"id": NAME, "owned_by": "openai", "context_length": 9000}]})
    target, price = await resolve(server)
    assert target.window == 9000 and price


async def test_defaults_follow_what_the_server_turns_out_to_be(server):
    will_tell(server, RUNNING, RUNNING)
    claude, _ = await resolve(server, "anthropic:claude-sonnet-4-5")
    gpt, _ = await resolve(server, "openai-chat:gpt-5", max_tokens=9)
    assert body(claude)["max_tokens"] == 4096 / 4
    assert (body(gpt)["max_tokens"], gpt.caching) == (9, None)


@pytest.mark.parametrize(
    "answer",
    [
        plain(404),
        plain(500),
        plain(200, b"<html>"),
        plain(200, b'{"data": ' + b"[" * 100_000),
        plain(200, b" " * 9_000_000 + json.dumps(RUNNING).encode()),
        plain(200, b'{"data": [{"id": "gpt-oss-20b", "owned_by": "openai"}]}'),
        plain(200, b'{"data": [{"id": "gpt-oss-20b", "max_model_len": -1}]}'),
        plain(200, b'{"data": [{"id": "gpt-oss-20b", "context_length": 1}]}'),
        HANG_UP,
    ],
    ids=range(9),
)
async def test_a_server_that_tells_nothing_is_asked_once_and_the_list_holds(server, answer):
    server.will(answer)
    catalog = Catalog()
    target, price = await resolve(server, catalog=catalog, times=3)
    other, _ = await resolve(server, "openai-chat:unlisted", catalog, times=3)
    assert (target.window, other.window, len(server.requests)) == (LISTED_WINDOW, None, 1) and price


async def test_a_silent_server_is_given_one_second(server, mock_clock):
    async def wait():
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(1)

    server.will(wait)
    target, _ = await resolve(server, times=3)
    assert (target.window, len(server.requests)) == (LISTED_WINDOW, 1)


async def test_a_server_that_is_still_loading_is_asked_again(server):
    server.will(plain(503, b'{"error": {"message": "Loading model"}}'))
    will_tell(server, RUNNING)
    target, price = await resolve(server, times=3)
    assert (target.window, price, len(server.requests)) == (4096, None, 2)


async def test_ollama_is_asked_again_once_it_may_have_loaded_the_model(server):
    will_tell(server, {"models": []}, {}, LOADED)
    assert (await resolve(server, f"ollama:{NAME}", times=2))[0].window == 4096


@pytest.mark.parametrize("spec", ["groq:m", "anthropic:m", "openai:m"])
async def test_a_vendors_own_host_is_not_asked(spec, monkeypatch):
    monkeypatch.delattr("wakeline.providers.client.ask_server")
    assert (await model(spec).survey()).window is None


async def test_a_run_on_a_local_server_is_unpriced_and_takes_no_money_limit(tmp_path):
    async with open_provider("Hi.", window=2048, tell_window=True) as provider:
        agent = wakeline.Agent("a", model=provider.model("chat", NAME))
        async with wakeline.open_runtime(agent, journal=tmp_path / "db") as runtime:
            assert (await runtime.session().run("Hi.")).cost is None
        limited = agent.replace(limits=wakeline.Limits(cost=1))
        with pytest.raises(wakeline.InvalidInput, match=f"{NAME} has no price"):
            async with wakeline.open_runtime(limited, journal=tmp_path / "db"):
                pass

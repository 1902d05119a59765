import codecs
import re

import pytest
import trio

import wakeline
from tests.runtime.server import agents
from tests.runtime.server.host import TOKEN, client, open_hosted, open_raw, problem
from wakeline.server import create_app
from wakeline_journal.protocol import MAX_QUEUED


async def test_nothing_but_healthz_answers_without_the_token(hosted):
    document = (await hosted.http.get("/openapi.json")).json()
    routes = [(method, path) for path, methods in document["paths"].items() for method in methods]
    routes += [("get", "/nowhere"), ("options", "/v1/sessions"), ("get", "/healthz/%2E%2E/metrics")]
    wrong = [None, "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN]

    async with client(hosted.url, headers={}) as stranger:
        for method, path in routes:
            for header in wrong:
                headers = {"Authorization": header} if header else {}
                response = await stranger.request(
                    method, re.sub("{.*?}", "1", path), headers=headers
                )
                assert response.status_code == (200 if path == "/healthz" else 401), path

    assert response.headers["www-authenticate"] == "Bearer"
    assert {("get", "/metrics"), ("get", "/openapi.json")} < set(routes)


@pytest.mark.parametrize("token", [None, "", "two words", "é"])
def test_there_is_no_app_without_a_usable_token(token, monkeypatch):
    monkeypatch.delenv("WAKELINE_TOKEN", raising=False)
    with pytest.raises(wakeline.InvalidInput, match="WAKELINE_TOKEN"):
        create_app(token=token)


def with_context(value):
    return b'{"text": "x", "context": {"a": %b}}' % value


async def test_a_bad_body_is_refused_with_its_cause_and_stores_nothing(hosted):
    cases = [
        (b"", 400, "missing required field `text`"),
        (b"{", 400, "JSON"),
        (b"[]", 400, "object"),
        (b'{"text": "\xff"}', 400, "UTF-8"),
        (rb'{"text": "half \ud83d of a pair"}', 400, "surrogate"),
        (b'{"text": 1}', 400, "text"),
        (b'{"text": " "}', 400, "blank"),
        (b'{"text": "x", "lnae": "next_step"}', 400, "lnae"),
        (b'{"text": "x", "lane": "fast"}', 400, "lane"),
        (rb'{"text": "x", "id": "a\u0000"}', 400, "NUL"),
        (b'{"text": "x", "attachments": [{"data": "!"}]}', 400, "base64"),
        (b'{"text": "x", "attachments": [{"data": "AAAA"}]}', 400, "PNG"),
        (with_context(b"1e999"), 400, "range"),
        (with_context(b"9" * 5000), 400, "range"),
        (with_context(b"NaN"), 400, "JSON"),
        (with_context(b"[" * 200 + b"]" * 200), 413, "nested"),
        (with_context(b"[" * 100_000 + b"]" * 100_000), 413, "nested"),
    ]
    for body, status, cause in cases:
        response = await hosted.http.post("/v1/sessions/s/messages", content=body)
        assert response.status_code == status, body[:50]
        assert cause in response.json()["error"]["message"], body[:50]

    assert await hosted.runtime.sessions() == []


async def test_nesting_near_the_interpreters_limit_is_never_a_server_error(hosted):
    await hosted.post("s/run", text="ask why")
    item = (await hosted.get("s")).json()["pending"][0]["id"]
    for depth in range(200, 1100, 15):
        deep = b"[" * depth + b"]" * depth
        for path, body in [
            ("sessions/t/messages", with_context(deep)),
            ("sessions", b'{"messages": [{"role": "user", "content": %b}]}' % deep),
            (f"sessions/s/pending/{item}/answer", b'{"value": %b}' % deep),
            ("chat/completions", b'{"model": "support", "messages": [{"content": %b}]}' % deep),
        ]:
            response = await hosted.http.post(f"/v1/{path}", content=body)
            assert problem(response) == (413, "input_too_large"), (path, depth)


async def test_a_bad_path_or_query_is_refused(hosted):
    await hosted.post("s/run", text="hello")
    cases = {
        "sessions/%00": 400,
        "sessions/%FF": 400,
        "sessions/%ED%A0%80": 400,
        f"sessions/{'x' * 513}": 413,
        "sessions//s": 400,
        "sessions/s/nothing": 404,
        "sessions/s/run": 405,
        f"sessions/s/records?after={10**30}": 400,
        "sessions/s/events?after=9999": 400,
        "sessions/t/events?after=1": 404,
        "sessions/t/messages": 404,
        "sessions?limit=0": 400,
        f"sessions?before={2**63}": 400,
        "sessions?where=1": 400,
        "sessions?parent=%00": 400,
        "blobs/zz": 400,
    }
    for path, status in cases.items():
        assert problem(await hosted.http.get(f"/v1/{path}"))[0] == status, path


async def test_a_byte_order_mark_a_nul_and_a_long_number_are_taken(hosted):
    body = codecs.BOM_UTF8 + rb'{"text": "a\u0000b", "context": {"n": %d}}' % 10**30

    response = await hosted.http.post("/v1/sessions/s/run", content=body)

    assert response.json()["text"] == "You said: a\0b"
    assert (await hosted.get("s")).json()["context"] == {"n": 10**30}


async def test_a_body_over_the_limit_gets_a_413_and_the_connection_goes_on(tmp_path):
    async def in_chunks():
        for _ in range(100):
            yield bytes(50_000)

    async with open_hosted(tmp_path, max_body=1000) as hosted:
        for content in bytes(1001), bytes(5_000_000), in_chunks():
            response = await hosted.http.post("/v1/sessions/s/run", content=content)
            assert problem(response) == (413, "input_too_large")
        at_the_limit = b'{"text": "hello"}'.ljust(1000)
        assert (await hosted.http.post("/v1/sessions/s/run", content=at_the_limit)).is_success


async def test_a_stranger_is_refused_before_its_body_comes(hosted):
    head = "POST /v1/sessions/s/run HTTP/1.1\r\nContent-Length: 1000000"
    async with await open_raw(hosted.url, head) as stream:
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 401")


async def test_a_full_server_refuses_new_sessions_but_takes_decisions_and_cancels(tmp_path):
    async with open_hosted(tmp_path, max_active=1) as hosted:
        [item] = (await hosted.post("waiting/run", text="refund 1")).json()["pending"]
        await hosted.runtime.session("busy").send("hang")

        for route in "messages", "run", "stream":
            refused = await hosted.post(f"new/{route}", text="hello")
            assert (problem(refused), refused.headers["retry-after"]) == ((429, "busy"), "1")
        assert problem(await hosted.get("new")) == (404, "unknown_session")
        assert (await hosted.post(f"waiting/pending/{item['id']}/approve")).status_code == 204
        assert (await hosted.post("busy/cancel")).json() == {"cancelled": True}

        assert (await hosted.get("waiting/result")).json()["text"] == "1: refunded 1"


async def test_a_session_with_a_full_queue_gets_a_429(hosted):
    session = hosted.runtime.session("s")
    await session.run("refund 1")
    async with trio.open_nursery() as nursery:
        for _ in range(MAX_QUEUED):
            nursery.start_soon(session.send, "more")

    refused = await hosted.post("s/messages", text="too many")

    assert (problem(refused), refused.headers["retry-after"]) == ((429, "queue_full"), "1")
    assert (await hosted.get("s")).json()["queued"] == MAX_QUEUED


async def test_a_message_that_a_hook_turns_away_is_a_422(tmp_path):
    def doorman(_):
        raise wakeline.Refuse("not today")

    async with open_hosted(
        tmp_path, agents.support(hooks=[wakeline.Hook(input=doorman)])
    ) as hosted:
        assert problem(await hosted.post("s/run", text="hello")) == (422, "message_refused")

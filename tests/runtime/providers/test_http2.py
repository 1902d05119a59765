"""Calls to a real HTTP/2 server."""

import functools

import pytest
import trio
from hypercorn.config import Config
from hypercorn.trio import serve

from tests.runtime.providers.loopback import HOST, ask, failure
from tests.runtime.providers.streams import chat, delta, sse, text_of
from wakeline.providers import model
from wakeline_journal.records import Fault


@pytest.fixture
async def http2(secure, certificate, nursery):
    """A model, and the scopes of its requests. A request's body says how to answer it."""
    seen = []

    async def app(scope, receive, send):
        while scope["type"] == "lifespan":
            await send({"type": f"{(await receive())['type']}.complete"})
        seen.append(scope)
        wish = (await receive())["body"]
        status, headers = (429, [(b"retry-after", b"7")]) if wish == b"refuse" else (200, [])
        await send({"type": "http.response.start", "status": status, "headers": headers})
        body = {"type": "http.response.body"}
        await send(body | {"body": sse(delta(content="One")), "more_body": True})
        if wish == b"stall":
            await trio.sleep_forever()
        await send(body | {"body": chat(delta(content=" two"))})

    config = Config()
    config.bind, config.errorlog = "127.0.0.1:0", None
    config.certfile, config.keyfile = str(certificate), str(certificate.with_name("key.pem"))
    [address] = await nursery.start(functools.partial(serve, app, config))
    return model("openai-chat:m", base_url=address.replace("127.0.0.1", HOST)), seen


async def test_replies_and_refusals_come_over_one_kept_connection(http2):
    made, seen = http2
    assert text_of(await ask(made, body=b"answer")) == "One two"
    error = await failure(made, body=b"refuse")
    assert (error.fault, error.retry_after) == (Fault.THROTTLED, 7)
    assert text_of(await ask(made, body=b"answer")) == "One two"
    assert {(scope["http_version"], scope["client"]) for scope in seen} == {
        ("2", seen[0]["client"])
    }


async def test_a_stalled_or_cancelled_reply_holds_up_no_other(http2):
    made, seen = http2
    stalled = trio.Event()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, made, lambda text: stalled.set(), b"stall")
        await stalled.wait()
        assert text_of(await ask(made, body=b"answer")) == "One two"
        nursery.cancel_scope.cancel()
    assert [text_of(await ask(made, body=b"answer")) for _ in range(2)] == ["One two"] * 2
    assert seen[0]["client"] not in [scope["client"] for scope in seen[1:]]  # it may be dead

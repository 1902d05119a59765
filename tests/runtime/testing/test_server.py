import httpx2
import pytest
import trio

from tests.runtime.testing.bodies import DIALECTS, PATHS, body, user, words
from wakeline.testing import Failure, Reply, open_provider, serve_provider

VERSION = {"anthropic-version": "2023-06-01"}
ENDS = {"chat": b"[DONE]", "responses": b"response.completed", "anthropic": b"message_stop"}


@pytest.fixture
async def http():
    async with httpx2.AsyncClient(trust_env=False, headers=VERSION) as client:
        yield client


async def send(provider, content, dialect="chat"):
    """Sends a request on a bare socket, to see exactly what comes back."""
    stream = await trio.open_tcp_stream("127.0.0.1", httpx2.URL(provider.url).port)
    head = (
        f"POST /v1{PATHS[dialect]} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        f"anthropic-version: 2023-06-01\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    await stream.send_all(head.encode() + content)
    return stream


async def read_all(stream):
    async with stream:
        return b"".join([data async for data in stream])


async def test_a_closed_connection_carries_no_byte():
    async with open_provider(Failure("close")) as provider:
        assert await read_all(await send(provider, body("chat", user()))) == b""


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_cut_stream_has_its_text_and_no_end(dialect):
    async with open_provider([Failure("cut", text="Half"), "Whole"]) as provider:
        cut = await read_all(await send(provider, body(dialect, user()), dialect))
        whole = await read_all(await send(provider, body(dialect, user()), dialect))
    assert b'"Half"' in cut
    assert [ENDS[dialect] in response for response in (cut, whole)] == [False, True]
    assert [response.endswith(b"\r\n0\r\n\r\n") for response in (cut, whole)] == [False, True]


@pytest.mark.parametrize("how, speaks", [("stall", False), ("stall_midway", True)])
async def test_a_stall_lasts_until_the_client_gives_up(how, speaks, mock_clock):
    asked = trio.Event()

    def script(prompt):
        asked.set()
        return Failure(how, text="Half")

    async with open_provider(script) as provider:
        stream, received = await send(provider, body("chat", user())), b""
        await asked.wait()
        mock_clock.autojump_threshold = 0.01
        with trio.move_on_after(86_400) as patience:
            async for data in stream:
                received += data
        await stream.aclose()
    assert patience.cancelled_caught
    assert (b'"Half"' in received, bool(received)) == (speaks, speaks)


async def test_a_reply_takes_its_delay_and_its_pace(mock_clock):
    async with open_provider(Reply("Two more pieces", delay=60, pace=1)) as provider:
        stream = await send(provider, body("chat", user()))
        mock_clock.autojump_threshold = 0.01
        assert b"[DONE]" in await read_all(stream)
    # The role, two pieces, the finish reason and the terminator.
    assert trio.current_time() == 60 + 5


async def test_only_a_response_that_began_warms_the_cache(http):
    content = body("responses", user(words(1024)))
    for failure, read in (Failure(500), 0), (Failure("stream_error"), 1024):
        async with open_provider([failure, "a"]) as provider:
            for _ in range(2):
                await http.post(f"{provider.url}/responses", content=content)
        assert provider.requests[0].usage is None
        assert provider.requests[1].usage.cache_read == read


async def test_five_hundred_requests_are_in_flight_at_once():
    everyone, answers = trio.Event(), []

    async def script(prompt):
        if provider.request_count == 500:
            everyone.set()
        await everyone.wait()
        return prompt.last.text

    async def ask(number):
        response = await read_all(await send(provider, body("chat", user(f"n{number}"))))
        answers.append(f'"n{number}"'.encode() in response)

    async with (
        open_provider(script, keep_requests=False) as provider,
        trio.open_nursery() as asking,
    ):
        for number in range(500):
            asking.start_soon(ask, number)
    assert answers == [True] * 500
    assert provider.requests == []


async def test_a_request_is_kept_as_it_came(http):
    content = body("anthropic", user(words(3)))
    async with open_provider(words(2), clock=lambda: 17) as provider:
        await http.post(f"{provider.url}/messages?beta=true", content=content, headers={"X-A": "b"})
    (request,) = provider.requests
    assert (request.path, request.body, request.time) == ("/v1/messages", content, 17)
    assert (request.headers["x-a"], request.prompt.tokens, request.usage.output) == ("b", 3, 2)


async def test_wrong_requests_are_refused_and_do_not_stop_the_server(http):
    async with open_provider(["a"]) as provider:
        stream = await trio.open_tcp_stream("127.0.0.1", httpx2.URL(provider.url).port)
        await stream.send_all(b"not HTTP\r\n\r\n")
        await read_all(stream)
        assert (await http.post(f"{provider.url}/v1/messages")).status_code == 404
        del http.headers["anthropic-version"]
        await http.post(f"{provider.url}/messages", content=body("anthropic", user()))
    assert provider.refusals == [
        "Invalid URL (POST /v1/v1/messages)",
        "anthropic-version: header is required",
    ]


async def test_an_exception_in_the_block_comes_out_as_itself():
    with pytest.raises(KeyError):
        async with open_provider("a"):
            raise KeyError


async def test_the_block_can_be_cancelled():
    with trio.CancelScope() as scope:
        async with open_provider("a"):
            scope.cancel()
            await trio.sleep_forever()
    assert scope.cancelled_caught


def test_an_exception_in_a_script_is_a_bad_request_and_fails_the_block():
    with pytest.raises(ZeroDivisionError), serve_provider(lambda prompt: 1 / 0) as provider:
        url = f"{provider.url}/chat/completions"
        response = httpx2.post(url, content=body("chat", user()), trust_env=False)
    assert response.status_code == 400
    assert "the script raised ZeroDivisionError" in response.text


def test_a_bad_option_is_raised_where_the_provider_is_started():
    with pytest.raises(ValueError, match="window"), serve_provider("a", window=0):
        pass

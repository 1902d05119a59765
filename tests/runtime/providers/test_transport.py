"""Connections, deadlines and breakages, on real sockets."""

import re
import socket

import pytest
import trio
import trio.testing

from tests.runtime.providers.histories import request
from tests.runtime.providers.loopback import (
    END,
    HANG_UP,
    HOST,
    STREAM_HEAD,
    ask,
    chunk,
    failure,
    open_server,
    plain,
    streamed,
)
from tests.runtime.providers.streams import SPECS, chat, delta, saying, split, sse, text_of
from wakeline.providers import model
from wakeline.providers.http import options, transfer
from wakeline_journal.records import Fault, Usage

OPENING = STREAM_HEAD + chunk(sse(delta(content="One")))
CLOSING = chunk(chat(delta(content=" two"))) + END
HUGE = b"x" * 12_000_000
"""More than the sockets' buffers hold."""


def at(server, **settings):
    return model("openai-chat:m", base_url=server.url, **settings)


def passing(clock, seconds, after=None):
    """A server's step: time goes by, once the client has taken in what it was sent."""

    async def step():
        if after:
            await after.acquire()
        await trio.testing.wait_all_tasks_blocked()
        clock.jump(seconds)

    return step


@pytest.mark.parametrize("dialect", SPECS)
async def test_the_body_is_sent_as_it_is_and_the_reply_decoded(server, dialect):
    made = model(SPECS[dialect], base_url=server.url)
    server.will(*split(streamed(saying(dialect, "Hé", "llo")), 7))
    assert text_of(await ask(made)) == "Héllo"
    assert server.requests[0].body == request(made.target).body


async def test_text_is_passed_on_before_the_rest_arrives(server):
    heard = trio.Event()
    server.will(OPENING, heard.wait, CLOSING)
    assert text_of(await ask(at(server), lambda text: heard.set())) == "One two"


async def test_a_connection_is_used_again_even_after_an_http_error(server):
    made = at(server)
    await ask(made)
    server.will(plain(429, b"Wait", Retry_After=3))
    error = await failure(made)
    await ask(made)
    assert (error.fault, error.retry_after, len(server.streams)) == (Fault.THROTTLED, 3, 1)


async def test_concurrent_calls_get_a_connection_each_and_keep_them(server):
    made = at(server)
    for _ in range(3):
        async with trio.open_nursery() as nursery:
            for _ in range(20):
                nursery.start_soon(ask, made)
    assert (len(server.requests), len(server.streams)) == (60, 20)


async def test_a_connection_that_was_closed_while_idle_is_replaced_unnoticed(server):
    made = at(server)
    await ask(made)
    await server.streams[0].aclose()
    await trio.testing.wait_all_tasks_blocked(0.01)
    assert text_of(await ask(made)) == "Hello"


async def test_connections_are_closed_when_none_has_been_used_for_a_while(server, mock_clock):
    await ask(made := at(server))
    mock_clock.jump(31)
    await server.closed.wait()
    assert text_of(await ask(made)) == "Hello"


async def test_a_connection_that_has_been_idle_too_long_is_not_used(server, monkeypatch):
    monkeypatch.setattr(options, "KEEP_ALIVE_SECONDS", 1)  # libcurl has its own clock
    await ask(made := at(server))
    await trio.sleep(2.1)
    await ask(made)
    assert len(server.streams) == 2


async def test_a_kept_connection_closed_before_any_response_may_be_retried_at_once(
    server, mock_clock
):
    made = at(server)
    await ask(made)
    server.will(HANG_UP)
    error = await failure(made)
    assert (error.fault, error.retry_after, error.usage) == (Fault.RETRYABLE, 0, Usage())
    assert (len(server.requests), len(server.streams)) == (2, 1)  # libcurl did not send it again
    assert text_of(await ask(made)) == "Hello"


@pytest.mark.parametrize(
    ("sent", "seconds"), [(b"HTTP/1.1 200 OK\r\ncontent-t", 0), (b"SSH-2.0\r\n", 0), (b"", 1)]
)
async def test_a_kept_connection_that_fails_later_may_have_been_billed(
    server, mock_clock, sent, seconds
):
    made = at(server)
    await ask(made)
    server.will(sent, passing(mock_clock, seconds), HANG_UP)
    error = await failure(made)
    assert (error.fault, error.retry_after, error.usage) == (Fault.RETRYABLE, None, None)


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"\r\n" + OPENING,
        b"SSH-2.0\r\n\r\n",
        OPENING,
        OPENING + END,
        OPENING + chunk(sse(delta("stop"))),
    ],
)
async def test_a_reply_that_breaks_off_is_retryable_and_may_have_been_billed(server, sent):
    server.will(sent, HANG_UP)
    error = await failure(at(server))
    assert (error.fault, error.retry_after, error.usage) == (Fault.RETRYABLE, None, None)


async def test_a_break_after_the_last_event_loses_nothing(server):
    server.will(OPENING + CLOSING.removesuffix(END), HANG_UP)
    assert text_of(await ask(at(server))) == "One two"


async def test_a_server_that_never_ends_a_finished_stream_is_not_waited_for(server, mock_clock):
    heard = trio.Semaphore(0)
    server.will(STREAM_HEAD + chunk(saying("chat", "Hi")), passing(mock_clock, 1, heard))
    assert text_of(await ask(at(server), lambda text: heard.release())) == "Hi"
    await server.closed.wait()


async def test_a_refused_connection_is_retryable_and_free():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        error = await failure(model("ollama:m", base_url=f"http://{address}"))
    assert (error.fault, error.usage) == (Fault.RETRYABLE, Usage())
    assert str(error).startswith(f"{address} cannot be reached")


@pytest.mark.parametrize("sent", [b"", STREAM_HEAD])
async def test_a_server_that_never_starts_its_reply_meets_a_deadline(server, mock_clock, sent):
    server.will(sent, passing(mock_clock, 11))
    error = await failure(at(server, first_byte_timeout=10))
    assert (error.fault, error.usage) == (Fault.RETRYABLE, None)
    assert "10 s (first_byte_timeout)" in str(error)
    await server.closed.wait()


async def test_a_stream_that_stalls_meets_a_deadline(server, mock_clock):
    heard = trio.Semaphore(0)
    server.will(OPENING, passing(mock_clock, 11, heard))
    error = await failure(at(server, idle_timeout=10), lambda text: heard.release())
    assert (error.fault, error.usage) == (Fault.RETRYABLE, None)
    assert "10 s in mid-reply (idle_timeout)" in str(error)
    await server.closed.wait()


async def test_a_slow_stream_outlives_both_deadlines_while_it_keeps_coming(server, mock_clock):
    heard = trio.Semaphore(0)
    slowly = [passing(mock_clock, 9, heard), chunk(sse(delta(content=".")))] * 3
    server.will(OPENING, *slowly, CLOSING)
    made = at(server, first_byte_timeout=5, idle_timeout=10)
    assert text_of(await ask(made, lambda text: heard.release())) == "One... two"


@pytest.mark.parametrize(
    "timeouts", [{"first_byte_timeout": None}, {"idle_timeout": None}, {"idle_timeout": 7000}]
)
async def test_no_reply_takes_over_two_hours(server, mock_clock, timeouts):
    heard = trio.Semaphore(0)
    server.will(OPENING, *[passing(mock_clock, 250, heard), chunk(sse(delta(content=".")))] * 29)
    error = await failure(at(server, **timeouts), lambda text: heard.release())
    assert "was not done in 7200 s" in str(error)


async def test_a_reply_that_never_starts_is_given_up_after_two_hours(server, mock_clock):
    server.will(passing(mock_clock, 7201))
    assert "not done in 7200 s" in str(await failure(at(server, first_byte_timeout=None)))


async def test_an_error_whose_body_stalls_keeps_its_delay(server, mock_clock):
    async def stall():
        await trio.testing.wait_all_tasks_blocked(0.02)
        mock_clock.jump(6)

    server.will(plain(429, b"Wait a little", retry_after=7)[:-3], stall)
    error = await failure(at(server, first_byte_timeout=1))
    assert (error.fault, error.retry_after, error.usage) == (Fault.THROTTLED, 7, Usage())


async def test_a_handshake_that_stalls_is_free(server, mock_clock):
    server.is_hasty = True
    server.will(passing(mock_clock, 2))
    url = server.url.replace("http", "https")
    error = await failure(model("openai-chat:m", base_url=url, first_byte_timeout=1))
    assert (error.fault, error.usage) == (Fault.RETRYABLE, Usage())
    assert "no connection within 1 s" in str(error)


async def test_an_error_whose_body_breaks_off_is_still_classified(server):
    server.will(plain(429, b"Wait a little")[:-9], HANG_UP)
    error = await failure(at(server))
    assert error.fault is Fault.THROTTLED and "Wait" in str(error)


async def test_a_huge_error_is_cut_short(server):
    server.will(plain(502, b"x" * 3_000_000))
    assert len(str(await failure(at(server)))) < 2100


async def test_an_endless_response_is_refused(server, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_RESPONSE_BYTES", 100_000)
    server.will(STREAM_HEAD, *[chunk(b"data: " + b"x" * 60_000)] * 2)
    error = await failure(at(server))
    assert error.fault is Fault.FATAL and "more than 100,000 bytes" in str(error)


@pytest.mark.parametrize(
    ("words", "in_bytes"), [(b"request_too_large", True), (b"prompt is too long", False)]
)
async def test_a_body_that_is_too_large_gives_a_size_to_stay_under(server, words, in_bytes):
    server.will(plain(413, words))
    error = await failure(at(server))
    assert error.fault is Fault.OVERFLOW
    assert error.max_bytes == (len(server.requests[0].body) if in_bytes else None)


async def test_cancelling_a_call_closes_its_connection(server):
    made = at(server)
    server.will(OPENING)
    with trio.CancelScope() as scope:
        await ask(made, lambda text: scope.cancel())
    await server.closed.wait()
    assert scope.cancelled_caught and text_of(await ask(made)) == "Hello"


async def test_a_listeners_exception_is_not_taken_for_the_providers(server):
    server.will(OPENING)
    with pytest.raises(ValueError, match="One"):
        await ask(at(server), int)
    await server.closed.wait()


async def test_aclose_closes_idle_connections_and_leaves_the_model_usable(server):
    made = at(server)
    await made.aclose()
    await ask(made)
    await made.aclose()
    await server.closed.wait()
    assert text_of(await ask(made)) == "Hello"


async def test_one_model_serves_several_trio_runs_in_turn_and_at_once():
    async def twice():
        await ask(made)
        await ask(made)
        await made.aclose()

    async with open_server() as server:
        made = at(server)
        await ask(made)
        for _ in range(2):
            async with trio.open_nursery() as nursery:
                for _ in range(3):
                    nursery.start_soon(trio.to_thread.run_sync, trio.run, twice)
        await ask(made)
    assert (len(server.requests), len(server.streams)) == (14, 7)


async def test_a_burst_of_events_is_passed_on_as_one(either):
    heard = []
    either.will((OPENING, *[chunk(sse(delta(content=".")))] * 20, CLOSING))
    await ask(at(either), heard.append)
    assert heard == [f"One{'.' * 20} two"]


async def test_a_surplus_response_is_not_the_next_calls_answer(either):
    await ask(made := at(either))
    await either.stream.send_all(streamed(saying("chat", "Surplus")))
    assert text_of(await ask(made)) == "Hello"


async def test_a_large_request_arrives_whole_and_keeps_its_connection(either):
    made, body = at(either), bytes(range(251)) * 4000
    for _ in range(2):
        await ask(made, body=body)
    assert [seen.body == body for seen in either.requests] == [True, True]
    assert len(either.streams) == 1


@pytest.mark.parametrize("then", [HANG_UP, trio.sleep_forever], ids=["closes", "stops reading"])
async def test_a_refusal_is_heard_while_a_large_request_is_being_sent(either, then):
    made, either.is_hasty = at(either), True
    either.will(plain(413, b"request_too_large"), then)
    error = await failure(made, body=HUGE)
    assert (error.fault, error.max_bytes) == (Fault.OVERFLOW, len(HUGE))
    assert text_of(await ask(made)) == "Hello"


async def test_a_server_that_accepts_a_large_request_early_is_sent_the_rest(either):
    async def read_the_rest():
        while not (await either.stream.receive_some()).endswith(b"!"):
            pass

    either.is_hasty = True
    either.will(OPENING, read_the_rest, CLOSING)
    assert text_of(await ask(at(either), body=HUGE + b"!")) == "One two"


async def test_a_close_in_mid_request_is_given_a_cause(either):
    either.is_hasty = True
    either.will(HANG_UP)
    assert re.search(r"gave no answer: .*(closed|reset)", str(await failure(at(either), body=HUGE)))


async def test_a_request_is_not_sent_again_on_another_kept_connection(either):
    made = at(either)
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(ask, made)
    either.will(HANG_UP)
    assert "without answering" in str(await failure(made))
    assert len(either.requests) == 4


async def test_many_connections_that_were_closed_while_idle_cost_no_attempt(secure):
    made = model("openai-chat:m", base_url=f"https://{HOST}:{secure.port}/v1")
    async with trio.open_nursery() as nursery:
        for _ in range(8):
            secure.will((streamed(saying("chat", "Hi")), lambda: secure.stream.aclose()), HANG_UP)
            nursery.start_soon(ask, made)
    assert [text_of(await ask(made)) for _ in range(8)] == ["Hello"] * 8

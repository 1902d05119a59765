"""What is taken for a response, and when its connection serves again."""

import gzip
import zlib

import pytest
import trio

from tests.runtime.providers.loopback import END, HANG_UP, STREAM_HEAD, ask, chunk, failure, plain
from tests.runtime.providers.streams import delta, saying, sse, text_of
from wakeline.providers import model
from wakeline.providers.http import transfer
from wakeline_journal.records import Fault, Usage

BODY = saying("chat", "Hi")
OK = b"HTTP/1.1 200 OK\r\n"
LENGTH = b"content-length: %d\r\n" % len(BODY)


def at(server):
    return model("openai-chat:m", base_url=server.url)


@pytest.mark.parametrize(
    ("before", "headers", "after", "connections"),
    [
        (b"HTTP/1.1 100 Continue\r\ncontent-length: 0\r\n\r\n", b"content-length: %d", b"", 1),
        (b"", b"connection: close\r\ncontent-length: %d", b"", 2),
        (b"", b"content-length: %d", b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\nx", 2),
        (b"", b"content-length: %d", b"rubbish", 2),
        (b"", b"x-unframed: %d", HANG_UP, 2),
    ],
    ids=["interim", "close", "a second response", "rubbish after it", "ended by closing"],
)
async def test_a_connection_is_kept_only_after_one_well_framed_response(
    server, before, headers, after, connections
):
    body, made = saying("chat", "Hi"), at(server)
    whole = b"%bHTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (before, headers % len(body), body)
    server.will(*[whole, after] if after is HANG_UP else [whole + after])
    assert [text_of(await ask(made)) for _ in range(2)] == ["Hi", "Hello"]
    assert len(server.streams) == connections


async def test_endless_headers_are_refused(server):
    server.will(b"HTTP/1.1 200 OK\r\nx: " + b"x" * 300_000)
    assert "larger than allowed" in str(await failure(at(server)))


@pytest.mark.parametrize(
    ("sent", "connections"),
    [
        pytest.param(OK + b"x: a\r\n b\r\n" + LENGTH + b"\r\n" + BODY, 1, id="folded"),
        pytest.param((OK + LENGTH + b"\r\n").replace(b"\r", b"") + BODY, 1, id="bare LF"),
        pytest.param(STREAM_HEAD + chunk(BODY).replace(b"\r", b" \r", 1) + END, 1, id="space"),
        pytest.param(STREAM_HEAD + chunk(BODY) + b"0\r\nx: y\r\n\r\n", 1, id="trailers"),
        pytest.param(
            STREAM_HEAD.replace(OK, OK + LENGTH) + chunk(BODY) + END, 1, id="two framings"
        ),
        pytest.param(STREAM_HEAD[:-2] + LENGTH + b"\r\n" + chunk(BODY) + END, 1, id="and reversed"),
        pytest.param(plain(200, BODY, content_encoding="Identity"), 1, id="identity"),
    ],
)
async def test_an_odd_response_is_read(server, sent, connections):
    made = at(server)
    server.will(sent)
    assert [text_of(await ask(made)) for _ in range(2)] == ["Hi", "Hello"]
    assert len(server.streams) == connections


async def test_a_trailer_is_not_taken_for_a_header(server):
    head = STREAM_HEAD.replace(b"200", b"429")
    server.will(head + chunk(b"Wait") + b"0\r\nretry-after: 9\r\n\r\n")
    error = await failure(at(server))
    assert (error.fault, error.retry_after) == (Fault.THROTTLED, None)


@pytest.mark.parametrize(
    "trailers", [b"x: y\r\n" * 50_000, b"x: " + b"y" * 300_000], ids=["many", "long"]
)
async def test_endless_trailers_are_refused(server, trailers):
    server.will(STREAM_HEAD + chunk(sse(delta(content="One"))) + b"0\r\n" + trailers)
    assert "broke off its reply" in str(await failure(at(server)))


async def test_a_compressed_reply_is_passed_on_as_it_arrives(server):
    heard, packer = trio.Event(), zlib.compressobj(wbits=31)
    first = packer.compress(sse(delta(content="One "))) + packer.flush(zlib.Z_SYNC_FLUSH)
    head = STREAM_HEAD.replace(OK, OK + b"content-encoding: gzip\r\n")
    server.will(
        head + chunk(first), heard.wait, chunk(packer.compress(BODY) + packer.flush()) + END
    )
    assert text_of(await ask(at(server), lambda text: heard.set())) == "One Hi"
    assert "gzip" in server.requests[0].headers["accept-encoding"]


async def test_the_limit_on_size_counts_a_body_once_it_is_inflated(server, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_RESPONSE_BYTES", 100_000)
    server.will(plain(200, gzip.compress(b":" * 10_000_000), content_encoding="gzip"))
    assert "more than 100,000 bytes" in str(await failure(at(server)))


@pytest.mark.parametrize("encoding", ["gzip", "morse"])
@pytest.mark.parametrize(
    ("status", "fault", "usage"), [(200, Fault.FATAL, None), (429, Fault.THROTTLED, Usage())]
)
async def test_a_body_that_cannot_be_decoded_fails(server, encoding, status, fault, usage):
    server.will(plain(status, BODY, content_encoding=encoding))
    error = await failure(at(server))
    assert (error.fault, error.usage) == (fault, usage)
    assert status == 429 or repr(encoding) in str(error)


@pytest.mark.parametrize("headers", [{}, {"connection": "upgrade", "upgrade": "h2c"}])
async def test_a_switch_of_protocol_is_named_and_ends_the_connection(server, headers):
    server.will(plain(101, **headers))
    error = await failure(at(server))
    assert error.fault is Fault.FATAL and "101: a switch to another protocol" in str(error)
    await server.closed.wait()

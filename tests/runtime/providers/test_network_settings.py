"""Proxies and certificate authorities."""

import base64
import contextlib
import functools
import socket
import ssl

import pytest
import trio

from tests.runtime.providers.loopback import HOST, ask, failure, open_server, plain
from tests.runtime.providers.streams import text_of
from wakeline.providers import model
from wakeline.providers.http.proxies import proxy_for
from wakeline.providers.http.url import parse_url
from wakeline_journal.records import Fault, Usage

KEY = "sk-unit-0123456789abcdef"


def remote(server, scheme="https", host=HOST):
    return model("openai-chat:m", base_url=f"{scheme}://{host}:{server.port}/v1", api_key=KEY)


async def test_a_private_ca_is_honoured_and_the_connection_kept(secure):
    made = remote(secure)
    assert [text_of(await ask(made)) for _ in range(2)] == ["Hello", "Hello"]
    assert len(secure.streams) == 1


@pytest.mark.parametrize("flaw", ["unknown issuer", "another name"])
async def test_an_untrusted_server_is_sent_nothing(secure, monkeypatch, flaw):
    if flaw == "unknown issuer":
        monkeypatch.delenv("SSL_CERT_FILE")
    error = await failure(remote(secure, host=HOST if flaw == "unknown issuer" else "127.0.0.1"))
    assert (error.fault, error.usage, secure.requests) == (Fault.FATAL, Usage(), [])
    assert "SSL_CERT_FILE" in str(error)


async def test_a_missing_ca_file_matters_only_for_https(server, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    assert text_of(await ask(remote(server, "http"))) == "Hello"
    error = await failure(remote(server))
    assert error.fault is Fault.FATAL and "SSL_CERT_FILE" in str(error)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_https_goes_through_a_tunnel_that_never_sees_the_key(secure, monkeypatch, scheme):
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:p%40ss@{HOST}:{secure.port}")
    secure.is_secure_proxy = scheme == "https"
    made = remote(secure)
    await ask(made)
    await ask(made)
    connect, first, _ = secure.requests
    assert connect.line == f"CONNECT {HOST}:{secure.port} HTTP/1.1" and KEY not in str(connect)
    assert base64.b64decode(connect.headers["proxy-authorization"][6:]) == b"me:p@ss"
    assert KEY in str(first) and "proxy-authorization" not in first.headers


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [(HOST, "other.test", True), (HOST, ".test", False), ("127.0.0.1", "", False)],
)
async def test_a_proxy_is_used_except_for_no_proxy_and_loopback(
    server, monkeypatch, host, no_proxy, proxied
):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{server.port}")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    await ask(remote(server, "http", host))
    assert server.requests[0].line.startswith(f"POST http://{HOST}" if proxied else "POST /v1")


@pytest.mark.parametrize(("status", "fault"), [(407, Fault.FATAL), (502, Fault.RETRYABLE)])
async def test_a_proxys_refusal_is_named(server, monkeypatch, status, fault):
    monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{server.port}")
    server.will(plain(status))
    error = await failure(remote(server))
    assert error.fault is fault and f"the proxy answered {status}" in str(error)


@pytest.mark.parametrize("proxy", ["gopher://me:4711@proxy.test", "http://me:4711#x@proxy.test"])
async def test_a_bad_proxy_setting_is_named_but_not_shown(monkeypatch, server, proxy):
    monkeypatch.setenv("HTTP_PROXY", proxy)
    error = await failure(model("openai-chat:m", base_url=f"http://{HOST}/v1"))
    assert "HTTP_PROXY" in str(error) and "4711" not in str(error)


@pytest.mark.parametrize(
    ("entries", "exempt", "proxied"),
    [
        ("*.corp.test", "a.corp.test", "acorp.test"),
        ("Corp.test", "corp.test.", "corp.test.evil.test"),
        ("localhost,*", "a.test", None),
        ("[bad, a.test b.test", "b.test", "c.test"),
        ("[fd00::1]", "[fd00:0::1]", "[fd00::2]"),
        ("fd00::1", "[fd00::1]", "[fd00::2]"),
        ("[fd00::1]:8443", "[fd00::1]:8443", "[fd00::1]"),
        ("https://a.test/", "a.test", "b.test"),
        ("http://a.test", None, "a.test"),
        ("a.test:443", "a.test", "a.test:8443"),
        ("10.0.0.0/8", "10.1.2.3", "11.0.0.1"),
        ("fd00::/8", "[fd12::1]", "10.1.2.3"),
        (".faß.test", "a.faß.test", "a.fass.test"),
        (",.,", "[::1]", "a.test"),
    ],
)
def test_no_proxy_is_read_in_all_its_forms(monkeypatch, entries, exempt, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", entries)
    for host in filter(None, [exempt, proxied]):
        assert (proxy_for(parse_url(f"https://{host}")) is None) == (host == exempt)


async def test_a_proxy_that_is_down_takes_the_blame(server, monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", proxy := f"127.0.0.1:{reserved.getsockname()[1]}")
        error = await failure(remote(server))
    assert (error.fault, error.usage) == (Fault.RETRYABLE, Usage())
    assert f"(through the proxy {proxy}) cannot be reached: the proxy failed" in str(error)


@pytest.mark.parametrize(("scheme", "whose"), [("https", "the proxy's"), ("http", "its")])
async def test_it_is_said_whose_certificate_is_not_trusted(secure, monkeypatch, scheme, whose):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{HOST}:{secure.port}")
    assert f"{whose} certificate is not trusted" in str(await failure(remote(secure)))


async def test_a_proxy_that_quotes_its_password_is_named_without_it(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"me:hunter%402222@127.0.0.1:{server.port}")
    token = base64.b64encode(b"me:hunter@2222")
    server.will(plain(407, b"Neither hunter@2222 nor Basic %b will do" % token))
    said = str(await failure(remote(server, "http")))
    assert f"(through the proxy 127.0.0.1:{server.port}) answered 407: Neither" in said
    assert "hunter" not in said and token.decode() not in said


async def test_https_to_a_plain_server_gets_a_hint(server):
    server.is_hasty = True
    server.will(plain(400))
    assert "may need http://" in str(await failure(remote(server)))


async def test_a_server_on_ipv6_loopback_is_reached():
    async with contextlib.AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(open_server("::1"))
        except OSError:
            pytest.skip("there is no IPv6 loopback")
        assert text_of(await ask(remote(server, "http", "[::1]"))) == "Hello"
    assert server.requests[0].headers["host"] == f"[::1]:{server.port}"


async def test_a_folder_of_authorities_is_honoured(secure, certificate, monkeypatch, tmp_path):
    command = ["openssl", "x509", "-noout", "-subject_hash", "-in", certificate]
    name = (await trio.run_process(command, capture_stdout=True)).stdout.decode().strip()
    (tmp_path / f"{name}.0").symlink_to(certificate)
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert text_of(await ask(remote(secure))) == "Hello"


async def test_the_systems_authorities_are_those_that_python_finds(
    secure, certificate, monkeypatch
):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    paths = ssl.get_default_verify_paths()._replace(cafile=str(certificate))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    assert text_of(await ask(remote(secure))) == "Hello"


async def test_a_socks_proxy_gets_its_login_and_the_name_but_not_the_key(secure, monkeypatch):
    told = []

    async def copy(source, target):
        async for data in source:
            told.append(data)
            await target.send_all(data)

    async def socks(client):
        for answer in b"\5\2", b"\1\0", b"\5\0\0\1" + bytes(6):  # RFC 1928 and RFC 1929
            told.append(await client.receive_some())
            await client.send_all(answer)
        server = await trio.open_tcp_stream("127.0.0.1", secure.port)
        async with server, trio.open_nursery() as nursery:
            nursery.start_soon(copy, client, server)
            await copy(server, client)

    async with trio.open_nursery() as nursery:
        serve = functools.partial(trio.serve_tcp, socks, 0, host="127.0.0.1")
        [listener] = await nursery.start(serve)
        port = listener.socket.getsockname()[1]
        monkeypatch.setenv("ALL_PROXY", f"socks5h://me:p%40ss@127.0.0.1:{port}")
        assert text_of(await ask(remote(secure))) == "Hello"
        nursery.cancel_scope.cancel()
    assert told[1] == b"\1\2me\4p@ss" and HOST.encode() in told[2]
    assert KEY.encode() not in b"".join(told)


async def test_a_name_that_is_not_found_is_retryable_and_free(server):
    error = await failure(remote(server, host="missing.test"))
    assert (error.fault, error.usage) == (Fault.RETRYABLE, Usage())
    assert "Name or service not known" in str(error)

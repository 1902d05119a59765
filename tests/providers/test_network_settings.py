"""Proxies and certificate authorities."""

import base64
import shutil
import ssl
import subprocess

import pytest

from tests.providers.loopback import HOST, ask, failure, plain
from tests.providers.streams import text_of
from wakeline.providers import model
from wakeline_journal.records.content import Fault, Usage

KEY = "sk-unit-0123456789abcdef"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = f"""openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem
        -subj /CN={HOST} -addext subjectAltName=DNS:{HOST}
        -addext keyUsage=digitalSignature,keyCertSign"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


@pytest.fixture
async def secure(server, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
    return server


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


async def test_https_goes_through_a_tunnel_that_never_sees_the_key(secure, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@127.0.0.1:{secure.port}")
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


async def test_a_bad_proxy_setting_is_named_but_not_shown(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"gopher://me:hunter2@127.0.0.1:{server.port}")
    error = await failure(remote(server, "http"))
    assert "HTTP_PROXY" in str(error) and "hunter2" not in str(error)

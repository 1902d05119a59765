"""Proxies and certificate authorities."""

import base64
import subprocess
import sys

import pytest
import trio

from tests.providers.loopback import HOST, ask, failure, plain
from tests.providers.streams import text_of
from wakeline.providers import model
from wakeline_journal.records.content import Fault, Usage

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


def test_the_systems_authorities_are_trusted_without_an_http_library(monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    code = """import sys; from wakeline.providers.http import tls, transport
context = tls.trusting_context()
print(context.check_hostname, context.verify_mode.name, "httpx2" in sys.modules)"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said.split() == ["True", "CERT_REQUIRED", "False"]


async def test_a_folder_of_authorities_is_honoured(secure, certificate, monkeypatch, tmp_path):
    command = ["openssl", "x509", "-noout", "-subject_hash", "-in", certificate]
    name = (await trio.run_process(command, capture_stdout=True)).stdout.decode().strip()
    (tmp_path / f"{name}.0").symlink_to(certificate)
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert text_of(await ask(remote(secure))) == "Hello"

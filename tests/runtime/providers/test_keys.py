"""A key goes to the host that it is for, and nowhere else."""

import base64
import json
import logging
import traceback

import pytest

import wakeline
from tests.runtime.providers.loopback import ask, failure, open_server, plain
from wakeline.mcp.address import HttpAddress, secrets_in
from wakeline.providers import model
from wakeline_journal.records import Fault, Usage

KEY = "sk-unit-0123456789abcdef"


@pytest.mark.parametrize(
    ("spec", "path", "headers"),
    [
        ("openai-chat:m", "/v1/chat/completions", {"authorization": f"Bearer {KEY}"}),
        ("openai:m", "/v1/responses", {"authorization": f"Bearer {KEY}"}),
        ("anthropic:m", "/v1/messages", {"x-api-key": KEY, "anthropic-version": "2023-06-01"}),
        ("azure:m", "/v1/chat/completions", {"api-key": KEY}),
    ],
)
async def test_a_key_goes_in_the_header_that_the_vendor_reads(server, spec, path, headers):
    server.will(plain(500))
    await failure(model(spec, base_url=server.url, api_key=KEY, extra_headers={"X-Team": "a"}))
    [seen] = server.requests
    assert seen.line == f"POST {path} HTTP/1.1"
    assert seen.headers.items() >= (headers | {"x-team": "a"}).items()
    assert str(seen).count(KEY) == 1


async def test_a_vendors_key_is_not_sent_to_a_foreign_url_and_the_401_says_so(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.will(plain(401))
    error = await failure(model("openai-chat:m", base_url=server.url))
    assert KEY not in str(server.requests)
    assert "OPENAI_API_KEY is not sent" in str(error) and "pass api_key" in str(error)


@pytest.mark.parametrize("repeated", [False, True])
async def test_a_url_from_the_vendors_variable_pairs_with_its_key(server, monkeypatch, repeated):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    await ask(model("openai-chat:m", base_url=server.url if repeated else None))
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("url", "is_home"),
    [
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.test/v1", False),
        ("https://xapi.openai.com/v1", False),
    ],
)
def test_only_the_vendors_own_domain_over_tls_counts_as_its_own(url, is_home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert ("authorization" in model("openai:m", base_url=url)._access.endpoint.headers) is is_home


async def test_without_a_needed_key_nothing_is_sent(server):
    made = model("anthropic:m")
    error = await failure(made)
    assert (error.fault, str(error), error.usage) == (Fault.FATAL, made.problem, Usage())


async def test_a_redirect_is_not_followed(server):
    async with open_server() as other:
        login = other.url.replace("//", "//me:hunter@2@")
        server.will(plain(307, location=f"{login}/chat/completions?key=hunter2"))
        error = await failure(model("openai-chat:m", base_url=server.url, api_key=KEY))
    assert (error.fault, other.streams) == (Fault.FATAL, [])
    assert other.url in str(error) and "hunter" not in str(error)


@pytest.mark.parametrize("padding", [0, 1970])
async def test_a_key_that_the_server_quotes_reaches_no_error_or_log(server, caplog, padding):
    caplog.set_level(logging.DEBUG)
    words = f"{'.' * padding}\x1b[2J\n{KEY} is wrong"
    server.will(plain(401, json.dumps({"error": {"message": words}}).encode()))
    made = model("openai-chat:m", base_url=server.url, api_key=KEY)
    error = await failure(made)
    shown = "".join([*traceback.format_exception(error), repr(error), caplog.text, repr(made)])
    assert KEY[:7] not in shown and str(error).isprintable()


async def test_secrets_in_a_url_are_sent_but_never_shown(server):
    url = server.url.replace("//", f"//me:{KEY}@") + f"?api-version=1&key={KEY[::-1]}"
    made = model("openai-chat:m", base_url=url)
    await ask(made)
    [seen] = server.requests
    assert seen.line == f"POST /v1/chat/completions?api-version=1&key={KEY[::-1]} HTTP/1.1"
    assert base64.b64decode(seen.headers["authorization"][6:]) == f"me:{KEY}".encode()
    assert made.target.endpoint == server.url
    assert {KEY, KEY[::-1]} <= set(made.secrets)


@pytest.mark.parametrize(
    "quoted", ["abc%2bdef%2fghijklmn", "abc+def/ghijklmn", "abc%2Bdef%2Fghijklmn"]
)
async def test_a_key_in_a_query_is_masked_however_it_is_spelled(server, quoted):
    server.will(plain(404, f"No /v1?key={quoted} here".encode()))
    error = await failure(model("openai-chat:m", base_url=f"{server.url}?key=abc%2bdef%2fghijklmn"))
    assert "No /v1?key=" in str(error) and "ghijklmn" not in str(error)


def test_a_key_in_an_mcp_servers_query_is_secret_in_both_spellings():
    address = HttpAddress("https://mcp.test/?sig=abc%2Bdef%2F1&design=wide-layout", {})
    assert secrets_in(address.values(), public=()) == ("abc%2Bdef%2F1", "abc+def/1")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_a_key_that_was_read_from_a_file_loses_its_newline(server, monkeypatch, end):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + end)
    await ask(model("openai-chat:m", base_url=server.url, api_key=KEY + end))
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert model("openai:m").secrets == [KEY]


def test_a_key_in_an_extra_header_counts_as_one():
    made = model("anthropic:m", extra_headers={"Authorization": f"Bearer {KEY}"})
    assert (made.problem, made.secrets) == (None, [KEY])
    assert KEY not in repr(made.target)


NAMED = 'tok_"0123456789"'


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("extra_body", {"mcp_servers": [{"authorization_token": f"Bearer {NAMED}"}]}, NAMED),
        ("base_url", "https://gateway.test/tok_0123456789/v1", "tok_0123456789"),
        ("account", NAMED, NAMED),
    ],
)
async def test_a_named_secret_in_a_models_settings_is_refused(name, value, secret, tmp_path):
    spare = model("anthropic:spare", **{name: value})
    aide = wakeline.Agent("aide", model="anthropic:m", fallbacks=[spare])
    agent = wakeline.Agent("a", model="anthropic:m", tools=[aide])
    with pytest.raises(wakeline.InvalidInput, match=f"{name} of anthropic:spare") as caught:
        async with wakeline.open_runtime(agent, journal=tmp_path / "db", secrets=[secret]):
            pass
    assert "0123456789" not in str(caught.value)

import subprocess
import sys

import pytest

from tests.runtime.providers.histories import body
from wakeline.providers import DIALECTS, KEY_VARIABLES, model
from wakeline_actors.subscribers.tracer.misses import cache_settings
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Caching

KEY = "sk-unit-0123456789abcdef"


@pytest.mark.parametrize(
    ("spec", "dialect", "endpoint", "variable"),
    [
        ("anthropic:m", "anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ("openai:m", "responses", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("openai-chat:m", "chat", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("groq:m", "chat", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    ],
)
def test_a_vendor_needs_only_its_usual_variable(spec, dialect, endpoint, variable, monkeypatch):
    assert f"set {variable}" in model(spec).problem
    monkeypatch.setenv(variable, KEY)
    made = model(spec)
    assert (made.target.endpoint, made.problem, made.secrets) == (endpoint, None, [KEY])
    assert made.dialect is DIALECTS[dialect] and variable in KEY_VARIABLES


def test_a_name_may_hold_colons_and_slashes():
    target = model("ollama:hf.co/unit/qwen3:8b").target
    assert (target.provider, target.model) == ("ollama", "hf.co/unit/qwen3:8b")


@pytest.mark.parametrize(
    ("spec", "given", "endpoint"),
    [
        ("openai-chat:m", "HTTP://LocalHost:80/v1/", "http://localhost/v1"),
        ("openai-chat:m", "http://[::1]:8000/a b", "http://[::1]:8000/a%20b"),
        ("openai-chat:m", "https://Faß.test/v1", "https://xn--fa-hia.test/v1"),
        ("anthropic:m", "http://box:8080", "http://box:8080/v1"),
        ("anthropic:m", "http://box:8080/v1", "http://box:8080/v1"),
        ("vllm:m", "http://box:8000", "http://box:8000/v1"),
        ("azure:m", "https://unit.openai.azure.com/", "https://unit.openai.azure.com/openai/v1"),
    ],
)
def test_base_urls_are_taken_as_people_write_them(spec, given, endpoint):
    assert model(spec, base_url=given).target.endpoint == endpoint


@pytest.mark.parametrize(
    ("host", "root"),
    [
        ("box", "http://box:11434"),
        ("box:9000", "http://box:9000"),
        ("box/", "http://box:11434"),
        ("box/ollama", "http://box:11434/ollama"),
        (' "box" ', "http://box:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("[::1]", "http://[::1]:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:9000", "http://[::1]:9000"),
        ("https://box", "https://box"),
        ("http://me:pw@box:9000/v1/", "http://box:9000"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, root, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert model("ollama:m").target.endpoint == f"{root}/v1"


def test_a_server_of_ones_own_needs_no_key():
    assert model("openai-chat:m", base_url="http://box/v1").problem is None
    assert model("ollama:m").problem is None


def test_a_placeholder_key_is_not_masked_in_users_text():
    assert model("vllm:m", api_key="not-needed").secrets == []


@pytest.mark.parametrize("spec", ["gpt-4o", "llama3.2:3b", "", KEY, f"{KEY}:m", None])
def test_a_bad_spec_names_the_choices_and_never_a_key(spec):
    with pytest.raises(InvalidInput, match=r"anthropic, openai, openai-chat, .*ollama") as caught:
        model(spec)
    assert KEY not in str(caught.value)


BAD_URLS = [
    "box:8000",
    f"ftp://{KEY}@box",
    "http://",
    "http://box:port",
    "http://a b",
    "http://a..b",
    "http://box:0",
    "http://☃.test",
]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("base_url", url) for url in BAD_URLS],
        *[("api_key", key) for key in (f"{KEY}\nx", f"{KEY} x", f"{KEY}é", KEY.encode())],
        *[("window", size) for size in (0, "8192", 1.5, True)],
        ("concurrency", 0),
        ("rpm", float("nan")),
        ("max_tokens", -1),
        ("temperature", "hot"),
        ("idle_timeout", 0),
        ("native_output", "yes"),
        ("cache", "2h"),
        ("cache", "1h"),
        ("extra_body", {"messages": []}),
        ("extra_body", {"api_key": KEY}),
        ("extra_body", [1]),
        ("extra_body", {"seed": object()}),
        ("extra_headers", {f"Authorization: {KEY}": ""}),
        ("extra_headers", {"x-key": f"{KEY}\r\nx: y"}),
        ("extra_headers", {"Content-Length": "1"}),
        ("extra_headers", {"Accept-Encoding": "gzip"}),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(InvalidInput, match=name) as caught:
        model("openai:m", **{"api_key": KEY, name: value})
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("variable", "value"), [("OPENAI_API_KEY", f"{KEY}\rx"), ("OPENAI_BASE_URL", KEY)]
)
def test_a_bad_variable_is_refused_by_name(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InvalidInput, match=variable) as caught:
        model("openai:m")
    assert KEY not in str(caught.value)


def test_azure_says_that_it_needs_a_url():
    with pytest.raises(InvalidInput, match="AZURE_OPENAI_ENDPOINT"):
        model("azure:m")


@pytest.mark.parametrize(
    ("spec", "settings", "caching"),
    [
        ("anthropic:claude-sonnet-4-5", {}, Caching(300, 1024, True)),
        ("anthropic:claude-haiku-4-5", {"cache": "1h"}, Caching(3600, 4096, True)),
        ("anthropic:claude-haiku-4-5", {"cache_minimum": 64}, Caching(300, 64, True)),
        ("anthropic:claude-haiku-4-5", {"cache": False}, None),
        ("openai:gpt-5", {}, Caching(300, 1024, False)),
        ("openrouter:openai/gpt-5", {}, None),
    ],
)
def test_the_target_carries_the_rules_of_the_cache(spec, settings, caching):
    assert model(spec, **settings).target.caching == caching


def test_anthropics_limits_are_filled_in():
    target = model("anthropic:m").target
    assert (target.max_bytes, target.settings.max_tokens) == (32_000_000, 32_000)
    assert model("anthropic:m", window=2048).target.settings.max_tokens == 512


def test_making_a_model_imports_no_http_client():
    code = "import sys, wakeline; wakeline.model('openai:m'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pycurl", "httpx2", "openai", "anthropic"} & set(loaded)


@pytest.mark.parametrize(
    ("spec", "fields", "cached"),
    [
        ("openai:gpt-5", {"max_output_tokens", "prompt_cache_key"}, True),
        ("openai:our-alias", {"max_output_tokens", "prompt_cache_key"}, False),
        ("openai-chat:gpt-5", {"max_completion_tokens", "prompt_cache_key"}, True),
        ("openai-chat:openai/o3-mini", {"max_completion_tokens", "prompt_cache_key"}, True),
        ("openai-chat:gpt-4o", {"max_tokens", "prompt_cache_key"}, True),
        ("openai-chat:gpt-oss-20b", {"max_tokens"}, False),
        ("openai-chat:olmo2", {"max_tokens"}, False),
    ],
)
def test_behind_a_gateway_openais_models_are_known_by_name(spec, fields, cached, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/v1")
    target = model(spec, max_tokens=9).target
    assert {name for name in body(target) if name.endswith(("tokens", "key"))} == fields
    assert target.caching == (Caching() if cached else None)
    assert "prompt_cache_key" not in body(model(spec, cache=False).target)


@pytest.mark.parametrize("url", [None, "https://gateway.test/v1"])
@pytest.mark.parametrize("spec", ["openai:m", "openai-chat:m", "anthropic:m", "openrouter:m"])
def test_a_cache_minimum_changes_no_request(spec, url):
    plain, told = (model(spec, base_url=url, cache_minimum=size).target for size in (None, 64))
    assert body(plain) == body(told) and cache_settings(plain) == cache_settings(told)

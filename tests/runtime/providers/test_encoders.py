"""What holds for the requests of every dialect."""

import base64
import json
import re

import attrs
import msgspec
import pytest

from tests.runtime.providers.histories import (
    BLOBS,
    CITY,
    IMAGE,
    PDF,
    PREAMBLE,
    body,
    call,
    encode,
    items,
    objects_in,
    reply,
    result,
    results,
    target_of,
    user,
)
from tests.runtime.providers.sdk_types import misfits, params_of
from tests.runtime.providers.streams import SPECS
from wakeline.providers.presets import PRESETS
from wakeline_actors.core.messages import UserMessage
from wakeline_actors.model.protocol import Preamble
from wakeline_journal.records import Target

every_dialect = pytest.mark.parametrize("dialect", SPECS)
every_provider = pytest.mark.parametrize(
    "spec", [*[f"{name}:m" for name in PRESETS], "openrouter:anthropic/claude"]
)

AWKWARD = [
    user("What is this?", IMAGE, PDF),
    reply("\n\n", call(1), call(2, '{"city": "Par'), call(3, "", name="multi_tool_use.parallel")),
    results(result(1, " "), result(2, "", error=True), result(3, "", IMAGE, PDF)),
    user(" ", IMAGE),
    reply(),
    user("a\x00b\u2028c"),
    reply(" \n"),
    user(""),
    reply("Looking.", call(4)),
    results(result(4)),
    UserMessage(9, "Hurry.", source="scheduler"),
]


def sent_arguments(dialect, arguments):
    sent = items(target_of(SPECS[dialect]), user("Hi"), reply(call(1, arguments)), results())
    found = next(it for it in objects_in(sent) if it.get("name") == "get_weather")
    return json.dumps(found["input"]) if dialect == "anthropic" else found["arguments"]


@every_dialect
@pytest.mark.parametrize("preamble", [Preamble(), attrs.evolve(PREAMBLE, output=CITY)])
def test_bodies_fit_the_official_types(dialect, preamble):
    # The Anthropic SDK describes only the newest API version, which has no sampling settings.
    sampling = {} if dialect == "anthropic" else {"temperature": 0, "top_p": 0.9}
    settings = {"max_tokens": 100, "effort": "low", "native_output": True, **sampling}
    sent = body(target_of(SPECS[dialect], **settings), *AWKWARD, preamble=preamble)
    assert not misfits(sent, params_of(dialect))


@every_dialect
def test_the_check_against_official_types_notices_mistakes(dialect):
    good = encode(target_of(SPECS[dialect]), AWKWARD)
    for right, wrong in [
        (b'"stream":true', b'"stream":true,"streem":true'),
        (b'"stream":true', b'"stream":1'),
        (b'"role":"assistant"', b'"role":"assistant","extra":1'),
        (b'"role":"assistant",', b""),
        (b'"name":"get_weather"', b'"name":7'),
    ]:
        assert misfits(json.loads(good.replace(right, wrong)), params_of(dialect))


@every_provider
def test_no_text_is_ever_blank(spec):
    for item in objects_in(items(target_of(spec), *AWKWARD)):
        for field in item.keys() & {"text", "content", "output"}:
            value = item[field]
            assert (value.strip() if isinstance(value, str) else value) or item["tool_calls"]


@every_provider
def test_each_call_and_its_result_share_an_id_that_is_valid_everywhere(spec):
    ids = re.findall(rb'"(?:id|\w+_id)":"([^"]*)"', encode(target_of(spec), AWKWARD))
    assert ids == [b"c0000000%d" % number for number in (1, 2, 3, 1, 2, 3, 4, 4)]


@every_provider
def test_names_that_a_model_made_up_are_made_valid(spec):
    sent = encode(target_of(spec), AWKWARD)
    assert re.findall(rb'"name":"(multi[^"]*)"', sent) == [b"multi_tool_use_parallel"]


@every_provider
def test_each_request_extends_the_one_before_but_for_cache_marks(spec):
    target, mark = target_of(spec), b',"cache_control":{"type":"ephemeral"}'
    whole = encode(target, AWKWARD).replace(mark, b"")
    for count in range(1, len(AWKWARD)):
        assert whole.startswith(encode(target, AWKWARD[:count]).replace(mark, b"")[:-2])


@every_provider
def test_a_stored_target_gives_the_same_bytes_in_another_environment(spec, monkeypatch):
    target = target_of(spec, temperature=1, extra_body={"z": 1.0, "a": [None]})
    before = encode(target, AWKWARD)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert encode(msgspec.json.decode(msgspec.json.encode(target), type=Target), AWKWARD) == before


@every_dialect
def test_input_from_elsewhere_is_not_presented_as_the_users(dialect):
    sent = encode(target_of(SPECS[dialect]), AWKWARD)
    assert b"[From scheduler, not from the user]\\nHurry." in sent


@every_dialect
def test_the_model_can_tell_a_failed_call(dialect):
    messages = [user("Hi"), reply(call()), results(result(1, "No such city.", error=True))]
    sign = b'"is_error":true' if dialect == "anthropic" else b'"Error: No such city."'
    assert sign in encode(target_of(SPECS[dialect]), messages)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_valid_arguments_go_verbatim(dialect):
    arguments = '{ "b":1.50,\n "a": "\\u00e9\\ud83d\\ude00" }'
    assert sent_arguments(dialect, arguments) == arguments


@every_dialect
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", {}),
        ('{"a": "x\\ud83d"}', {"a": "x\ufffd"}),
        *[(text, {"raw_arguments": text}) for text in ('{"a": "ha', "[1]", "{}{}", '{"a":NaN}')],
    ],
)
def test_other_arguments_go_as_a_valid_object(dialect, arguments, expected):
    assert json.loads(sent_arguments(dialect, arguments)) == expected


@every_dialect
@pytest.mark.parametrize(
    "value",
    ['"' + "x" * 1_048_576 + '"', "[" * 150 + "]" * 150, "[" * 100_000 + "]" * 100_000],
    ids=["huge", "deep", "absurd"],
)
def test_arguments_past_a_providers_limits_go_as_an_excerpt(dialect, value):
    arguments = f'{{"a":{value}}}'
    excerpt = json.loads(sent_arguments(dialect, arguments))["raw_arguments"]
    assert excerpt.startswith(arguments[:2000]) and len(excerpt) < 2100


@every_dialect
def test_media_reach_the_model_from_users_and_from_tools(dialect):
    sent = encode(target_of(SPECS[dialect]), AWKWARD)
    assert [sent.count(base64.b64encode(BLOBS[name])) for name in ("png", "pdf")] == [3, 2]


def test_chat_sends_a_tools_media_after_all_the_results():
    step = reply(call(1), call(2)), results(result(1, "Here.", IMAGE), result(2))
    *_, first, second, attached = items(target_of("openai-chat:m"), user("Hi"), *step)
    assert (first["content"], second["content"], attached["role"]) == ("Here.", "18 C", "user")
    label, image = attached["content"]
    assert "c00000001" in label["text"] and "not from the user" in label["text"]
    assert image["image_url"]["url"] == "data:image/png;base64,iVBORw0KGgo="


def test_media_that_a_provider_cannot_take_are_named_instead():
    [message] = items(target_of("deepseek:m"), user("See.", IMAGE, PDF))
    assert re.fullmatch(r"See.\s+\[chart.png is left out.*\s+\[terms.pdf .*", message["content"])


def test_mistral_never_gets_a_user_straight_after_a_tool():
    roles = " ".join(item["role"] for item in items(target_of("mistral:m"), *AWKWARD))
    assert "tool user" not in roles and roles.count("tool assistant user") == 2


@pytest.mark.parametrize(
    ("spec", "url", "fields"),
    [
        (
            "openai-chat:m",
            None,
            "max_completion_tokens prompt_cache_key reasoning_effort stream_options",
        ),
        ("openai-chat:m", "http://127.0.0.1:1/v1", "max_tokens reasoning_effort stream_options"),
        ("mistral:m", None, "max_tokens reasoning_effort"),
        ("openrouter:m", None, "max_tokens reasoning stream_options"),
        ("openai:gpt-5", None, "include max_output_tokens prompt_cache_key reasoning store"),
        ("openai:gpt-4.1", None, "max_output_tokens prompt_cache_key reasoning store"),
        ("anthropic:m", None, "max_tokens output_config"),
    ],
)
def test_settings_go_by_the_names_that_a_server_knows(spec, url, fields):
    target = target_of(spec, base_url=url, max_tokens=9, effort="low")
    sent = body(target, preamble=Preamble(cache_key="k"))
    assert sorted(sent.keys() - {"model", "stream", "messages", "input"}) == fields.split()


@every_dialect
def test_sampling_is_sent_only_when_asked_for(dialect):
    assert not body(target_of(SPECS[dialect])).keys() & {"temperature", "top_p"}
    sent = body(target_of(SPECS[dialect], temperature=0, top_p=0.5))
    assert (sent["temperature"], sent["top_p"]) == (0, 0.5)


def test_extra_body_merges_objects_extends_lists_and_removes_with_none():
    extra = {"reasoning": {"summary": "auto"}, "tools": [{"type": "web_search"}], "include": None}
    sent = body(target_of("openai:gpt-5", effort="low", extra_body=extra))
    assert sent["reasoning"] == {"effort": "low", "summary": "auto"}
    assert [tool["type"] for tool in sent["tools"]] == ["function", "web_search"]
    assert "include" not in sent and sent["store"] is False


def marks(target):
    messages = user("One"), reply(call()), results(), reply("Two"), user("Three")
    return [it for it in objects_in(body(target, *messages)) if "cache_control" in it]


@pytest.mark.parametrize("spec", ["anthropic:claude", "openrouter:anthropic/claude"])
@pytest.mark.parametrize(("cache", "ttl"), [(True, {}), ("1h", {"ttl": "1h"})])
def test_claude_is_marked_at_the_tools_the_prompt_and_the_last_two_requests(spec, cache, ttl):
    marked = marks(target_of(spec, cache=cache))
    assert [it["cache_control"] for it in marked] == [{"type": "ephemeral", **ttl}] * 4
    for block, words in zip(marked, ["get_weather", "Be brief.", "18 C", "Three"], strict=True):
        assert words in json.dumps(block)


@every_provider
def test_with_the_cache_off_nothing_asks_for_it(spec):
    assert b"cache" not in encode(target_of(spec, cache=False), AWKWARD)

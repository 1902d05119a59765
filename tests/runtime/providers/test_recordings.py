"""Real providers' streams and errors."""

import json
import random
from decimal import Decimal

import pytest

from tests.runtime.providers.histories import body, step, target_of, user
from tests.runtime.providers.loopback import failure, plain
from tests.runtime.providers.sdk_types import misfits, params_of
from tests.runtime.providers.streams import SPECS, calls_of, decode, decode_pieces, split, text_of
from tests.shared_data import DATA, json_lines, needs_data
from wakeline.providers import model
from wakeline.providers.wire.failures import http_failure
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Money, Pass, ServerWork, Stop, Usage

pytestmark = needs_data

STREAMS = json_lines("streams/index.jsonl")
GOOD = [row for row in STREAMS if not row["expect"].get("failed")]
FAILING = [row for row in STREAMS if row["expect"].get("failed")]
ERRORS = json_lines("http-errors.jsonl")


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row["file"] for row in rows])


def recorded(row):
    return (DATA / "streams" / row["file"]).read_bytes()


def llama(name):
    return (DATA / "llama-cpp" / name).read_bytes()


def splittings(data):
    yield [data]
    yield split(data, 1 if len(data) < 8000 else 23)
    yield split(data.replace(b"\n", b"\r\n"), 101)
    cuts = sorted(random.Random(len(data)).sample(range(1, len(data)), 60))
    yield [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def test_no_recording_is_passed_over():
    assert (len(GOOD), len(FAILING), len(ERRORS)) == (84, 2, 14)


@each(GOOD)
def test_a_stream_gives_its_text_calls_and_usage_however_it_is_split(row):
    expected = row["expect"]
    for pieces in splittings(recorded(row)):
        completion, shown = decode_pieces(row["dialect"], pieces)
        assert text_of(completion) == "".join(shown) == expected["text"]
        assert [[name, json.loads(it)] for name, it in calls_of(completion)] == expected["calls"]
        for count in "input", "cache_read", "output":
            assert getattr(completion.usage, count) == expected["usage"][count]
        if "billed_usd" in expected["usage"]:
            assert completion.bill == Money(Decimal(str(expected["usage"]["billed_usd"])))
        assert completion.stop is Stop.END


@each(FAILING)
def test_a_stream_that_failed_is_a_failure_however_it_is_split(row):
    for pieces in splittings(recorded(row)):
        with pytest.raises(
            ModelError, match=r"Tool (call validation failed|choice is required)"
        ) as caught:
            decode_pieces(row["dialect"], pieces)
        assert caught.value.fault is Fault.RETRYABLE


@each(GOOD)
def test_the_first_third_of_a_stream_is_a_retryable_failure(row):
    data = recorded(row)
    with pytest.raises(ModelError) as caught:
        decode(row["dialect"], data[: min(len(data) // 3, 700)])
    assert (caught.value.fault, caught.value.usage) == (Fault.RETRYABLE, None)


@each(GOOD)
def test_a_recorded_reply_can_be_sent_on_in_every_dialect(row):
    messages = step(decode(row["dialect"], recorded(row)), target_of("vllm:the-author"))
    for dialect, spec in SPECS.items():
        assert not misfits(body(target_of(spec), user("Hi"), *messages), params_of(dialect))


# One search names a kind of source that the SDK has no type for.
OPENAI = [
    row for row in GOOD if row["host"] == "api.openai.com" and "web_search" not in row["file"]
]


@each([row for row in OPENAI if row["dialect"] == "responses"])
def test_openai_gets_its_own_items_back_in_a_shape_that_its_sdk_knows(row):
    target = target_of("openai:m")
    messages = step(decode("responses", recorded(row)), target)
    assert not misfits(body(target, user("Hi"), *messages), params_of("responses"))


@each([row for row in GOOD if row["dialect"] == "anthropic"])
def test_anthropic_gets_its_own_blocks_back_in_a_shape_that_its_sdk_knows(row):
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    target = target_of("anthropic:m")
    messages = step(decode("anthropic", recorded(row)), target)
    assert not misfits(body(target, user("Hi"), *messages), MessageCreateParamsStreaming)


@pytest.mark.parametrize(
    ("name", "context"),
    [("advisor_tool", 1283), ("compaction_usage", 181), ("thinking_part", None)],
)
def test_work_on_the_server_is_not_taken_for_the_size_of_the_prompt(name, context):
    row = next(row for row in GOOD if row["dialect"] == "anthropic" and name in row["file"])
    assert decode("anthropic", recorded(row)).context == context


@pytest.mark.parametrize("row", ERRORS, ids=lambda row: f"{row['host']}-{row['status']}")
async def test_an_error_is_classified_and_shows_the_providers_words(server, row):
    payload = json.loads(row["body"]) if isinstance(row["body"], str) else row["body"]
    words = payload["error"]["message"]
    server.will(plain(row["status"], json.dumps(payload).encode()))

    error = await failure(model(SPECS[row["dialect"]], base_url=server.url))

    botched = payload["error"].get("code") == "tool_use_failed"
    expected = (
        Fault.THROTTLED if row["status"] == 429 else Fault.RETRYABLE if botched else Fault.FATAL
    )
    assert error.fault is (Fault.REASONING if "type 'reasoning'" in words else expected)
    assert (error.status, error.usage) == (row["status"], None if botched else Usage())
    assert words in str(error)
    assert payload["error"].get("metadata", {}).get("raw", "") in str(error)


@pytest.mark.parametrize(
    ("dialect", "name"),
    [
        ("chat", "chat_tool_auto.sse"),
        ("chat", "chat_tool_required.sse"),
        ("anthropic", "messages_tool.sse"),
        ("responses", "responses_tool.sse"),
    ],
)
def test_llama_cpp_calls_a_tool_in_every_dialect(dialect, name):
    completion, _ = decode_pieces(dialect, split(llama(name), 1))
    assert calls_of(completion) == [("get_weather", '{"city": "Paris"}')]
    assert (completion.usage.input, completion.usage.output) == (253, 31)


@pytest.mark.parametrize(
    ("dialect", "name"),
    [("chat", "chat_text_cached"), ("anthropic", "messages_text"), ("responses", "responses_text")],
)
def test_llama_cpp_is_seen_to_be_cut_off_in_every_dialect(dialect, name):
    asked = json.loads(llama(f"{name}.request.json"))["body"]
    limit = asked.get("max_tokens") or asked["max_output_tokens"]
    completion = decode(dialect, llama(f"{name}.sse"), max_tokens=limit)
    assert text_of(completion).startswith("The capital of France is Paris.")
    assert completion.usage.cache_read > 0
    assert (completion.stop, completion.usage.output) == (Stop.LENGTH, limit)


@pytest.mark.parametrize("name", ["chat", "messages", "responses"])
@pytest.mark.parametrize("status", [400, 500])
def test_llama_cpp_overflows_name_the_window(name, status):
    error = http_failure(status, {}, llama(f"overflow_{name}.json"))
    assert (error.fault, error.window) == (Fault.OVERFLOW, 2048)


ADVISED = (
    Pass(Usage(1128, output=135)),
    Pass(Usage(2543, output=18), "claude-opus-4-8"),
    Pass(Usage(1283, output=10)),
)


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("anthropic/anthropic_model_web_search_tool", ServerWork({"web_search": 2})),
        ("anthropic/anthropic_advisor_tool", ServerWork(passes=ADVISED)),
        ("responses/openai_responses_model_web_search", ServerWork({"web_search": 1})),
        ("responses/openai_responses_model_file_search", ServerWork({"file_search": 1})),
        ("chat/groq_model_web_search", ServerWork({"search": 1})),
        ("anthropic/anthropic_model_thinking_part", None),
    ],
)
def test_what_a_server_bills_apart_is_read_from_its_stream(name, work):
    row = next(row for row in GOOD if row["file"].startswith(name))
    assert decode(row["dialect"], recorded(row)).work == work

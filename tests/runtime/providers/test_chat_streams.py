from decimal import Decimal

import pytest

from tests.runtime.providers.streams import DONE, calls_of, chat, decode, delta, sse, text_of
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Money, Opaque, Stop, Text, ToolCall, Usage

SIGNATURE = {"google": {"thought_signature": "c2ln"}}


def calling(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


ASSEMBLIES = {
    "interleaved by index": [
        calling("f", '{"a"', index=0, id="x"),
        calling("f", '{"a"', index=1, id="y"),
        calling(arguments=":1}", index=0),
        calling(arguments=":2}", index=1),
    ],
    "no index": [calling("f", '{"a"', id="x"), calling("", ":1}"), calling("f", '{"a":2}', id="y")],
    "no index and no id": [calling("f", '{"a":1}', id=""), calling("f", '{"a":2}', id="")],
    "all at index 0": [
        calling("f", '{"a":1}', index=0, id="x"),
        calling("f", '{"a"', index=0, id="y"),
        calling("", ":2}", index=0, id=""),
    ],
    "name and id repeated": [
        calling("f", '{"a"', index=0, id="x"),
        calling("f", ":1}", index=0, id="x"),
        calling("f", '{"a":2}', index=1, id="x"),
    ],
    "arguments already parsed": [calling("f", {"a": 1}, index=0), calling("f", {"a": 2}, index=1)],
}


@pytest.mark.parametrize("chunks", ASSEMBLIES.values(), ids=ASSEMBLIES)
def test_calls_are_assembled_however_a_server_labels_the_pieces(chunks):
    parts = decode("chat", chat(*chunks)).parts
    assert parts == (ToolCall("f", '{"a":1}'), ToolCall("f", '{"a":2}'))


def test_a_signature_in_a_delta_of_its_own_stays_with_its_call():
    stream = chat(calling("f", "{}"), delta(tool_calls=[{"extra_content": SIGNATURE}]))
    assert decode("chat", stream).parts == (ToolCall("f", "{}", 0, {"extra_content": SIGNATURE}),)


@pytest.mark.parametrize("finish", ["length", "tool_calls"])
def test_arguments_that_were_cut_off_are_kept_as_they_are(finish):
    usage = {"usage": {"prompt_tokens": 5, "completion_tokens": 9}}
    stream = chat(calling("write", '{"text": "half'), usage, finish=finish)
    completion = decode("chat", stream, max_tokens=9)
    assert (calls_of(completion), completion.stop) == ([("write", '{"text": "half')], Stop.LENGTH)


def test_a_lone_surrogate_in_arguments_is_replaced():
    stream = chat(calling("f", '{"a": "\ud83d', index=0), calling(None, '"}', index=0))
    assert calls_of(decode("chat", stream)) == [("f", '{"a": "\ufffd"}')]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_is_kept_apart_from_the_text(field):
    stream = chat(delta(**{field: "Let me"}), delta(**{field: " see."}), delta(content="4"))
    assert decode("chat", stream).parts == (Opaque({field: "Let me see."}), Text("4"))


def test_reasoning_details_are_put_back_together():
    pieces = [
        {"type": "reasoning.text", "index": 0, "text": "Let me", "signature": ""},
        {"type": "reasoning.text", "index": 0, "text": " see."},
        {"type": "reasoning.text", "index": 0, "signature": "c2ln"},
        {"type": "reasoning.text", "index": 0, "text": "Again."},
        {"type": "reasoning.encrypted", "index": 0, "data": "ZW5j"},
    ]
    [part] = decode("chat", chat(*[delta(reasoning_details=[it]) for it in pieces])).parts
    whole = {"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "c2ln"}
    assert part.block == {"reasoning_details": [whole, *pieces[3:]]}


def test_content_may_be_a_list_with_thinking_in_it():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    stream = chat(delta(content=[thinking, {"type": "text", "text": "4"}]), delta(content="2"))
    assert decode("chat", stream).parts == (Opaque({"thinking": "Hm."}), Text("42"))


def test_chunks_with_no_choice_or_no_delta_are_passed_over():
    filtered = {"choices": [{"index": 0, "content_filter_results": {}}]}
    stream = sse({"choices": [], "id": ""}, delta(content="Hi"), delta("stop"), filtered) + DONE
    assert text_of(decode("chat", stream)) == "Hi"


@pytest.mark.parametrize("ending", [DONE, sse(delta("stop"))])
def test_either_a_finish_reason_or_the_terminator_ends_a_reply(ending):
    assert text_of(decode("chat", sse(delta(content="Hi")) + ending)) == "Hi"


@pytest.mark.parametrize("stream", [b"", DONE, b": PROCESSING\n\n", chat(finish="error")])
def test_a_stream_with_no_reply_is_retryable(stream):
    with pytest.raises(ModelError) as caught:
        decode("chat", stream)
    assert caught.value.fault is Fault.RETRYABLE


def test_an_error_after_the_finish_reason_still_fails_and_keeps_the_usage():
    usage = {"prompt_tokens": 5, "completion_tokens": 2}
    error = {"error": {"code": 502, "message": "Upstream left"}, "usage": usage}
    with pytest.raises(ModelError, match="Upstream left") as caught:
        decode("chat", sse(delta("stop", content="Hi"), error) + DONE)
    assert (caught.value.fault, caught.value.usage) == (Fault.RETRYABLE, Usage(5, output=2))


@pytest.mark.parametrize("stream", [chat(delta(refusal="No.")), chat(finish="content_filter")])
def test_a_refusal_is_told_from_an_answer(stream):
    assert decode("chat", stream).stop is Stop.REFUSAL


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        (
            {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}},
            Usage(10, 60, 30, output=20),
        ),
        ({"prompt_cache_hit_tokens": 64}, Usage(36, 64, output=20)),
        ({"total_tokens": 150}, Usage(100, output=50, reasoning=30)),
        ({"completion_tokens_details": {"reasoning_tokens": 21}}, Usage(100, 0, 0, 0, 20, 20)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
    ],
)
def test_usage_has_one_meaning_whatever_the_server_means(counts, usage):
    counts = {"prompt_tokens": 100, "completion_tokens": 20} | counts
    assert decode("chat", chat({"usage": counts})).usage == usage
    assert decode("chat", chat({"x_groq": {"usage": counts}})).usage == usage


@pytest.mark.parametrize(
    ("fields", "amount"),
    [
        ('"cost": 0.12345678901234567890123', "0.12345678901234567890123"),
        ('"cost": 0', "0"),
        ('"cost": 0.1, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.2}', "0.3"),
        ('"cost": 0.1, "is_byok": true', None),
        ('"cost": {"total_cost": 0.1}', None),
    ],
)
def test_the_providers_bill_is_exact(fields, amount):
    stream = b'data: {"usage": {%b}}\n\n' % fields.encode() + chat()
    assert decode("chat", stream).bill == (amount and Money(Decimal(amount)))


@pytest.mark.parametrize(("given", "tier"), [("default", None), ("flex", "flex")])
def test_only_a_special_tier_is_named(given, tier):
    assert decode("chat", chat({"service_tier": given})).tier == tier

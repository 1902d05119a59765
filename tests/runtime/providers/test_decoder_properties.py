"""Streams with reasoning, calls and usage: whole, cut and spoiled. What decodes can be stored."""

import itertools
import json
from decimal import Decimal
from typing import NamedTuple

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runtime.providers.streams import (
    DONE,
    SPECS,
    block,
    calls_of,
    delta,
    finished,
    said,
    sse,
    text_of,
)
from wakeline.providers import model
from wakeline.providers.dialects import APIS
from wakeline_actors.model.protocol import ModelError
from wakeline_actors.sanitize import NO_SECRETS
from wakeline_journal.records import (
    Fault,
    ModelFailed,
    ModelReturned,
    Money,
    Opaque,
    Stop,
    Usage,
    codec,
)

pytestmark = pytest.mark.parametrize("dialect", SPECS)
TARGETS = {dialect: model(spec).target for dialect, spec in SPECS.items()}


class Reply(NamedTuple):
    """Its texts are in the pieces that a stream carries."""

    thoughts: list[str]
    text: list[str]
    calls: list[tuple[str, list[str]]]
    usage: Usage


# A reply in each dialect


def chat_events(reply):
    yield delta(role="assistant") | {"service_tier": "flex"}
    yield from (delta(reasoning_content=piece) for piece in reply.thoughts[:1])
    for piece in reply.thoughts[1:]:
        yield delta(reasoning_details=[{"type": "reasoning.text", "index": 0, "text": piece}])
    yield from (delta(content=piece) for piece in reply.text)
    for index, (name, pieces) in enumerate(reply.calls):
        opening = {"index": index, "id": f"call_{index}", "function": {"name": name}}
        yield delta(tool_calls=[opening | {"extra_content": {"google": {"signature": "c2ln"}}}])
        for piece in pieces:
            yield delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield delta("tool_calls" if reply.calls else "stop")
    yield {"choices": [], "usage": openai_counts(reply.usage, "prompt", "completion")}


def responses_events(reply):
    items = []
    if reply.thoughts:
        summary = [{"type": "summary_text", "text": "".join(reply.thoughts)}]
        items.append(
            {"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "x"}
        )
    if reply.text:
        items.append(said("".join(reply.text), id="msg", phase="commentary"))
    for index, (name, pieces) in enumerate(reply.calls):
        call = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}"}
        items.append(call | {"name": name, "arguments": "".join(pieces)})
    yield from ({"type": "response.output_text.delta", "delta": piece} for piece in reply.text)
    yield from finished(*items)
    usage = openai_counts(reply.usage, "input", "output")
    yield {"type": "response.completed", "response": {"usage": usage, "service_tier": "flex"}}


def openai_counts(usage, input, output):
    cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    return {
        f"{input}_tokens": usage.input,
        f"{input}_tokens_details": cache,
        f"{output}_tokens": usage.output,
        f"{output}_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total,
        "cost": 0.25,
    }


def anthropic_events(reply):
    usage = reply.usage
    first = {
        "input_tokens": usage.fresh_input,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_creation": {"ephemeral_1h_input_tokens": 0},
        "output_tokens": 1,
        "service_tier": "flex",
    }
    yield {"type": "message_start", "message": {"id": "msg_1", "usage": first}}
    for index, (start, deltas) in enumerate(anthropic_blocks(reply)):
        yield from block(index, start, *deltas)
    last = {
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
        "server_tool_use": {"web_search_requests": 0},
    }
    reason = "tool_use" if reply.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": last}
    yield {"type": "message_stop"}


def anthropic_blocks(reply):
    if reply.thoughts:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in reply.thoughts]
        signature = {"type": "signature_delta", "signature": "c2ln"}
        yield {"type": "thinking", "thinking": ""}, [*deltas, signature]
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in reply.text]
        yield {"type": "text", "text": ""}, deltas
    for index, (name, pieces) in enumerate(reply.calls):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}, deltas


def events_of(dialect, reply):
    write = {"chat": chat_events, "responses": responses_events, "anthropic": anthropic_events}
    return list(write[dialect](reply))


def stream_of(dialect, events):
    return sse(*events) + DONE * (dialect == "chat")


# From a stream to the journal and back


def record_of(dialect, *pieces):
    """What ends the attempt, once it has been shown to read back equal from its stored bytes."""
    decoder = APIS[dialect].decoder(TARGETS[dialect])
    try:
        for piece in *pieces, b"":
            decoder.feed(piece).encode()  # listeners get this, so it has no half of a pair
        record = returned(decoder.completion())
    except ModelError as error:
        decoder.account_for(error)
        record = failed(error)
    assert all(0 <= count <= 10**13 for count in msgspec.structs.astuple(record.usage or Usage()))
    entry = codec.seal(record, 2, 0.0, codec.GENESIS)
    assert codec.unseal("s", 2, entry.body, entry.hash, codec.GENESIS).record == entry.record
    return record


def returned(it):
    return ModelReturned(1, it.parts, it.stop, it.usage, it.context, it.bill, it.tier, work=it.work)


def failed(it):
    sizes = it.status, it.usage, it.window, it.max_bytes
    accounts = {"partial_usage": it.partial_usage, "tier": it.tier, "work": it.work}
    return ModelFailed(1, it.fault, NO_SECRETS.clean(str(it)), *sizes, **accounts)


def thoughts_in(dialect, record):
    match dialect, [part.block for part in record.parts if isinstance(part, Opaque)]:
        case "chat", [{"reasoning_content": first, **rest}]:
            return first + "".join(each["text"] for each in rest.get("reasoning_details", []))
        case "responses", [{"summary": [{"text": text}], "encrypted_content": "x"}, *_]:
            return text
        case "anthropic", [{"thinking": text, "signature": "c2ln"}]:
            return text
    return ""


# What is generated

texts = st.lists(st.text(min_size=1, max_size=8), min_size=1, max_size=3)
counts = st.integers(0, 10**7)
usages = st.builds(
    lambda fresh, read, written, plain, reasoning: Usage(
        fresh + 1, read, written, 0, plain + reasoning, reasoning
    ),
    *[counts] * 5,
)
calls = st.lists(st.tuples(st.sampled_from(["read", "write"]), texts), max_size=3)
replies = st.builds(Reply, st.just([]) | texts, st.just([]) | texts, calls, usages)
FULL = Reply(
    ["Let me", " see."],
    ["One", " twö"],
    [("read", ['{"path":', '"a"}']), ("read", ["{}"])],
    Usage(10, 200, 30, 0, 45, 5),
)

WORDS = """choices delta content text tool_calls function name arguments usage error type index item
    response output message reasoning_details content_block tool_use function_call thinking cost
    content_block_start content_block_delta response.output_item.done partial_json details code
    reasoning signature server_tool_use web_search_call input_tokens output_tokens iterations model
    max_tokens length refusal pause_turn response.incomplete response.failed caller input"""
ODDITIES = (
    *(None, True, -1, 0, 2**64, 10**400, 1.5, 1e308, float("nan"), float("inf")),
    *("", "7", "NaN", "\0", "\ud83d", "a\ude00", [], [None], ["\ud83d"], {}),
    *({"\ud83d": "\ud83d"}, {"x": float("nan")}, {"x": 2**64}, json.loads("[" * 150 + "]" * 150)),
)
words = st.sampled_from(WORDS.split())
odd_json = st.recursive(
    st.sampled_from(ODDITIES) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


def places_in(value, path=()):
    """The path to each value inside this one."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places_in(value[key], (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


# The properties


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(replies, st.lists(st.integers(0, 9999)))
def test_any_reply_comes_back_however_the_bytes_fall(dialect, reply, cuts):
    data = stream_of(dialect, events_of(dialect, reply))
    places = sorted({0, len(data), *(cut % len(data) for cut in cuts)})
    record = record_of(dialect, *[data[a:b] for a, b in itertools.pairwise(places)])
    assert thoughts_in(dialect, record) == "".join(reply.thoughts)
    assert text_of(record) == "".join(reply.text)
    assert calls_of(record) == [(name, "".join(pieces)) for name, pieces in reply.calls]
    assert (record.usage, record.stop, record.tier) == (reply.usage, Stop.END, "flex")
    assert record.bill == (None if dialect == "anthropic" else Money(Decimal("0.25")))


def test_a_cut_at_any_byte_gives_every_part_or_none(dialect):
    """A Chat stream may lose its usage, which comes after the reply has ended."""
    data = stream_of(dialect, events_of(dialect, FULL))
    whole = record_of(dialect, data)
    records = [record_of(dialect, data[:size]) for size in range(1, len(data))]
    assert {r.fault for r in records if isinstance(r, ModelFailed)} == {Fault.RETRYABLE}
    for record in [r for r in records if isinstance(r, ModelReturned)]:
        assert record.parts == whole.parts
        assert record.usage in (None, FULL.usage)


def test_each_odd_value_in_each_place_gives_a_record_that_can_be_stored(dialect):
    events = events_of(dialect, FULL)
    kinds = {
        record_of(dialect, stream_of(dialect, replaced(events, path, value))).kind
        for path in places_in(events)
        for value in ODDITIES
    }
    assert kinds == {"model_returned", "model_failed"}


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(replies, st.data())
def test_any_reply_however_spoiled_gives_a_record_that_can_be_stored(dialect, reply, data):
    events = events_of(dialect, reply)
    for _ in range(data.draw(st.integers(1, 3))):
        path = data.draw(st.sampled_from(list(places_in(events))))
        events = replaced(events, path, data.draw(odd_json))
    record_of(dialect, stream_of(dialect, events))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.data())
def test_events_lost_repeated_or_out_of_order_give_a_record_that_can_be_stored(dialect, data):
    events = events_of(dialect, FULL)
    start, end = sorted(data.draw(st.lists(st.integers(0, len(events)), min_size=2, max_size=2)))
    events[start:end] = data.draw(st.lists(st.sampled_from(events), max_size=4))
    record_of(dialect, stream_of(dialect, events))

import pytest

from tests.runtime.providers.streams import DONE, calls_of, decode, finished, responses, said, sse
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Opaque, Stop, Text, ToolCall, Usage

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "whole"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_0", "name": "f", "arguments": "{}"}
QUOTA = {"code": "insufficient_quota", "message": "You exceeded your current quota"}


def test_reasoning_is_taken_from_the_finished_item():
    added = {"type": "response.output_item.added", "item": REASONING | {"encrypted_content": "wh"}}
    assert decode("responses", responses(added, *finished(REASONING, CALL))).parts == (
        Opaque(REASONING),
        ToolCall("f", "{}", 0, {"id": "fc_1"}),
    )


def test_ids_are_not_kept_without_reasoning():
    stream = responses(*finished(said("Hi", id="msg_1"), CALL))
    assert decode("responses", stream).parts == (Text("Hi"), ToolCall("f", "{}"))


def test_items_that_finish_out_of_order_are_put_in_order():
    stream = responses(*reversed(finished(REASONING, said("Hi"))))
    assert decode("responses", stream).parts == (Opaque(REASONING), Text("Hi"))


def test_a_call_that_was_cut_off_is_kept_as_it_is():
    stream = responses(
        status="incomplete",
        incomplete_details={"reason": "max_output_tokens"},
        output=[CALL | {"arguments": '{"text": "half'}],
    )
    completion = decode("responses", stream)
    assert (calls_of(completion), completion.stop) == ([("f", '{"text": "half')], Stop.LENGTH)


def test_a_refusal_is_told_from_an_answer():
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    completion = decode("responses", responses(*finished(refusal)))
    assert (completion.parts, completion.stop) == ((Text("No."),), Stop.REFUSAL)


def test_cached_tokens_are_taken_out_of_the_input():
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 15},
    }
    completion = decode("responses", responses(usage=usage, service_tier="flex"))
    assert (completion.usage, completion.tier) == (Usage(10, 60, 30, 0, 20, 15), "flex")


@pytest.mark.parametrize(
    "stream",
    [
        sse({"type": "error", "error": QUOTA}),
        sse({"type": "error", **QUOTA}),
        responses(status="failed", error=QUOTA),
    ],
)
def test_exhausted_quota_inside_a_stream_is_fatal(stream):
    with pytest.raises(ModelError, match="exceeded your current quota") as caught:
        decode("responses", stream)
    assert caught.value.fault is Fault.FATAL


def test_a_gateways_terminator_counts_only_after_the_response():
    assert decode("responses", responses(*finished(said("Hi"))) + DONE).parts == (Text("Hi"),)
    with pytest.raises(ModelError, match="before the reply was complete"):
        decode("responses", sse(*finished(said("Hi"))) + DONE)

import pytest

from tests.runtime.providers.streams import anthropic, block, calls_of, decode
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Opaque, Stop, Text, Usage

THINKING = {"type": "thinking", "thinking": "", "signature": ""}
TOOL = {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {}, "caller": {"type": "direct"}}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}


def text(index, words):
    return block(index, {"type": "text", "text": ""}, {"type": "text_delta", "text": words})


def arguments(piece):
    return {"type": "input_json_delta", "partial_json": piece}


def test_cumulative_counts_replace_each_other():
    first = {
        "input_tokens": 10,
        "cache_read_input_tokens": 500,
        "cache_creation_input_tokens": 70,
        "cache_creation": {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 40},
        "output_tokens": 1,
    }
    last = {"input_tokens": None, "cache_read_input_tokens": 500, "output_tokens": 9}
    assert decode("anthropic", anthropic(first=first, last=last)).usage == Usage(10, 500, 70, 40, 9)


def test_a_later_count_wins_even_if_it_is_smaller():
    last = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 9}
    completion = decode("anthropic", anthropic(first={"input_tokens": 100}, last=last))
    assert (completion.usage, completion.context) == (Usage(10, 90, output=9), None)


def test_the_opening_count_alone_is_not_the_usage():
    stream = anthropic(first={"input_tokens": 10, "output_tokens": 1})
    assert decode("anthropic", stream).usage is None


def test_thinking_is_kept_whole_unmerged_and_in_order():
    redacted = {"type": "redacted_thinking", "data": "ZW5j"}
    stream = anthropic(
        *block(0, THINKING, {"thinking": "Let me"}, {"thinking": " see."}, {"signature": "c2ln"}),
        *block(1, THINKING, {"signature": "b3RoZXI="}),
        *block(2, redacted),
        *text(3, "4"),
    )
    assert decode("anthropic", stream).parts == (
        Opaque({"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}),
        Opaque({"type": "thinking", "thinking": "", "signature": "b3RoZXI="}),
        Opaque(redacted),
        Text("4"),
    )


def test_text_that_citations_cut_into_blocks_is_one_part():
    stream = anthropic(*text(0, "One."), *text(1, "\n\n"), *text(2, "Two."))
    assert decode("anthropic", stream).parts == (Text("One.\n\nTwo."),)


def test_a_call_without_arguments_has_an_empty_object():
    stream = anthropic(*block(0, TOOL, arguments("")), stop="tool_use")
    assert calls_of(decode("anthropic", stream)) == [("f", "{}")]


@pytest.mark.parametrize("sent", ['{"text": "half', ""])
def test_arguments_that_were_cut_off_are_not_completed(sent):
    stream = anthropic(*block(0, TOOL, arguments(sent))[:-1], stop="max_tokens")
    completion = decode("anthropic", stream)
    assert (calls_of(completion), completion.stop) == ([("f", sent)], Stop.LENGTH)


@pytest.mark.parametrize(
    "unfinished", [block(1, THINKING, {"thinking": "Let"}), block(1, SEARCH, arguments('{"qu'))]
)
def test_a_block_that_was_cut_off_and_could_never_be_sent_back_is_dropped(unfinished):
    stream = anthropic(*text(0, "Hi"), *unfinished[:-1], stop="max_tokens")
    assert decode("anthropic", stream).parts == (Text("Hi"),)


def test_a_paused_reply_keeps_the_servers_call_and_the_size_of_the_prompt():
    stream = anthropic(
        *block(0, SEARCH, arguments('{"query":'), arguments('"x"}')),
        stop="pause_turn",
        first={"input_tokens": 100},
        last={"input_tokens": 9000, "output_tokens": 5},
    )
    completion = decode("anthropic", stream)
    assert completion.parts == (Opaque(SEARCH | {"input": {"query": "x"}}),)
    assert (completion.stop, completion.usage.input, completion.context) == (Stop.PAUSE, 9000, 100)


def test_a_refusal_may_have_no_content():
    completion = decode("anthropic", anthropic(stop="refusal"))
    assert (completion.parts, completion.stop) == ((), Stop.REFUSAL)


@pytest.mark.parametrize(
    ("reason", "fault"),
    [
        ("model_context_window_exceeded", Fault.OVERFLOW),
        ("schema_enforcement_failed", Fault.RETRYABLE),
    ],
)
def test_some_stop_reasons_are_failures_that_were_billed(reason, fault):
    with pytest.raises(ModelError) as caught:
        decode("anthropic", anthropic(stop=reason, last={"input_tokens": 7, "output_tokens": 3}))
    assert (caught.value.fault, caught.value.usage) == (fault, Usage(7, output=3))


def test_overload_in_mid_stream_is_retryable_and_its_usage_unknown():
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    with pytest.raises(ModelError, match="Overloaded") as caught:
        decode("anthropic", anthropic(*text(0, "Hi"), error, first={"input_tokens": 7}))
    assert (caught.value.fault, caught.value.usage) == (Fault.RETRYABLE, None)


def test_a_repeated_start_is_harmless_but_a_second_reply_is_not():
    def starting(message):
        return anthropic(*text(0, "Hi"), {"type": "message_start", "message": {"id": message}})

    assert decode("anthropic", starting("msg_1")).parts == (Text("Hi"),)
    with pytest.raises(ModelError, match="second reply"):
        decode("anthropic", starting("msg_2"))

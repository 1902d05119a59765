"""Writes an answer as Messages events."""

from collections.abc import Iterator

from wakeline.testing.strict.anthropic.thinking import thinking_block
from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.wire import GeneratedReply, event, pieces
from wakeline_journal.records import Json, Usage

_STOP_REASONS = {
    "length": "max_tokens",
    "window": "model_context_window_exceeded",
    "refusal": "refusal",
    "pause": "pause_turn",
}


def events(answer: GeneratedReply) -> Iterator[bytes]:
    yield event("message_start", message=_opening(answer))
    for index, (block, deltas) in enumerate(_blocks(answer)):
        yield event("content_block_start", index=index, content_block=block)
        if index == 0:
            yield event("ping")
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        if answer.ending != "torn":
            yield event("content_block_stop", index=index)
    if answer.ending != "torn":
        reason = _STOP_REASONS.get(answer.ending, "tool_use" if answer.calls else "end_turn")
        usage = {} if answer.usage is None else {"usage": _closing_usage(answer.usage)}
        yield event("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, **usage)
        yield event("message_stop")


def error_events(answer: GeneratedReply, error: Refusal) -> Iterator[bytes]:
    yield event("error", error=error.body("anthropic")["error"])


def server_call(answer: GeneratedReply) -> dict[str, Json]:
    """The unfinished work with which a paused turn ends."""
    call_id = f"srvtoolu_{answer.id}"
    return {"type": "server_tool_use", "id": call_id, "name": "web_search", "input": {}}


def _opening(answer: GeneratedReply) -> dict[str, Json]:
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        **({} if answer.usage is None else {"usage": _opening_usage(answer.usage)}),
    }


def _blocks(answer: GeneratedReply) -> Iterator[tuple[Json, list[Json]]]:
    """How each block starts, and its deltas."""
    if answer.reasoning is not None:
        signed = {"type": "signature_delta", "signature": thinking_block(answer)["signature"]}
        deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(answer.reasoning)]
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signed]
    if answer.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(answer.text)]
        yield {"type": "text", "text": ""}, deltas
    for call in answer.calls:
        partials = ["", *pieces("" if call.arguments == "{}" else call.arguments)]
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in partials]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas
    if answer.ending == "pause":
        yield server_call(answer), [{"type": "input_json_delta", "partial_json": ""}]


def _input_usage(usage: Usage) -> dict[str, Json]:
    return {
        "input_tokens": usage.fresh_input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
    }


def _opening_usage(usage: Usage) -> dict[str, Json]:
    split = {
        "ephemeral_5m_input_tokens": usage.cache_write - usage.cache_write_1h,
        "ephemeral_1h_input_tokens": usage.cache_write_1h,
    }
    output = min(usage.output, 1)
    return {**_input_usage(usage), "cache_creation": split, "output_tokens": output}


def _closing_usage(usage: Usage) -> dict[str, Json]:
    """Cumulative, and without the split by time to live, as Anthropic sends it."""
    details = {"thinking_tokens": usage.reasoning}
    return {**_input_usage(usage), "output_tokens": usage.output, "output_tokens_details": details}

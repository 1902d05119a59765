"""Writes an answer as Chat Completions chunks."""

from collections.abc import Iterator

from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.openai_rules import usage_fields
from wakeline.testing.strict.wire import GeneratedReply, encode, pieces
from wakeline_journal.records import Json

_FINISH_REASONS = {"length": "length", "window": "length", "refusal": "content_filter"}


def events(answer: GeneratedReply) -> Iterator[bytes]:
    for delta in _deltas(answer):
        yield _chunk(answer, choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    if answer.ending == "torn":
        return
    reason = _FINISH_REASONS.get(answer.ending, "tool_calls" if answer.calls else "stop")
    yield _chunk(answer, choices=[{"index": 0, "delta": {}, "finish_reason": reason}])
    if answer.usage is not None:
        usage = usage_fields(answer.usage, "prompt_tokens", "completion_tokens")
        yield _chunk(answer, choices=[], usage=usage)
    yield b"data: [DONE]\n\n"


def error_events(answer: GeneratedReply, error: Refusal) -> Iterator[bytes]:
    yield b"data: %b\n\n" % encode(error.body("chat"))


def _deltas(answer: GeneratedReply) -> Iterator[Json]:
    yield {"role": "assistant", "content": "" if answer.text or not answer.calls else None}
    for piece in pieces(answer.reasoning or ""):
        yield {"reasoning_content": piece}
    for piece in pieces(answer.text):
        yield {"content": piece}
    for index, call in enumerate(answer.calls):
        opening = {"index": index, "id": call.id, "type": "function"}
        yield {"tool_calls": [{**opening, "function": {"name": call.name, "arguments": ""}}]}
        for piece in pieces(call.arguments):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _chunk(answer: GeneratedReply, **fields: Json) -> bytes:
    opening = {"id": f"chatcmpl-{answer.id}", "object": "chat.completion.chunk", "created": 0}
    return b"data: %b\n\n" % encode({**opening, "model": answer.model, **fields})

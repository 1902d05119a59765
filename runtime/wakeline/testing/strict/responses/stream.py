"""Writes an answer as Responses events."""

from collections.abc import Iterator
from typing import TypeAlias

from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.openai_rules import usage_fields
from wakeline.testing.strict.responses.reasoning import reasoning_item
from wakeline.testing.strict.wire import GeneratedReply, event, pieces
from wakeline_journal.records import Json

_Event: TypeAlias = tuple[str, dict[str, Json]]
_INCOMPLETE = {
    "length": "max_output_tokens",
    "window": "max_output_tokens",
    "refusal": "content_filter",
}


def events(answer: GeneratedReply) -> Iterator[bytes]:
    for number, (kind, fields) in enumerate(_events(answer)):
        yield event(f"response.{kind}", sequence_number=number, **fields)


def error_events(answer: GeneratedReply, error: Refusal) -> Iterator[bytes]:
    number, details = sum(1 for _ in _events(answer)), error.body("responses")["error"]
    yield event("error", sequence_number=number, error=details)
    failed = _response(answer, "failed", error={"code": error.code, "message": str(error)})
    yield event("response.failed", sequence_number=number + 1, response=failed)


def _events(answer: GeneratedReply) -> Iterator[_Event]:
    yield "created", {"response": _response(answer, "in_progress")}
    yield "in_progress", {"response": _response(answer, "in_progress")}
    items = list(_items(answer))
    for index, item in enumerate(items):
        for kind, fields in _STREAMS[item["type"]](item):
            if answer.ending == "torn" and kind.endswith(".done"):
                return
            owner = {} if "item" in fields else {"item_id": item["id"]}
            yield kind, {"output_index": index, **owner, **fields}
    if answer.ending == "torn":
        return
    reason = _INCOMPLETE.get(answer.ending)
    status, details = ("incomplete", {"reason": reason}) if reason else ("completed", None)
    usage = answer.usage and usage_fields(answer.usage, "input_tokens", "output_tokens")
    response = _response(answer, status, output=items, usage=usage, incomplete_details=details)
    yield status, {"response": response}


def _response(answer: GeneratedReply, status: str, **fields: Json) -> dict[str, Json]:
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": 0,
        "model": answer.model,
        "status": status,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        **fields,
    }


def _items(answer: GeneratedReply) -> Iterator[dict[str, Json]]:
    def status(last: bool) -> str:
        return "incomplete" if last and answer.ending in _INCOMPLETE else "completed"

    if answer.reasoning is not None:
        yield reasoning_item(answer)
    if answer.text:
        yield {
            "type": "message",
            "id": f"msg_{answer.id}",
            "role": "assistant",
            "status": status(not answer.calls),
            "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
        }
    for number, call in enumerate(answer.calls, 1):
        yield {
            "type": "function_call",
            "id": f"fc_{answer.id}{number}",
            "status": status(number == len(answer.calls)),
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }


def _reasoning(item: Json) -> Iterator[_Event]:
    # As with OpenAI, only the finished item's content can be sent back.
    unfinished = {"summary": [], "encrypted_content": item["encrypted_content"][:-8]}
    yield "output_item.added", {"item": item | unfinished}
    for index, part in enumerate(item["summary"]):
        place = {"summary_index": index}
        yield "reasoning_summary_part.added", {**place, "part": part | {"text": ""}}
        for piece in pieces(part["text"]):
            yield "reasoning_summary_text.delta", {**place, "delta": piece}
        yield "reasoning_summary_text.done", {**place, "text": part["text"]}
        yield "reasoning_summary_part.done", {**place, "part": part}
    yield "output_item.done", {"item": item}


def _message(item: Json) -> Iterator[_Event]:
    part, place = item["content"][0], {"content_index": 0}
    yield "output_item.added", {"item": item | {"status": "in_progress", "content": []}}
    yield "content_part.added", {**place, "part": part | {"text": ""}}
    for piece in pieces(part["text"]):
        yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
    yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"item": item}


def _function_call(item: Json) -> Iterator[_Event]:
    yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
    for piece in pieces(item["arguments"]):
        yield "function_call_arguments.delta", {"delta": piece}
    yield "function_call_arguments.done", {"arguments": item["arguments"]}
    yield "output_item.done", {"item": item}


_STREAMS = {"reasoning": _reasoning, "message": _message, "function_call": _function_call}

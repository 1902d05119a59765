"""Writes one reply, an answer or a tool call, as the events of a provider's API."""

import itertools
import json

from bench.conversation import ANTHROPIC_MODEL, MODEL
from bench.mock.replies import USAGE

_HOLE = "%b"
"""Where a piece goes in an event that is encoded once for the whole reply."""


class Chat:
    PATH = b"/v1/chat/completions"

    def __init__(self, id: str, is_answer: bool) -> None:
        self._id = id
        self._is_answer = is_answer
        call = {"index": 0, "function": {"arguments": _HOLE}}
        self._piece = self._delta({"content": _HOLE} if is_answer else {"tool_calls": [call]})

    def opening(self) -> bytes:
        function = {"name": "lookup", "arguments": ""}
        call = {"index": 0, "id": f"call_{self._id}", "type": "function", "function": function}
        start = {"content": ""} if self._is_answer else {"tool_calls": [call]}
        return self._delta({"role": "assistant", **start})

    def piece(self, text: str) -> bytes:
        return self._piece % _escape(text)

    def ending(self) -> bytes:
        finish = self._delta({}, "stop" if self._is_answer else "tool_calls")
        return finish + self._chunk(choices=[], usage=USAGE) + b"data: [DONE]\n\n"

    def _delta(self, delta: object, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return self._chunk(choices=[choice])

    def _chunk(self, **fields: object) -> bytes:
        return _data(
            id=f"chatcmpl-{self._id}",
            object="chat.completion.chunk",
            created=1_700_000_000,
            model=MODEL,
            service_tier="default",
            system_fingerprint="fp_0a1b2c3d4e",
            **fields,
        )


class Anthropic:
    PATH = b"/v1/messages"

    def __init__(self, id: str, is_answer: bool) -> None:
        self._id = id
        self._is_answer = is_answer
        text = {"type": "text_delta", "text": _HOLE}
        arguments = {"type": "input_json_delta", "partial_json": _HOLE}
        self._piece = _event("content_block_delta", index=0, delta=text if is_answer else arguments)

    def opening(self) -> bytes:
        message = {
            "id": f"msg_{self._id}",
            "type": "message",
            "role": "assistant",
            "model": ANTHROPIC_MODEL,
            "content": [],
            "usage": {"input_tokens": 1000, "output_tokens": 1},
        }
        call = {"type": "tool_use", "id": f"toolu_{self._id}", "name": "lookup", "input": {}}
        block = {"type": "text", "text": ""} if self._is_answer else call
        start = _event("message_start", message=message)
        return start + _event("content_block_start", index=0, content_block=block)

    def piece(self, text: str) -> bytes:
        return self._piece % _escape(text)

    def ending(self) -> bytes:
        delta = {"stop_reason": "end_turn" if self._is_answer else "tool_use"}
        return (
            _event("content_block_stop", index=0)
            + _event("message_delta", delta=delta, usage={"output_tokens": 100})
            + _event("message_stop")
        )


class Responses:
    """Its last events repeat the whole text, so it keeps the pieces."""

    PATH = b"/v1/responses"

    def __init__(self, id: str, is_answer: bool) -> None:
        self._id = id
        self._is_answer = is_answer
        self._pieces: list[str] = []
        self._numbers = itertools.count()
        self._item_id = f"{'msg' if is_answer else 'fc'}_{id}"
        self._place: dict[str, object] = {"item_id": self._item_id, "output_index": 0}
        if is_answer:
            self._place["content_index"] = 0
        self._kind = "output_text" if is_answer else "function_call_arguments"

    def opening(self) -> bytes:
        response = self._response("in_progress", output=[])
        item = self._item("in_progress", "") | ({"content": []} if self._is_answer else {})
        events = self._event("created", response=response)
        events += self._event("in_progress", response=response)
        events += self._event("output_item.added", output_index=0, item=item)
        if self._is_answer:
            events += self._event("content_part.added", **self._place, part=_text_part(""))
        return events

    def piece(self, text: str) -> bytes:
        self._pieces.append(text)
        return self._event(f"{self._kind}.delta", **self._place, delta=text)

    def ending(self) -> bytes:
        text = "".join(self._pieces)
        item = self._item("completed", text)
        whole = {"text" if self._is_answer else "arguments": text}
        events = self._event(f"{self._kind}.done", **self._place, **whole)
        if self._is_answer:
            events += self._event("content_part.done", **self._place, part=_text_part(text))
        events += self._event("output_item.done", output_index=0, item=item)
        usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        response = self._response("completed", output=[item], usage=usage)
        return events + self._event("completed", response=response)

    def _item(self, status: str, text: str) -> dict[str, object]:
        item: dict[str, object] = {"id": self._item_id, "status": status}
        if self._is_answer:
            return item | {"type": "message", "role": "assistant", "content": [_text_part(text)]}
        call = {"call_id": f"call_{self._id}", "name": "lookup", "arguments": text}
        return {**item, "type": "function_call", **call}

    def _response(self, status: str, **fields: object) -> dict[str, object]:
        id = f"resp_{self._id}"
        return {"id": id, "object": "response", "model": MODEL, "status": status, **fields}

    def _event(self, kind: str, **fields: object) -> bytes:
        return _event(f"response.{kind}", sequence_number=next(self._numbers), **fields)


WRITERS: dict[str, type[Chat | Responses | Anthropic]] = {
    "chat": Chat,
    "responses": Responses,
    "anthropic": Anthropic,
}


def _text_part(text: str) -> dict[str, object]:
    return {"type": "output_text", "text": text, "annotations": []}


def _escape(text: str) -> bytes:
    """Of all that the mock says, only quotation marks need it."""
    return text.replace('"', r"\"").encode()


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %b\n%b" % (kind.encode(), _data(type=kind, **fields))


def _data(**fields: object) -> bytes:
    return b"data: %b\n\n" % json.dumps(fields, separators=(",", ":")).encode()

"""Writes one reply, an answer or a tool call, as the events of a provider's API."""

import json

from bench.conversation import MODEL
from bench.mock.replies import USAGE

_HOLE = "%b"
"""Where a piece goes in an event that is encoded once for the whole reply."""


class Chat:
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

    def piece(self, escaped: str) -> bytes:
        """`escaped` is ready to stand inside a JSON string."""
        return self._piece % escaped.encode()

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


def _data(**fields: object) -> bytes:
    return b"data: %b\n\n" % json.dumps(fields, separators=(",", ":")).encode()

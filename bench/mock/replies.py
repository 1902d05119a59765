"""Whole HTTP responses, encoded once with holes for an id and for text."""

import json
import secrets

from bench.conversation import ANSWER_CHARS, ANSWER_CHUNKS, KEY_CHARS, MODEL, arguments, words

NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_CHUNK_CHARS = ANSWER_CHARS // ANSWER_CHUNKS
# A hole is as wide as what fills it, so the lengths of the HTTP chunks stay right.
_ID_HOLE = "@" * KEY_CHARS
_TEXT_HOLE = "#" * _CHUNK_CHARS
_ENVELOPE = {
    "id": f"chatcmpl-{_ID_HOLE}",
    "object": "chat.completion.chunk",
    "created": 1_700_000_000,
    "model": MODEL,
}
USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "total_tokens": 1100,
    "prompt_tokens_details": {"cached_tokens": 0},
}


def tool_call() -> bytes:
    return _TOOL_CALL.replace(_ID_HOLE.encode(), new_id().encode())


def answer() -> bytes:
    id = new_id()
    text = words(id, ANSWER_CHARS).encode()
    pieces = tuple(text[at : at + _CHUNK_CHARS] for at in range(0, ANSWER_CHARS, _CHUNK_CHARS))
    return _ANSWER.replace(_ID_HOLE.encode(), id.encode()) % pieces


def new_id() -> str:
    return secrets.token_hex(KEY_CHARS // 2)


def _response(deltas: list[object], finish: str) -> bytes:
    """One HTTP chunk for each event, as providers send them."""
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    bodies = [{**_ENVELOPE, "choices": [choice]} for choice in choices]
    bodies.append({**_ENVELOPE, "choices": [], "usage": USAGE})
    lines = [*(json.dumps(body, separators=(",", ":")) for body in bodies), "[DONE]"]
    events = [f"data: {line}\n\n".encode() for line in lines]
    return HEAD + b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in [*events, b""])


_CALL = {
    "index": 0,
    "id": f"call_{_ID_HOLE}",
    "type": "function",
    "function": {"name": "lookup", "arguments": ""},
}
_TOOL_CALL = _response(
    [
        {"role": "assistant", "tool_calls": [_CALL]},
        {"tool_calls": [{"index": 0, "function": {"arguments": arguments(_ID_HOLE)}}]},
    ],
    "tool_calls",
)
_ANSWER = _response(
    [
        {"role": "assistant", "content": _TEXT_HOLE},
        *[{"content": _TEXT_HOLE}] * (ANSWER_CHUNKS - 1),
    ],
    "stop",
).replace(_TEXT_HOLE.encode(), b"%b")

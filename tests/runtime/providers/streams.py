"""Writes streams as providers do, and runs decoders over them."""

import json

from wakeline.providers import model
from wakeline.providers.dialects import APIS
from wakeline_journal.records import Text, ToolCall

SPECS = {"chat": "openai-chat:m", "responses": "openai:m", "anthropic": "anthropic:m"}
DONE = b"data: [DONE]\n\n"


def sse(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def chat(*chunks, finish="stop"):
    return sse(*chunks, delta(finish)) + DONE


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *[{"type": "content_block_delta", "index": index, "delta": it} for it in deltas],
        {"type": "content_block_stop", "index": index},
    ]


def anthropic(*events, stop="end_turn", first=None, last=None):
    start = {"type": "message_start", "message": {"id": "msg_1", "usage": first}}
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": last}
    return sse(start, *events, end, {"type": "message_stop"})


def finished(*items):
    return [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
    ]


def responses(*events, status="completed", **response):
    return sse(*events, {"type": f"response.{status}", "response": response})


def said(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def saying(dialect, *pieces):
    """A whole stream with these pieces of text and no usage."""
    if dialect == "chat":
        return chat(*[delta(content=piece) for piece in pieces])
    if dialect == "anthropic":
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
        return anthropic(*block(0, {"type": "text", "text": ""}, *deltas))
    deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in pieces]
    return responses(*deltas, *finished(said("".join(pieces))))


def decode_pieces(dialect, pieces, **settings):
    """The completion, and the texts that were passed on."""
    decoder = APIS[dialect].decoder(model(SPECS[dialect], **settings).target)
    shown = [text for piece in [*pieces, b""] if (text := decoder.feed(piece))]
    return decoder.completion(), shown


def decode(dialect, data, **settings):
    return decode_pieces(dialect, [data], **settings)[0]


def split(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def text_of(completion):
    return "".join(part.text for part in completion.parts if isinstance(part, Text))


def calls_of(completion):
    return [(part.name, part.arguments) for part in completion.parts if isinstance(part, ToolCall)]

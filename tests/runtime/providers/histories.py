"""Builds conversations, and the request bodies that say them."""

import itertools
import json

import msgspec

from wakeline.providers import DIALECTS, model
from wakeline_actors.core.messages import AssistantMessage, Results, ToolMessage, UserMessage
from wakeline_actors.model.protocol import ModelRequest, Preamble
from wakeline_actors.model.requests import Transcript, plan_breakpoints
from wakeline_journal.records import Media, Slot, Text, ToolCall, ToolSpec

BLOBS = {"png": b"\x89PNG\r\n\x1a\n", "pdf": b"%PDF-1.7"}
IMAGE = Media("image/png", "png", 8, "chart.png")
PDF = Media("application/pdf", "pdf", 8, "terms.pdf")

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Get the current weather in a city.", CITY)
PREAMBLE = Preamble((Slot("system:base", "Be brief."),), (WEATHER,), cache_key="session-1")


def target_of(spec, **settings):
    if spec.startswith("azure:"):
        settings.setdefault("base_url", "https://unit.openai.azure.com")
    return model(spec, **settings).target


def user(text, *media):
    return UserMessage(1, text, media=media)


def reply(*parts, by=None, generation=0):
    parts = tuple(Text(part) if isinstance(part, str) else part for part in parts)
    return AssistantMessage(2, parts, by.identity if by else "another target", generation)


def call(number=1, arguments='{"city": "Paris"}', name="get_weather", opaque=None):
    return ToolCall(name, arguments, number, opaque)


def result(number=1, text="18 C", *media, error=False):
    return ToolMessage(3, number, "get_weather", text, error, media)


def results(*items):
    return Results(3, items or (result(),))


def step(completion, target, first=1):
    """The messages that a session makes of a completion: the reply, and results for its calls."""
    numbers = itertools.count(first)
    parts = [
        msgspec.structs.replace(part, id=next(numbers)) if isinstance(part, ToolCall) else part
        for part in completion.parts
    ]
    message = reply(*parts, by=target)
    answers = [result(it.id) for it in message.calls]
    return [message, results(*answers) if answers else user("Go on.")]


def encode(target, messages, preamble=PREAMBLE, generation=0):
    transcript = Transcript(target, DIALECTS[target.dialect], preamble, generation)
    return transcript.encode(messages, plan_breakpoints(target, preamble, messages), BLOBS).data


def body(target, *messages, preamble=PREAMBLE, generation=0):
    return json.loads(encode(target, messages or [user("Hi")], preamble, generation))


def items(target, *messages, generation=0):
    """What the messages become on the wire, with no prompt before them."""
    whole = body(target, *messages, preamble=Preamble(), generation=generation)
    return whole.get("messages") or whole["input"]


def request(target, *messages, preamble=PREAMBLE):
    messages = messages or [user("Hi")]
    return ModelRequest(encode(target, messages, preamble), preamble, messages)


def objects_in(value):
    """Every JSON object in a value, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)

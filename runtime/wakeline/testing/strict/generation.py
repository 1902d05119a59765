"""Counts a reply, and cuts it off where its tokens run out."""

import math

import attrs

from wakeline.testing.script import Reply
from wakeline.testing.strict.rules import Rules
from wakeline.testing.strict.wire import Ending
from wakeline_journal.records import Stop, Usage

_ENDINGS: dict[Stop, Ending] = {
    Stop.END: "end",
    Stop.LENGTH: "length",
    Stop.REFUSAL: "refusal",
    Stop.PAUSE: "pause",
}


def generate(
    reply: Reply, input_tokens: int, max_tokens: int | None, rules: Rules
) -> tuple[Reply, Ending]:
    """As much of the reply as fits in `max_tokens` and in what is left of the window."""
    room = rules.window - input_tokens if rules.window else math.inf
    budget = min(room, max_tokens or math.inf)
    if _output_usage(reply, rules).output <= budget:
        return reply, _ENDINGS[reply.stop]
    return _cut(reply, int(budget), rules), "length" if budget == max_tokens else "window"


def reported_usage(reply: Reply, input_usage: Usage, rules: Rules) -> Usage | None:
    return input_usage + _output_usage(reply, rules) if reply.usage == "counted" else reply.usage


def _output_usage(reply: Reply, rules: Rules) -> Usage:
    reasoning = rules.tokens(reply.reasoning or "")
    calls = sum(rules.tokens(call.name + call.arguments) for call in reply.calls)
    return Usage(output=reasoning + rules.tokens(reply.text) + calls, reasoning=reasoning)


def _cut(reply: Reply, budget: int, rules: Rules) -> Reply:
    def spend(text: str) -> str:
        nonlocal budget
        kept = text[: int(max(budget, 0) * rules.chars_per_token)]
        budget -= rules.tokens(text)
        return kept

    reasoning = reply.reasoning and spend(reply.reasoning)
    text, calls = spend(reply.text), []
    for call in reply.calls:
        if arguments := spend(call.name + call.arguments)[len(call.name) :]:
            calls.append(attrs.evolve(call, arguments=arguments))
    return attrs.evolve(reply, reasoning=reasoning, text=text, calls=calls)

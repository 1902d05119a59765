"""Writes another program's calls to a model as attempts, each metered and traced."""

import msgspec

from wakeline.keeping.pen import Pen
from wakeline.importers.turns import ForeignConversation
from wakeline.importers.turns import ReplyTurn
from wakeline.importers.turns import ModelCall
from wakeline.pricing import Catalog
from wakeline_actors.sanitize import Secrets
from wakeline_actors.subscribers.meter.meter import Meter
from wakeline_actors.subscribers.meter.prices import Price
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.session.blueprint import surfaces
from wakeline_actors.tools.results import keep_whole
from wakeline_actors.subscribers.tracer.tracer import Tracer
from wakeline_journal.records import codec
from wakeline_journal.records import Cause
from wakeline_journal.records import (
    IMPORTED,
    Measure,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    Purpose,
)
from wakeline_journal.records import Digest, Fault, Opaque, Part, Text, ToolCall
from wakeline_journal.records import Definition, Slot, Target, ToolSpec
from wakeline_journal.records import AgentDefined

replace = msgspec.structs.replace


class Attempts:
    def __init__(self, pen: Pen, history: ForeignConversation, secrets: Secrets) -> None:
        self._pen = pen
        self._state = pen.state
        self._secrets = secrets
        self._catalog = Catalog()
        self._definition, self._preamble_blobs = _define(history, secrets)

    def reply(self, reply: ReplyTurn) -> None:
        returned = ModelReturned(self._call(reply.spent).seq, self._admit(reply), reply.stop)
        self._end(returned, reply.spent, reply.time)

    def summarize(self, spent: ModelCall, summary: str, time: float | None) -> None:
        called = self._call(spent, "summary")
        self._end(ModelReturned(called.seq, (Text(summary),), purpose="summary"), spent, time)

    def fail(self, spent: ModelCall, fault: Fault, reason: str, time: float | None) -> None:
        called = self._call(spent)
        self._end(ModelFailed(called.seq, fault, self._secrets.clean(reason)), spent, time)

    def _call(self, spent: ModelCall, purpose: Purpose = "reply") -> ModelCalled:
        clean, conversation = self._secrets.clean, self._state.conversation
        target = replace(spent.target, model=clean(spent.target.model))
        if self._state.definition is None or self._state.definition.targets != (target,):
            definition = replace(self._definition, targets=(target,))
            self._pen.write(AgentDefined(definition), self._preamble_blobs)
        sizes = conversation.size, conversation.tokens, Measure(conversation.chars, "")
        called = ModelCalled(target.label, IMPORTED, "", *sizes, conversation.generation)
        return self._pen.write(replace(called, purpose=purpose))

    def _end(self, ended: ModelReturned | ModelFailed, spent: ModelCall, time: float | None) -> None:
        began = self._pen.time
        self._pen.advance(time)
        seconds = round(self._pen.time - began, 3)
        ended = self._pen.write(replace(ended, usage=spent.usage, seconds=seconds))
        pricing = self._catalog if spent.usage else _NoPrices()
        rent = Meter(pricing).react(self._pen, ended)
        shape = Tracer(pricing).react(self._pen, ended)
        assert rent and shape
        self._pen.write(replace(rent, cost=spent.cost, source=IMPORTED) if spent.cost else rent)
        if shape.miss and shape.miss.cause is Cause.PREFIX_UNCHANGED:
            shape = replace(shape, miss=replace(shape.miss, cause=Cause.NOT_RECORDED))
        self._pen.write(shape)

    def _admit(self, reply: ReplyTurn) -> tuple[Part, ...]:
        clean, number = self._secrets.clean, self._state.calls_made
        parts: list[Part] = []
        for part in reply.parts:
            match part:
                case Text():
                    parts.append(Text(clean(part.text)))
                case ToolCall():
                    number += 1
                    parts.append(ToolCall(clean(part.name), clean(part.arguments), number))
                case Opaque():
                    parts.append(Opaque(self._secrets.clean_json(part.block)))
        return tuple(parts)


def _define(history: ForeignConversation, secrets: Secrets) -> tuple[Definition, dict[Digest, bytes]]:
    """A definition that lacks only its model, and its blobs."""
    clean = secrets.clean
    slots = (Slot("system:base", clean(history.prompt)),) if history.prompt.strip() else ()
    tools = tuple(
        ToolSpec(clean(tool.name), clean(tool.description), secrets.clean_json(tool.schema))
        for tool in sorted(history.tools, key=lambda tool: tool.name)
    )
    blobs: dict[Digest, bytes] = {}
    prompt, table = (keep_whole(codec.encode(part).decode(), blobs) for part in (slots, tools))
    return Definition((), prompt, table, surfaces(Preamble(slots, tools)), (0,)), blobs


class _NoPrices:
    """Spares loading the price library for an attempt that has no usage to price."""

    def price(self, target: Target, time: float, tier: str | None = None) -> Price | None:
        return None

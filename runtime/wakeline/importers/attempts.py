"""Writes another program's calls to a model as attempts, each metered and traced."""

import msgspec

from wakeline.importers.turns import ForeignConversation, ModelCall, ReplyTurn
from wakeline.pricing import Catalog
from wakeline_actors.core.builders import numbered_parts
from wakeline_actors.core.results import keep_whole
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.blueprint import surfaces
from wakeline_actors.session.offline_writer import OfflineWriter
from wakeline_actors.subscribers.meter.meter import Meter
from wakeline_actors.subscribers.meter.prices import Price
from wakeline_actors.subscribers.tracer.tracer import Tracer
from wakeline_journal.records import (
    IMPORTED,
    AgentDefined,
    Cause,
    Definition,
    Digest,
    Fault,
    Measure,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    Purpose,
    Slot,
    Target,
    Text,
    ToolSpec,
    codec,
)

replace = msgspec.structs.replace


class AttemptWriter:
    """Writes the records of each imported model call: its request, end, `rent` and `shape`."""

    def __init__(
        self, writer: OfflineWriter, history: ForeignConversation, secrets: Secrets
    ) -> None:
        self._writer = writer
        self._state = writer.state
        self._secrets = secrets
        self._catalog = Catalog()
        self._definition, self._preamble_blobs = _define(history, secrets)

    def reply(self, reply: ReplyTurn) -> None:
        returned = ModelReturned(
            self._call(reply.spent).seq,
            numbered_parts(self._state, reply.parts, self._secrets.clean_json),
            reply.stop,
        )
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
            self._writer.write(AgentDefined(definition), self._preamble_blobs)
        called = ModelCalled(
            model=target.label,
            encoder=IMPORTED,
            sha256="",
            size=conversation.size,
            estimate=conversation.tokens,
            conversation=Measure(conversation.chars, ""),
            generation=conversation.generation,
        )
        return self._writer.write(replace(called, purpose=purpose))

    def _end(
        self, ended: ModelReturned | ModelFailed, spent: ModelCall, time: float | None
    ) -> None:
        began = self._writer.time
        self._writer.advance(time)
        seconds = round(self._writer.time - began, 3)
        ended = self._writer.write(replace(ended, usage=spent.usage, seconds=seconds))
        pricing = self._catalog if spent.usage else _NoPrices()
        rent = Meter(pricing).react(self._writer, ended)
        shape = Tracer(pricing).react(self._writer, ended)
        assert rent and shape
        self._writer.write(replace(rent, cost=spent.cost, source=IMPORTED) if spent.cost else rent)
        if shape.miss and shape.miss.cause is Cause.PREFIX_UNCHANGED:
            shape = replace(shape, miss=replace(shape.miss, cause=Cause.NOT_RECORDED))
        self._writer.write(shape)


def _define(
    history: ForeignConversation, secrets: Secrets
) -> tuple[Definition, dict[Digest, bytes]]:
    """A definition that lacks only its model, and its blobs."""
    clean = secrets.clean
    slots = (Slot("system:base", clean(history.prompt)),) if history.prompt.strip() else ()
    tools = tuple(
        ToolSpec(clean(tool.name), clean(tool.description), secrets.clean_json(tool.schema))
        for tool in sorted(history.tools, key=lambda tool: tool.name)
    )
    blobs: dict[Digest, bytes] = {}
    prompt, table = (keep_whole(codec.encode(part).decode(), blobs) for part in (slots, tools))
    return Definition(
        targets=(),
        prompt=prompt,
        tools=table,
        surfaces=surfaces(Preamble(slots, tools)),
        envelopes=(0,),
    ), blobs


class _NoPrices:
    """Pricing that knows no price.

    It spares loading the price library for an attempt that has no usage to price.
    """

    def price(self, target: Target, time: float, tier: str | None = None) -> Price | None:
        return None

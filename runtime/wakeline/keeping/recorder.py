"""Writes a conversation from elsewhere as the records that a session would have made of it."""

import secrets as random
from collections.abc import Mapping
from typing import TypeVar, assert_never, cast

import msgspec
import trio

from wakeline.api.agent import RESULT_CAP
from wakeline.keeping.turns import (
    IMPORTED,
    Condensed,
    History,
    Replied,
    Returned,
    Said,
    Spent,
    Turn,
    Wasted,
)
from wakeline.pricing import Catalog
from wakeline_actors.cleaning import Secrets
from wakeline_actors.compactor.landing import land
from wakeline_actors.meter.meter import Meter
from wakeline_actors.meter.prices import Price
from wakeline_actors.model.messages import Results
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.session.blueprint import NONCE_CHARS, surfaces
from wakeline_actors.session.decide import MAY_HAVE_RUN, unfinished, waiting_steers
from wakeline_actors.session.scribe import Scribe, open_new_session
from wakeline_actors.session.state import CallState, Stage
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_actors.tools.results import cap, keep_media, keep_whole
from wakeline_actors.tracer.tracer import Tracer
from wakeline_journal.errors import SessionExists
from wakeline_journal.protocol import Journal
from wakeline_journal.records import codec
from wakeline_journal.records.accounts import Cause
from wakeline_journal.records.attempts import (
    Measure,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    Purpose,
)
from wakeline_journal.records.calls import CallChecked, ToolReturned, ToolStarted
from wakeline_journal.records.compaction import CompactionReady, CompactionRequested, Cut, Trigger
from wakeline_journal.records.content import Digest, Fault, Json, Opaque, Part, Text, ToolCall
from wakeline_journal.records.definition import Definition, Slot, Target, ToolSpec
from wakeline_journal.records.record import Record
from wakeline_journal.records.session import (
    AgentDefined,
    InputReceived,
    Lane,
    Outcome,
    Prompted,
    RetryRequested,
    RunEnded,
    RunStarted,
    SessionOpened,
)
from wakeline_journal.writing import Draft

R = TypeVar("R", bound=Record)
replace = msgspec.structs.replace

_NO_RESULT = ToolOutput("No result of this call was recorded." + MAY_HAVE_RUN, error=True)


async def record_history(
    journal: Journal,
    history: History,
    session: str,
    agent: str,
    context: Mapping[str, Json],
    secrets: Secrets,
    now: float,
) -> None:
    """The session appears whole, and at rest. Turns that have no time of their own get `now`."""
    if await journal.info(session):
        raise SessionExists(session)
    began = round(history.began or now, 3)
    async with open_new_session(journal, session, Draft(agent, dict(context), began)) as scribe:
        nonce = random.token_hex(NONCE_CHARS // 2)
        scribe.write(SessionOpened(agent, nonce, dict(context) or None), began)
        recorder = _Recorder(scribe, history, secrets, began)
        for position, turn in enumerate(history.turns):
            recorder.take(turn)
            await scribe.pace()
            if position % 100 == 0:
                await trio.lowlevel.checkpoint()
        recorder.finish()


def _define(history: History, secrets: Secrets) -> tuple[Definition, dict[Digest, bytes]]:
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


class _Recorder:
    """It is also the meter's and the tracer's view of the session."""

    def __init__(self, scribe: Scribe, history: History, secrets: Secrets, time: float) -> None:
        self.id, self.state, self.context = scribe.id, scribe.state, scribe.state.context
        self._scribe = scribe
        self._secrets = secrets
        self._time = time
        self._catalog = Catalog()
        self._definition, self._preamble_blobs = _define(history, secrets)
        self._labels: dict[int, str] = {}
        """Of the open calls."""
        self._starts: list[int] = []
        """The last seq before each turn."""
        self._wasted: list[Wasted] = []
        """They wait for the open calls' results, as no attempt is made in mid-step."""

    def take(self, turn: Turn) -> None:
        self._starts.append(self.state.seq)
        match turn:
            case Said():
                self._say(turn)
            case Replied():
                self._reply(turn)
            case Returned():
                self._return(turn)
            case Wasted():
                self._wasted.append(turn)
            case Condensed():
                self._condense(turn)
            case _:
                assert_never(turn)
        if not self.state.calls:
            self._write_off()

    def finish(self) -> None:
        self._close_step()
        self._write_off()
        if self.state.run and self.state.run.answer:
            self._end_run(Outcome.COMPLETED)
        self._end_run(Outcome.CANCELLED, "the imported conversation ends here")

    def _end_run(self, outcome: Outcome, reason: str = "") -> None:
        if run := self.state.run:
            self._write(RunEnded(run.seq, outcome, reason, run.reply, run.tally))

    def _write(self, record: R, blobs: Mapping[Digest, bytes] | None = None) -> R:
        self._scribe.keep(blobs or {})
        written = self._scribe.write(record, self._time)
        self._scribe.remember(written)
        return cast(R, written)

    def _advance(self, time: float | None) -> None:
        self._time = max(self._time, round(time or 0.0, 3))

    # Input

    def _say(self, said: Said) -> None:
        """What is said before the model has answered steers the run."""
        if self.state.run and self.state.run.answer:
            self._end_run(Outcome.COMPLETED)
        self._advance(said.time)
        blobs: dict[Digest, bytes] = {}
        record = InputReceived(
            f"{IMPORTED}-{self.state.seq + 1}",
            self._secrets.clean(said.text),
            Lane.NEXT_STEP if self.state.run else Lane.NEXT_TURN,
            self._secrets.clean(said.source),
            keep_media(said.attachments, blobs, self._secrets),
        )
        seq = self._write(record, blobs).seq
        if self.state.run is None:
            self._write(RunStarted(seq))
        elif not self.state.calls:
            self._close_step()

    # Attempts

    def _begin_step(self, spent: Spent) -> None:
        self._close_step()
        self._advance(spent.began)
        if self.state.run is None:
            self._write(
                RunStarted(self._write(RetryRequested(f"{IMPORTED}-{self.state.seq + 1}")).seq)
            )
        if not self.state.conversation.messages:  # some providers want the user to speak first
            self._write(Prompted("The conversation begins."))

    def _call(self, spent: Spent, purpose: Purpose = "reply") -> ModelCalled:
        clean, conversation = self._secrets.clean, self.state.conversation
        target = replace(spent.target, model=clean(spent.target.model))
        if self.state.definition is None or self.state.definition.targets != (target,):
            definition = replace(self._definition, targets=(target,))
            self._write(AgentDefined(definition), self._preamble_blobs)
        sizes = conversation.size, conversation.tokens, Measure(conversation.chars, "")
        called = ModelCalled(target.label, IMPORTED, "", *sizes, conversation.generation)
        return self._write(replace(called, purpose=purpose))

    def _end(self, ended: ModelReturned | ModelFailed, spent: Spent, time: float | None) -> None:
        began = self._time
        self._advance(time)
        ended = self._write(replace(ended, usage=spent.usage, seconds=round(self._time - began, 3)))
        pricing = self._catalog if spent.usage else _NoPrices()
        rent, shape = Meter(pricing).react(self, ended), Tracer(pricing).react(self, ended)
        assert rent and shape
        self._write(replace(rent, cost=spent.cost, source=IMPORTED) if spent.cost else rent)
        if shape.miss and shape.miss.cause is Cause.PREFIX_UNCHANGED:
            shape = replace(shape, miss=replace(shape.miss, cause=Cause.NOT_RECORDED))
        self._write(shape)

    def _fail(self, spent: Spent, fault: Fault, reason: str, time: float | None) -> None:
        called = self._call(spent)
        self._end(ModelFailed(called.seq, fault, self._secrets.clean(reason)), spent, time)

    def _write_off(self) -> None:
        for wasted in self._wasted:
            self._begin_step(wasted.spent)
            self._fail(wasted.spent, Fault.INTERRUPTED, wasted.reason, wasted.time)
        self._wasted.clear()

    def _reply(self, reply: Replied) -> None:
        self._begin_step(reply.spent)
        if reply.broke_off and not reply.parts:
            outcome, reason = reply.broke_off
            fault = Fault.INTERRUPTED if outcome is Outcome.CANCELLED else Fault.FATAL
            self._fail(reply.spent, fault, reason, reply.time)
        else:
            returned = ModelReturned(self._call(reply.spent).seq, self._admit(reply), reply.stop)
            self._end(returned, reply.spent, reply.time)
            ids = [call.call.id for call in self.state.calls]
            self._labels = dict(zip(ids, reply.labels, strict=True))
        if reply.broke_off:
            for call in list(self.state.calls):
                self._write(unfinished(call, "The reply broke off"))
            self._end_run(reply.broke_off[0], self._secrets.clean(reply.broke_off[1]))

    def _admit(self, reply: Replied) -> tuple[Part, ...]:
        clean, number = self._secrets.clean, self.state.calls_made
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

    # Results

    def _open_calls(self) -> list[CallState]:
        return [call for call in self.state.calls if call.stage is not Stage.DONE]

    def _return(self, result: Returned) -> None:
        """A result that answers no open call is kept as a message from its tool."""
        fitting = [
            call
            for call in self._open_calls()
            if result.label == self._labels[call.call.id] or not result.label
        ]
        if not fitting:
            output, source = result.output, f"the tool {result.tool}" if result.tool else "a tool"
            return self._say(Said(output.text, output.attachments, source, result.time))
        named = (call for call in fitting if call.call.name == result.tool)
        self._give(next(named, fitting[0]), result.output, result.time)
        if not self.state.calls:
            self._close_step()

    def _give(self, call: CallState, output: ToolOutput, time: float | None = None) -> None:
        self._write(CallChecked(call.call.id))
        began = self._write(ToolStarted(call.call.id, call.call.name)).time
        self._advance(time)
        blobs: dict[Digest, bytes] = {}
        whole = self._secrets.clean(output.text)
        text = cap(whole, RESULT_CAP, self.state.seq + 1, recall=True)
        kept = None if text is whole else keep_whole(whole, blobs)
        media = keep_media(output.attachments, blobs, self._secrets)
        seconds = round(self._time - began, 3)
        self._write(
            ToolReturned(call.call.id, text, output.error, kept, media, seconds=seconds), blobs
        )

    def _close_step(self) -> None:
        for call in self._open_calls():
            self._give(call, _NO_RESULT)
        for steer in waiting_steers(self.state):
            self._write(steer)

    # Compactions

    def _condense(self, turn: Condensed) -> None:
        self._close_step()
        state, summary = self.state, self._secrets.clean(turn.summary)
        if not state.definition:
            return self._say(Said(summary, source="a summary", time=turn.time))
        self._write(CompactionRequested(Trigger.MANUAL, state.conversation.tokens))
        if turn.spent:
            called = self._call(turn.spent, "summary")
            returned = ModelReturned(called.seq, (Text(summary),), purpose="summary")
            self._end(returned, turn.spent, turn.time)
        self._advance(turn.time)
        ready = self._write(CompactionReady(self._cut(self._starts[turn.kept]), IMPORTED, summary))
        self._write(land(state, ready, self._time))

    def _cut(self, last: int) -> Cut:
        """Takes out the messages up to record `last`, and any results of theirs."""
        conversation = self.state.conversation
        messages, past = conversation.messages, conversation.past
        at = past.messages
        while at < len(messages) and (messages[at].seq <= last or type(messages[at]) is Results):
            at += 1
        seqs = [message.seq for message in messages[past.messages : at]] or [past.last]
        return Cut(conversation.generation, at, min(seqs), max(seqs))

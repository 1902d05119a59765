"""Writes a conversation from elsewhere as the records that a session would have made of it."""

from typing import assert_never

from wakeline.importers.attempts import AttemptWriter
from wakeline.importers.turns import (
    DiscardedReply,
    ForeignConversation,
    ModelCall,
    ReplyTurn,
    ResultTurn,
    SummaryTurn,
    Turn,
    UserTurn,
)
from wakeline_actors.core.builders import MAY_HAVE_RUN, capped_result, unfinished
from wakeline_actors.core.compaction.planner import land
from wakeline_actors.core.decide import waiting_steers
from wakeline_actors.core.messages import Results
from wakeline_actors.core.results import RESULT_CAP
from wakeline_actors.core.state import CallState, Stage
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.offline_writer import OfflineWriter
from wakeline_actors.tools.attachment import keep_media
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.records import (
    IMPORTED,
    CallChecked,
    CompactionReady,
    CompactionRequested,
    Cut,
    Digest,
    Fault,
    InputReceived,
    Lane,
    Outcome,
    Prompted,
    RetryRequested,
    RunEnded,
    RunStarted,
    ToolReturned,
    ToolStarted,
    Trigger,
)

_NO_RESULT = ToolOutput("No result of this call was recorded." + MAY_HAVE_RUN, error=True)


class Recorder:
    """Takes a history's turns in order, and makes runs and steps of them."""

    def __init__(
        self, writer: OfflineWriter, history: ForeignConversation, secrets: Secrets
    ) -> None:
        self.state = writer.state
        self._secrets = secrets
        self._writer = writer
        self._attempts = AttemptWriter(self._writer, history, secrets)
        self._labels: dict[int, str] = {}
        """The provider's id for each open call, by the call's own id."""
        self._starts: list[int] = []
        """The last seq before each turn."""
        self._discarded: list[DiscardedReply] = []
        """These are written after the open calls' results, as no attempt is made in mid-step."""

    def take(self, turn: Turn) -> None:
        self._starts.append(self.state.seq)
        match turn:
            case UserTurn():
                self._write_input(turn)
            case ReplyTurn():
                self._reply(turn)
            case ResultTurn():
                self._return(turn)
            case DiscardedReply():
                self._discarded.append(turn)
            case SummaryTurn():
                self._compact(turn)
            case _:
                assert_never(turn)
        if not self.state.calls:
            self._write_discarded()

    def finish(self) -> None:
        self._close_step()
        self._write_discarded()
        if self.state.run and self.state.run.answer:
            self._end_run(Outcome.COMPLETED)
        self._end_run(Outcome.CANCELLED, "the imported conversation ends here")

    def _end_run(self, outcome: Outcome, reason: str = "") -> None:
        if run := self.state.run:
            self._writer.write(
                RunEnded(
                    run=run.seq, outcome=outcome, reason=reason, reply=run.reply, tally=run.tally
                )
            )

    # Input

    def _write_input(self, said: UserTurn) -> None:
        """Write a user's turn. One that comes before the model has answered steers the run."""
        if self.state.run and self.state.run.answer:
            self._end_run(Outcome.COMPLETED)
        self._writer.advance(said.time)
        blobs: dict[Digest, bytes] = {}
        record = InputReceived(
            id=f"{IMPORTED}-{self.state.seq + 1}",
            text=self._secrets.clean(said.text),
            lane=Lane.NEXT_STEP if self.state.run else Lane.NEXT_TURN,
            source=self._secrets.clean(said.source),
            media=keep_media(said.attachments, blobs, self._secrets),
        )
        seq = self._writer.write(record, blobs).seq
        if self.state.run is None:
            self._writer.write(RunStarted(seq))
        elif not self.state.calls:
            self._close_step()

    # Attempts

    def _begin_step(self, spent: ModelCall) -> None:
        self._close_step()
        self._writer.advance(spent.began)
        if self.state.run is None:
            retry = self._writer.write(RetryRequested(f"{IMPORTED}-{self.state.seq + 1}"))
            self._writer.write(RunStarted(retry.seq))
        if not self.state.conversation.messages:  # some providers want the user to speak first
            self._writer.write(Prompted("The conversation begins."))

    def _write_discarded(self) -> None:
        for discarded in self._discarded:
            self._begin_step(discarded.spent)
            self._attempts.fail(
                discarded.spent, Fault.INTERRUPTED, discarded.reason, discarded.time
            )
        self._discarded.clear()

    def _reply(self, reply: ReplyTurn) -> None:
        self._begin_step(reply.spent)
        if reply.broke_off and not reply.parts:
            outcome, reason = reply.broke_off
            fault = Fault.INTERRUPTED if outcome is Outcome.CANCELLED else Fault.FATAL
            self._attempts.fail(reply.spent, fault, reason, reply.time)
        else:
            self._attempts.reply(reply)
            ids = [call.call.id for call in self.state.calls]
            self._labels = dict(zip(ids, reply.labels, strict=True))
        if reply.broke_off:
            for call in list(self.state.calls):
                self._writer.write(unfinished(call, "The reply broke off"))
            self._end_run(reply.broke_off[0], self._secrets.clean(reply.broke_off[1]))

    # Results

    def _open_calls(self) -> list[CallState]:
        return [call for call in self.state.calls if call.stage is not Stage.DONE]

    def _return(self, result: ResultTurn) -> None:
        """A result that answers no open call is kept as a message from its tool."""
        fitting = [
            call
            for call in self._open_calls()
            if result.label == self._labels[call.call.id] or not result.label
        ]
        if not fitting:
            output, source = result.output, f"the tool {result.tool}" if result.tool else "a tool"
            return self._write_input(
                UserTurn(
                    text=output.text,
                    attachments=output.attachments,
                    source=source,
                    time=result.time,
                )
            )
        named = (call for call in fitting if call.call.name == result.tool)
        self._give(next(named, fitting[0]), result.output, result.time)
        if not self.state.calls:
            self._close_step()

    def _give(self, call: CallState, output: ToolOutput, time: float | None = None) -> None:
        self._writer.write(CallChecked(call.call.id))
        began = self._writer.write(ToolStarted(call.call.id, call.call.name)).time
        self._writer.advance(time)
        blobs: dict[Digest, bytes] = {}
        result = ToolReturned(
            call=call.call.id,
            text=self._secrets.clean(output.text),
            error=output.error,
            media=keep_media(output.attachments, blobs, self._secrets),
            seconds=round(self._writer.time - began, 3),
        )
        self._writer.write(capped_result(self.state, result, RESULT_CAP, blobs, recall=True), blobs)

    def _close_step(self) -> None:
        for call in self._open_calls():
            self._give(call, _NO_RESULT)
        for steer in waiting_steers(self.state):
            self._writer.write(steer)

    # Compactions

    def _compact(self, turn: SummaryTurn) -> None:
        self._close_step()
        state, summary = self.state, self._secrets.clean(turn.summary)
        if not state.definition:
            return self._write_input(UserTurn(summary, source="a summary", time=turn.time))
        self._writer.write(CompactionRequested(Trigger.MANUAL, state.conversation.tokens))
        if turn.spent:
            self._attempts.summarize(turn.spent, summary, turn.time)
        self._writer.advance(turn.time)
        ready = self._writer.write(
            CompactionReady(self._cut(self._starts[turn.kept]), IMPORTED, summary)
        )
        self._writer.write(land(state, ready, self._writer.time))

    def _cut(self, last: int) -> Cut:
        """Takes out the messages up to record `last`, and any results of theirs."""
        conversation = self.state.conversation
        messages, past = conversation.messages, conversation.past
        at = past.messages
        while at < len(messages) and (messages[at].seq <= last or type(messages[at]) is Results):
            at += 1
        seqs = [message.seq for message in messages[past.messages : at]] or [past.last]
        return Cut(generation=conversation.generation, messages=at, first=min(seqs), last=max(seqs))

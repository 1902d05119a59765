"""Compares what today's agent would write with what was recorded, one record at a time."""

from collections.abc import Collection, Mapping

import attrs
import msgspec

from wakeline.debugging.dry_run_session import DryRunSession
from wakeline.debugging.request_diffs import BodyChange, changes_by_name, outline
from wakeline.debugging.requests import Fidelity
from wakeline_actors.core.builders import unfinished
from wakeline_actors.core.limits import limit_reached
from wakeline_actors.core.state import CallState, Run, Stage
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.session.blueprint import read_preamble
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import (
    CallChecked,
    Decision,
    DecisionRequested,
    Digest,
    InputReceived,
    InputRefused,
    ModelCalled,
    ModelReturned,
    Need,
    Outcome,
    Prompted,
    Record,
    RunEnded,
    ToolReturned,
)

IGNORABLE = ("prompt", "tools", "input", "checks", "results", "limits", "output")


@attrs.frozen
class Divergence:
    """The first place where today's agent does not do what was recorded."""

    session: str
    seq: int
    step: int
    """Counts the session's replies from 1. A request belongs to the step that it begins."""
    kind: str
    """One of `IGNORABLE`."""
    changes: tuple[BodyChange, ...]
    """From what was recorded to what happens today."""

    @property
    def place(self) -> str:
        where = f"step {self.step}, record {self.seq}"
        return f"session {self.session!r} diverges at {where} (- recorded, + today)"

    def __str__(self) -> str:
        return "\n\n".join([self.place, *map(str, self.changes)])


class RecordComparer:
    """Compares each record of one session with what today's agent would write in its place.

    It must be given the records in order, while the session's state is as it was just before each.
    """

    def __init__(
        self, today: DryRunSession, real: Collection[str], ignore: Collection[str]
    ) -> None:
        self.steps = 0
        self.ran: list[str] = []
        """The tool of each call that was run again."""
        self._real = real
        self._ignore = ignore
        self._today = today
        self._state = today.state
        self._defined_run = 0
        self._is_foreign = False
        self._recorded: tuple[object, Preamble] = None, Preamble()

    def count(self, record: Record) -> bool:
        """Count the record if it is a step's reply, and return whether it is."""
        is_step = isinstance(record, ModelReturned) and record.purpose == "reply"
        self.steps += is_step
        return is_step

    async def compare(self, record: Record) -> Divergence | None:
        run = self._state.run
        match record:
            case InputReceived() if self._today.blueprint.hooks:
                return await self._input(record)
            case ModelCalled(purpose="reply") if run:
                self._is_foreign = record.encoder == Fidelity.IMPORTED
                return await self._request(record, run) or self._limits(record, run, stops=False)
            case CallChecked() | DecisionRequested() | ToolReturned() if run and run.step:
                return await self._call(record, run.step.find(record.call))
            case RunEnded(outcome=Outcome.LIMIT) if run and not self._state.allowance:
                return self._limits(record, run, stops=True)
            case RunEnded(outcome=Outcome.COMPLETED) | Prompted(rejects_output=True) if run:
                return self._answer(record, run)
        return None

    def _differs(
        self, record: Record, kind: str, was: dict[str, str], now: dict[str, str], ahead: int = 0
    ) -> Divergence | None:
        changes = () if kind in self._ignore else tuple(changes_by_name(was, now))
        step = self.steps + ahead
        return (
            Divergence(
                session=self._today.id, seq=record.seq, step=step, kind=kind, changes=changes
            )
            if changes
            else None
        )

    async def _input(self, said: InputReceived) -> Divergence | None:
        today = await self._today.admit(said)
        text = f"refused: {today.reason}" if isinstance(today, InputRefused) else today.text
        return self._differs(said, "input", {"message": said.text}, {"message": text}, ahead=1)

    async def _request(self, called: ModelCalled, run: Run) -> Divergence | None:
        definition = self._state.definition
        if definition is None or run.seq == self._defined_run:
            return None
        if self._recorded[0] != definition.blobs:
            self._recorded = definition.blobs, await read_preamble(self._today.log.blob, definition)
        self._defined_run, was = run.seq, self._recorded[1]
        try:
            now = await self._today.define(was)
        except Exception as error:
            cause = self._today.secrets.clean(f"{type(error).__name__}: {error}")
            raise InvalidInput(f"the agent's prompt and tools cannot be made: {cause}") from error
        if now == was:
            return None
        return self._differs(called, "prompt", _slots(was), _slots(now), 1) or self._differs(
            called, "tools", _tools(was), _tools(now), 1
        )

    def _limits(self, record: Record, run: Run, *, stops: bool) -> Divergence | None:
        state, limits = self._state, self._today.blueprint.limits
        if state.definition is None or limits == state.definition.limits or self._is_foreign:
            return None
        today = attrs.evolve(
            state, definition=msgspec.structs.replace(state.definition, limits=limits)
        )
        was, now = limit_reached(state, run), limit_reached(today, run)
        if run.answer or bool(was) != stops or bool(now) == stops:
            return None
        said = [{"the run": f"stops: {why}" if why else "goes on"} for why in (was, now)]
        return self._differs(record, "limits", said[0], said[1], ahead=1)

    def _answer(self, record: Record, run: Run) -> Divergence | None:
        output, now = self._today.blueprint.output, "is accepted"
        try:
            if output and run.answer:
                output.parse(run.answer.text)
        except Exception as error:
            now = f"is rejected: {error}"
        was = "is rejected" if isinstance(record, Prompted) else "is accepted"
        if now.startswith(was):
            return None
        return self._differs(record, "output", {"the answer": was}, {"the answer": now})

    async def _call(self, record: Record, call: CallState) -> Divergence | None:
        today, name = self._today, call.call.name
        if self._was_cut_short(record, call):
            return None
        if call.stage is Stage.NEW:
            kind, part, now = "checks", f"call of {name}", await today.check(call)
        elif call.stage is Stage.STARTED and name in self._real and not call.child:
            self.ran.append(name)
            kind, part, now = "results", f"result of {name}", await today.run_for_real(call)
        elif isinstance(record, ToolReturned) and _is_hooked(call):
            kind, part, now = "results", f"result of {name}", await today.pass_on(call, record)
        else:
            return None
        if _describe_call(record, {}) == _describe_call(now, {}):
            return None
        blobs = {digest: await today.log.blob(digest) for digest in _wholes(record)}
        was, text = _describe_call(record, blobs), _describe_call(now, today.log.blobs)
        if was == text:  # only the cap differs
            was, text = _describe_call(record, {}), _describe_call(now, {})
        return self._differs(record, kind, {part: was}, {part: text})

    def _was_cut_short(self, record: Record, call: CallState) -> bool:
        """Whether a cancel, a crash or a fork ended the call, and not the agent's code."""
        state = self._state
        if isinstance(record, DecisionRequested):
            return record.need is Need.VERDICT or record.via is not None
        return isinstance(record, ToolReturned) and bool(
            (state.run and state.run.seq < state.forked_at)
            or (state.run and state.run.opener in state.cancels)
            or (record.error and record.text.endswith(unfinished(call, "").text))
        )


def _is_hooked(call: CallState) -> bool:
    given = call.decided and call.decided.decision in (Decision.ANSWERED, Decision.APPLIED)
    return call.stage is Stage.STARTED or bool(given)


def _slots(preamble: Preamble) -> dict[str, str]:
    return {f"prompt {slot.name}": slot.text for slot in preamble.slots}


def _tools(preamble: Preamble) -> dict[str, str]:
    return {
        f"tool {tool.name}": outline({"description": tool.description, "schema": tool.schema})
        for tool in preamble.tools
    }


def _wholes(record: Record) -> Collection[Digest]:
    return [record.whole] if isinstance(record, ToolReturned) and record.whole else []


def _describe_call(record: Record, blobs: Mapping[Digest, bytes]) -> str:
    """Describe a call's record, without its times. `blobs` may hold a result's whole text."""
    match record:
        case CallChecked(arguments=arguments):
            return "may run" if arguments is None else f"may run\n{outline(arguments, 'arguments')}"
        case DecisionRequested(need=Need.APPROVAL):
            return f"needs approval\n{outline(record.arguments, 'arguments')}"
        case DecisionRequested():
            return f"waits for an answer\n{outline(record.payload, 'payload')}"
    assert isinstance(record, ToolReturned)
    whole = record.whole and blobs.get(record.whole)
    lines = ["[error]"] if record.error else []
    lines.append(whole.decode() if whole else record.text)
    if record.whole and not whole:
        lines.append(f"[all of it has the hash {record.whole}]")
    return "\n".join(lines + [f"[{item.media_type} {item.blob}]" for item in record.media])

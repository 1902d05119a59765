"""Builds the records that more than one writer needs: the actor, a fork, an import."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from wakeline_actors.core.results import cap, keep_whole
from wakeline_actors.core.state import CallState, SessionState, Stage
from wakeline_journal.records import (
    Digest,
    Fault,
    Json,
    ModelCalled,
    ModelFailed,
    Need,
    Opaque,
    Outcome,
    Part,
    Prompted,
    Record,
    RunEnded,
    Stop,
    Text,
    ToolCall,
    ToolReturned,
)

GO_ON = Prompted("Go on from where you stopped.")
MAY_HAVE_RUN = " Its outcome is unknown: it may have taken effect. Check before you repeat it."


def interrupted(called: ModelCalled) -> ModelFailed:
    cause = "a cancel, a shutdown or a crash cut it off"
    return ModelFailed(called.seq, Fault.INTERRUPTED, cause, purpose=called.purpose)


def unfinished(call: CallState, cause: str) -> ToolReturned:
    """The result of a call that will get no other. It says whether the tool may have run."""
    waits_for = call.request.need if call.request and call.stage is Stage.WAITING else None
    if waits_for is Need.ANSWER:
        text = f"{cause} before this call was answered."
    elif call.stage is Stage.STARTED or waits_for is Need.VERDICT:
        text = f"{cause} after this call had started." + ("" if call.readonly else MAY_HAVE_RUN)
    else:
        text = f"{cause} before this call started. It was not run."
    return ToolReturned(call.call.id, text, error=True)


def capped_result(
    state: SessionState,
    result: ToolReturned,
    limit: int,
    blobs: dict[Digest, bytes],
    *,
    recall: bool,
) -> ToolReturned:
    """The next record, with its text cut to `limit`. The whole text then goes into `blobs`."""
    text = cap(result.text, limit, state.seq + 1, recall=recall)
    if text is result.text:
        return result
    return replace(result, text=text, whole=keep_whole(result.text, blobs))


def numbered_parts(
    state: SessionState, parts: Iterable[Part], mask: Callable[[Json], Json]
) -> tuple[Part, ...]:
    """A reply's parts as they are journalled: masked, and with the session's next call numbers."""
    number, admitted = state.calls_made, list[Part]()
    for part in parts:
        match part:
            case Text():
                admitted.append(Text(mask(part.text)))
            case Opaque():
                admitted.append(Opaque(mask(part.block)))
            case ToolCall():
                number += 1
                admitted.append(
                    ToolCall(
                        mask(part.name), mask(part.arguments), id=number, opaque=mask(part.opaque)
                    )
                )
    return tuple(admitted)


def ending_of_fork(state: SessionState, why: str) -> Iterator[Record]:
    """What leaves a fork with nothing to run. `why` is the result of each call that is open."""
    for call in [call for call in state.calls if call.stage is not Stage.DONE]:
        yield ToolReturned(call.call.id, why, error=True)
    if run := state.run:
        is_typed = state.definition and state.definition.output  # its answer is yet to be checked
        is_answered = run.answer and run.stop is Stop.END and not is_typed
        outcome = Outcome.COMPLETED if is_answered else Outcome.CANCELLED
        yield RunEnded(run=run.seq, outcome=outcome, reason="it was forked here", reply=run.reply)

"""Puts records into words, for `show` and for a run's activity alike."""

import datetime
from typing import NamedTuple, assert_never, cast

import attrs
import msgspec

from wakeline import records as kinds
from wakeline.cli import terminal
from wakeline_journal.records import (
    Definition,
    Lane,
    Media,
    Need,
    Outcome,
    Record,
    Stop,
    Tally,
    Text,
    ToolCall,
)
from wakeline_journal.session_info import SessionInfo, Status

_LABEL_WIDTH = 9
_INDENT = " " * (6 + 2 + _LABEL_WIDTH)
_BRIEF_LINES = 8
_BRIEF_CHARS = 800
_OUTCOME_STYLES = {Outcome.COMPLETED: "green", Outcome.CANCELLED: "yellow"}


class Line(NamedTuple):
    """One labelled entry of a transcript."""

    label: str
    text: str
    style: str = "dim"
    bulky: bool = False
    """Whether the start of the text is enough, unless all is asked for."""


@attrs.define
class RecordFormatter:
    """Turns one session's records into transcript lines. It must be given them in order."""

    _tools: dict[int, str] = attrs.field(factory=dict)
    """The tool's name for each open call, by the call's id."""

    def lines(self, record: Record) -> list[Line]:
        match record:
            case kinds.ModelReturned(purpose="reply"):
                return self._reply(record)
            case kinds.ToolStarted():
                self._tools[record.call] = record.tool
                return [Line("started", record.tool)]
            case kinds.ToolReturned():
                return [self._result(record)]
        line = _describe(cast(kinds.AnyRecord, record))
        return [line] if line else []

    def _reply(self, reply: kinds.ModelReturned) -> list[Line]:
        text = "".join([part.text for part in reply.parts if type(part) is Text]).strip()
        calls = [part for part in reply.parts if type(part) is ToolCall]
        self._tools = {call.id: call.name for call in calls}
        lines = [Line("reply", text, "bold magenta")] if text or not calls else []
        lines += [
            Line("call", f"{call.name} {call.arguments}", "cyan", bulky=True) for call in calls
        ]
        if reply.stop is not Stop.END:
            lines.append(Line("stop", reply.stop, "yellow"))
        return lines

    def _result(self, result: kinds.ToolReturned) -> Line:
        tool = self._tools.pop(result.call, f"call {result.call}")
        text = f"{tool}: {result.text.rstrip()}{_attached(result.media)}"
        return (
            Line("error", text, "red", bulky=True)
            if result.error
            else Line("result", text, bulky=True)
        )


def print_lines(place: int | str, lines: list[Line], *, full: bool = False) -> None:
    """Text is indented on every line, so that none of it can pass for another record."""
    for label, text, style, bulky in lines:
        shown = (text if full or not bulky else _brief(text)).replace("\n", "\n" + _INDENT)
        terminal.out((f"{place:>6}  ", "dim"), (f"{label:<{_LABEL_WIDTH}}", style), shown)
        place = ""


def display_status(info: SessionInfo) -> str:
    """The status to print. A running session that no process owns is called `unfinished`."""
    return "unfinished" if info.status is Status.RUNNING and not info.owned else info.status.value


def local_time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


def spent(tally: Tally) -> str:
    facts = [terminal.count(tally.attempts, "model call")]
    if usage := tally.usage:
        least = "at least " if tally.uncounted else ""
        facts.append(f"{least}{usage.input:,} tokens in and {usage.output:,} out")
    least = "at least " if tally.priced < tally.attempts else ""
    facts += [f"{least}{cost.amount:.4f} {cost.currency}" for cost in tally.costs]
    return ", ".join(facts)


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _describe(record: kinds.AnyRecord) -> Line | None:
    """It has a case for every kind, so a new kind fails the type check until it has one."""
    match record:
        case kinds.InputReceived(source=source, lane=lane):
            text = record.text.rstrip() + _attached(record.media)
            if source != "user":
                return Line("input", f"from {source}: {text}", "blue")
            return Line("steer" if lane is Lane.NEXT_STEP else "user", text, "bold blue")
        case kinds.InputRefused():
            return Line("refused", f"message {record.id}: {record.reason}", "red")
        case kinds.InputHeld():
            return Line("held", f"message {record.id}: {record.reason}", "red")
        case kinds.RetryRequested():
            return Line("retry", "going on, with no new input", "blue")
        case kinds.CancelRequested():
            return Line("cancel", "requested", "yellow")
        case kinds.Prompted():
            return Line("runtime", record.text, "yellow")
        case kinds.Note():
            return Line("note", f"{record.by}: {as_json(record.data)}", bulky=True)
        case kinds.CallChecked(arguments=dict(arguments)):
            return Line(
                "hook", f"changed the arguments to {as_json(arguments)}", "cyan", bulky=True
            )
        case kinds.DecisionRequested(need=need):
            asked = record.payload if need is Need.ANSWER else record.arguments
            return Line("asks", f"{need} {record.seq}: {record.tool} {as_json(asked)}", "yellow")
        case kinds.ChildStarted():
            return Line("child", f"{record.agent} works in session {record.session}", "cyan")
        case kinds.Decided():
            by = f" by {record.by}" if record.by else ""
            said = f": {record.text}" if record.text else ""
            return Line("decided", f"{record.request} {record.decision}{by}{said}", "yellow")
        case kinds.SessionOpened():
            context = f", context {as_json(record.context)}" if record.context else ""
            return Line("opened", f"{local_time(record.time)}, agent {record.agent}{context}")
        case kinds.AgentDefined():
            return Line("agent", _definition(record.definition), bulky=True)
        case kinds.ModelFailed():
            return Line("attempt", f"failed ({record.fault}): {record.message}", "red")
        case kinds.ModelSwitched():
            return Line("switch", f"to {record.model}: {record.reason}", "yellow")
        case kinds.ReasoningDropped():
            return Line("runtime", f"dropped earlier reasoning: {record.reason}", "yellow")
        case kinds.MediaDropped():
            return Line("runtime", f"left out attachments: {record.reason}", "yellow")
        case kinds.BreakerChanged(breaker=breaker) if breaker.until is not None:
            return Line("breaker", f"{record.actor} is open: {breaker.cause}", "red")
        case kinds.RunEnded(outcome=outcome):
            reason = f": {record.reason}" if record.reason else ""
            text = f"{outcome}{reason} ({spent(record.tally)})"
            return Line("ended", text, _OUTCOME_STYLES.get(outcome, "red"))
        case kinds.Summarized() | kinds.Dropped():
            left = f"records {record.cut.first} to {record.cut.last} left the context"
            sizes = f"{record.before:,} to {record.after:,} tokens"
            summary = f"\n{record.summary}" if isinstance(record, kinds.Summarized) else ""
            text = f"{left} ({record.trigger}; {sizes}; {record.kind} by {record.author}){summary}"
            return Line("compact", text, "green", bulky=True)
        case kinds.Hidden():
            return Line("hidden", f"record {record.item} has left the context", "yellow")
        case kinds.Forked():
            return Line("forked", f"the records above are from session {record.parent}", "yellow")
        case kinds.SummaryRejected():
            return Line("compact", f"the summary was rejected: {record.reason}", "yellow")
        case kinds.CompactionDeclined():
            return Line("compact", f"declined: {record.detail or record.reason}")
        case (
            kinds.CallChecked()
            | kinds.BreakerChanged()
            | kinds.RunStarted()
            | kinds.Steered()
            | kinds.RunWaiting()
            | kinds.ModelCalled()
            | kinds.ModelReturned()
            | kinds.ToolStarted()
            | kinds.ToolReturned()
            | kinds.Rent()
            | kinds.Shape()
            | kinds.ChildEnded()
            | kinds.CompactionRequested()
            | kinds.CompactionReady()
        ):
            return None  # `RecordFormatter` prints these, or the records around them say it
    assert_never(record)


def _definition(definition: Definition) -> str:
    models = ", then ".join(target.label for target in definition.targets)
    names = [surface.name for surface in definition.surfaces]
    tools = [name.removeprefix("tool:") for name in names if name.startswith("tool:")]
    return f"{models}; tools: {', '.join(tools) or 'none'}"


def _attached(media: tuple[Media, ...]) -> str:
    return "".join([f"\n[{item.name or item.media_type}, {item.size:,} bytes]" for item in media])


def _brief(text: str) -> str:
    head = "\n".join(text[:_BRIEF_CHARS].split("\n")[:_BRIEF_LINES])
    left = len(text) - len(head)
    return f"{head}\n[{terminal.count(left, 'more character')}]" if left else text

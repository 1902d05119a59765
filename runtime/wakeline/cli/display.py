"""Shows a run as it happens: what the model says on stdout, and all else on stderr."""

import sys

import attrs

from wakeline import records as kinds
from wakeline.cli import terminal
from wakeline.cli.transcript import RecordFormatter
from wakeline_actors.live.events import DraftVoided, Event, Progress, TextDelta
from wakeline_journal.records import Record

VOID = "[the text above was cut off, and is no part of the answer]"
# A reply has streamed already. The command that waits on the run reports the others.
_NOT_ACTIVITY = {"reply", "opened", "agent", "started", "asks", "ended"}


@attrs.define
class Display:
    """Prints a run's events as they come: replies on stdout, and other activity on stderr."""

    text: bool = True
    """Whether replies stream to stdout."""
    activity: bool = True
    own_message: str | None = None
    """The delivery id of what the user has just typed, which needs no echo."""
    running: dict[int, str] = attrs.field(factory=dict)
    """The tools that have started and not returned."""
    _formatter: RecordFormatter = attrs.field(factory=RecordFormatter)
    _draft: list[str] = attrs.field(factory=list)
    _last_reply: str = ""

    def show(self, event: Event) -> None:
        match event:
            case TextDelta() if self.text:
                self._draft.append(event.text)
                terminal.out(event.text, end="")
            case DraftVoided():
                self.void_draft()
            case Progress() if event.text.strip():
                self._note("", event.text, "dim")
            case Record():
                self._show_record(event)

    def show_answer(self, text: str) -> None:
        """Print an answer that did not stream, such as one that an earlier process received."""
        if not text or text == self._last_reply:
            return
        ending = "" if text.endswith("\n") else "\n"
        if self.text or sys.stdout.isatty():
            terminal.out(text, end=ending)
        else:
            terminal.out_bytes((text + ending).encode())

    def void_draft(self) -> None:
        if self._end_draft():
            terminal.out((VOID, "yellow"))

    def _end_draft(self) -> str:
        draft, self._draft = "".join(self._draft), []
        if draft and not draft.endswith("\n"):
            terminal.out()
        return draft

    def _show_record(self, record: Record) -> None:
        match record:
            case kinds.ModelReturned(purpose="reply"):
                self._last_reply = self._end_draft()
            case kinds.ToolStarted():
                self.running[record.call] = record.tool
            case kinds.ToolReturned() | kinds.DecisionRequested():
                self.running.pop(record.call, None)
            case kinds.InputReceived(id=self.own_message):
                return
        for label, text, style, _ in self._formatter.lines(record):
            if label not in _NOT_ACTIVITY:
                self._note(label, text, style)

    def _note(self, label: str, text: str, style: str) -> None:
        if not self.activity:
            return
        if self._draft and sys.stdout.isatty():
            terminal.err()
        room = max(terminal.width() - 11, 20) if sys.stderr.isatty() else 300
        terminal.err((f"  {label:<8}", style), (terminal.one_line(text, room), "dim"))

"""What the demo's scenarios share: a scratch folder, a journal, and ways to print progress."""

import textwrap
from pathlib import Path

import attrs

from wakeline.agent_files.schema import ModelTable
from wakeline.cli import terminal
from wakeline.cli.transcript import RecordFormatter, print_lines
from wakeline_journal.errors import WakelineError
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import pages
from wakeline_journal.records import Json

_WIDTH = 88


class DemoFailed(WakelineError):
    """Raised when a scenario cannot run, or measures something other than what it claims."""


@attrs.define
class DemoContext:
    """The folder, journal, model and output that all of the demo's scenarios use."""

    folder: Path
    journal: str
    session: str
    model: ModelTable
    """Without a spec, the model is scripted."""
    silent: bool = False
    evidence: dict[str, Json] = attrs.field(factory=dict)
    """What the scenarios have measured."""
    _formatter: RecordFormatter = attrs.field(factory=RecordFormatter)
    _printed_seq: int = 0

    def announce(self, title: str) -> None:
        self._print("\n", (title, "bold"))

    def say(self, text: str) -> None:
        self._print(
            "\n", textwrap.fill(text, min(_WIDTH, terminal.width()), break_on_hyphens=False)
        )

    def show_command(self, command: str, *output: str) -> None:
        """Print a command and its output as a shell would show them."""
        self._print("\n", (f"$ {command}", "bold"), *[f"\n{line}" for line in output], "\n")

    def prove(self, name: str, found: Json, expected: Json, claim: str) -> None:
        self.evidence[name] = found
        if found != expected:
            raise DemoFailed(f"the demo cannot show that {claim}: {name} is {found!r}")
        self._print(("    ok  ", "green"), claim)

    async def print_new_records(self, journal: Journal) -> None:
        """Print the session's records that have not been printed yet."""
        self._print()
        async for page in pages(journal, self.session, self._printed_seq):
            for record, _, _ in page:
                lines, self._printed_seq = self._formatter.lines(record), record.seq
                if not self.silent:
                    print_lines(record.seq, [line for line in lines if line.label != "opened"])

    def _print(self, *spans: terminal.Span) -> None:
        if not self.silent:
            terminal.out(*spans)

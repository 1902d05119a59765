"""Says how a run stands when a command leaves it, and how to go on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, assert_never

import attrs

from wakeline.api.result import Pending, Result
from wakeline.cli import terminal
from wakeline.cli.exits import Exit
from wakeline.cli.prompts import present
from wakeline.cli.shell_commands import Flag, SessionCommands, quote
from wakeline.cli.transcript import spent
from wakeline_journal.records import Json, Need, Outcome

EXITS = {
    Outcome.COMPLETED: Exit.OK,
    Outcome.WAITING: Exit.WAITING,
    Outcome.FAILED: Exit.FAILED,
    Outcome.LIMIT: Exit.LIMIT,
    Outcome.CANCELLED: Exit.CANCELLED,
}


@attrs.frozen
class StatusReporter:
    """Reports how a run ended, with the commands that decide on it or continue it."""

    commands: SessionCommands
    flags: Sequence[Flag]
    """The flags that choose the agent."""
    folder: Path | None
    """The folder to change to first, if the flags alone do not give the same agent."""

    def resume(self, outcome: Outcome | None = None) -> str:
        retry: list[Flag] = [("--retry", None)] if outcome is Outcome.CANCELLED else []
        return self._placed(self.commands.line("resume", flags=[*self.flags, *retry]))

    def chat(self) -> str:
        return self._placed(self.commands.with_flags("chat", self.flags))

    def _placed(self, command: str) -> str:
        return f"cd {quote(str(self.folder))} && {command}" if self.folder else command

    def explain(self, result: Result[Any]) -> None:
        """Print why a run did not complete, and how to continue it."""
        for item in result.pending:
            offer_decision(self.commands, item)
        if result.outcome is not Outcome.WAITING:
            terminal.err((stopped(result), "bold red"))
        offer(f"{'Then' if result.pending else 'To'} go on:", self.resume(result.outcome))

    def as_json(self, result: Result[Any]) -> dict[str, Json]:
        return {
            "session": result.session,
            "outcome": result.outcome,
            "text": result.text,
            "reason": result.reason,
            "pending": [
                {**attrs.asdict(item), "commands": decision_commands(self.commands, item)}
                for item in result.pending
            ],
            "usage": result.usage,
            "cost": result.cost,
            "currency": result.currency,
            "partial": result.partial,
            "resume": None if result.outcome is Outcome.COMPLETED else self.resume(result.outcome),
        }


def print_spending(result: Result[Any]) -> None:
    terminal.err((f"session {terminal.name(result.session)}: {spent(result.tally)}", "dim"))


def stopped(result: Result[Any]) -> str:
    if result.outcome is Outcome.CANCELLED:
        return "The run was cancelled."
    return f"The run {'stopped' if result.outcome is Outcome.LIMIT else 'failed'}: {result.reason}"


def offer(heading: str, *commands: str) -> None:
    terminal.err(heading)
    for command in commands:
        terminal.err("  ", (command, "bold"))


def offer_decision(commands: SessionCommands, item: Pending) -> None:
    present(item)
    offer("To decide:", *decision_commands(commands, item))


def decision_commands(commands: SessionCommands, item: Pending) -> list[str]:
    match item.kind:
        case Need.APPROVAL:
            return [commands.line(verb, item.id) for verb in ("approve", "deny")]
        case Need.VERDICT:
            verdicts = "applied", "not_applied", "unknown"
            return [commands.line("resolve", item.id, verdict) for verdict in verdicts]
        case Need.ANSWER:
            return [commands.line("answer", item.id, "YOUR ANSWER")]
    assert_never(item.kind)

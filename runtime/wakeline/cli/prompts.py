"""Asks the person at the terminal for approvals, verdicts and answers."""

import contextlib
import getpass
import json
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Any, assert_never

import attrs
import trio

from wakeline.api.decisions import NotPending
from wakeline.api.result import Pending
from wakeline.api.session import Session
from wakeline.cli import terminal
from wakeline_journal.errors import DeliveryConflict
from wakeline_journal.records import Json, Need
from wakeline_journal.scopes import open_service_nursery

_POLL_SECONDS = 0.2
_HEADINGS = {
    Need.APPROVAL: "{tool} needs approval",
    Need.VERDICT: "{tool} was interrupted after it started, and may have taken effect",
    Need.ANSWER: "{tool} waits for an answer",
}


class Postponed(Exception):
    """Raised when the person leaves a pending item undecided for now."""


@attrs.define
class DecisionPrompter:
    """Decides on a session's pending items, as far as the flags and the terminal allow."""

    session: Session[Any]
    approve_all: bool
    _always: set[str] = attrs.field(factory=set)

    async def settle(self, pending: tuple[Pending, ...]) -> bool:
        """Get at least one of the items decided. Returns False if that has to wait until later."""
        cleared = [item for item in pending if self._is_cleared(item)]
        try:
            for item in cleared:
                await self.session.approve(item.id, by=f"{os_user()} (in advance)")
            if not cleared:
                await self._ask_while_pending(pending[0])
        except (NotPending, DeliveryConflict):
            terminal.err(("It was settled elsewhere first.", "yellow"))
        except Postponed:
            return False
        return True

    def _is_cleared(self, item: Pending) -> bool:
        return item.kind is Need.APPROVAL and (self.approve_all or item.tool in self._always)

    async def _ask_while_pending(self, item: Pending) -> None:
        if not is_interactive():
            raise Postponed
        present(item)
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._raise_once_settled, item)
            decide = await self._ask(item)
        await decide()

    async def _raise_once_settled(self, item: Pending) -> None:
        while item in await self.session.pending():  # noqa: ASYNC110 (expiry is no event)
            await trio.sleep(_POLL_SECONDS)
        raise NotPending(item.id)

    async def _ask(self, item: Pending) -> Callable[[], Awaitable[None]]:
        match item.kind:
            case Need.APPROVAL:
                return await self._ask_approval(item)
            case Need.VERDICT:
                return await self._ask_verdict(item)
            case Need.ANSWER:
                while not (answer := await _read_line("Your answer (Ctrl-D for later): ")):
                    pass
                return lambda: self.session.answer(item.id, answer, by=os_user())
        assert_never(item.kind)

    async def _ask_approval(self, item: Pending) -> Callable[[], Awaitable[None]]:
        question = "Run it? [y]es, [n]o, [a]lways for this tool, [l]ater: "
        choice = await _choose(question, "yes", "no", "always")
        if choice == "no":
            reason = await _read_line("Tell the model why (optional): ")
            return lambda: self.session.deny(item.id, reason, by=os_user())
        if choice == "always":
            self._always.add(item.tool)
        return lambda: self.session.approve(item.id, by=os_user())

    async def _ask_verdict(self, item: Pending) -> Callable[[], Awaitable[None]]:
        question = "Was it [a]pplied, [n]ot applied (run it now), [u]nknown, or [l]ater: "
        verdict = await _choose(question, "applied", "not_applied", "unknown")
        result = await _read_line("Its result, if you know it: ") if verdict == "applied" else ""
        return lambda: self.session.resolve(item.id, verdict, result or None, by=os_user())


def present(item: Pending) -> None:
    """Print a pending item in full, with nothing cut and no invisible characters."""
    whose = f", for subagent {terminal.name(item.child)}" if item.child else ""
    heading = _HEADINGS[item.kind].format(tool=terminal.name(item.tool))
    terminal.err("\n", (heading, "bold yellow"), (f" (id {item.id}{whose})", "dim"))
    for name, value in item.arguments.items():
        _present_value(name, value)
    if item.payload is not None:
        _present_value("It asks", item.payload)


def _present_value(name: str, value: Json) -> None:
    label = (f"  {terminal.name(name)}:", "cyan")
    if not _reads_better_bare(value):
        encoded = json.dumps(value, ensure_ascii=False)
        return terminal.err(label, " ", encoded if encoded.isprintable() else json.dumps(value))
    terminal.err(label)
    for line in value.split("\n"):
        terminal.err(("  | ", "dim"), line)


def _reads_better_bare(value: Json) -> bool:
    """Whether to print a value raw.

    That suits code, whose quotes and line breaks JSON would escape.
    """
    if not isinstance(value, str) or not value.replace("\n", "").replace("\t", "").isprintable():
        return False
    return any(char in value for char in '\n"\\')


def is_interactive() -> bool:
    return os.name == "posix" and os.isatty(0) and sys.stderr.isatty()


def os_user() -> str:
    with contextlib.suppress(KeyError, OSError):  # a container's uid may have no name
        return getpass.getuser()
    return "unknown"


async def _choose(question: str, *choices: str) -> str:
    while True:
        typed = (await _read_line(question)).lower().replace(" ", "_")
        for choice in (*choices, "later") if typed else ():
            if choice.startswith(typed):
                if choice == "later":
                    raise Postponed
                return choice


async def _read_line(question: str) -> str:
    import termios

    termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the question is no answer to it
    terminal.err((question, "bold"), end="")
    line = b""
    try:
        await trio.lowlevel.wait_readable(0)
        line = os.read(0, 65536)  # a terminal gives one line at a time
    finally:
        if not line.endswith(b"\n"):
            terminal.err()
    if not line:
        raise Postponed
    return line.decode(errors="replace").strip()

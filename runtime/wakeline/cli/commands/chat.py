"""`chat`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import attrs
from cyclopts import Parameter

from wakeline.api.result import MessageRefused, Result
from wakeline.cli import arguments, run_status, terminal
from wakeline.cli.agent_flags import AgentFlags
from wakeline.cli.display import Display
from wakeline.cli.exits import Exit
from wakeline.cli.keyboard import Keyboard, open_keyboard
from wakeline.cli.open_session import OpenSession, open_session
from wakeline.cli.options import JournalFlag
from wakeline.cli.signals import SignalHandler, open_signals
from wakeline_actors.tools.attachment import Attachment
from wakeline_journal.errors import InvalidInput, MessageHeld, QueueFull, UnknownSession
from wakeline_journal.records import InputReceived, Outcome
from wakeline_journal.session_info import Status

_DEFAULTS = AgentFlags()
_HISTORY_RECORDS = 2000
_HELP = """\
/attach FILE  Send an image or a PDF with the next message
/resume       Go on after a failure, a limit or a cancel, or decide what was left for later
/cancel       Cancel the run that waits
/exit         Leave, as Ctrl-D does
Ctrl-C cancels a run. A line that ends in \\ goes on in the next."""


async def chat(
    *,
    session: Annotated[str | None, Parameter(alias="-s", metavar="ID")] = None,
    context: Annotated[str | None, Parameter(metavar="JSON")] = None,
    flags: AgentFlags = _DEFAULTS,
    journal: JournalFlag = None,
) -> Exit:
    """Talk with an agent. Each message is a run of one session.

    Args:
        session: Begin or continue the session with this id. Else a new one begins.
        context: A JSON object to label a new session with, for tools and for `ls --where`.
    """
    opening = open_session(session, flags, journal, Display(), arguments.context(context))
    code = None
    async with open_signals() as signals:
        with signals.stoppable():
            async with opening as opened:
                with open_keyboard(await _history(opened)) as keyboard, signals.stoppable():
                    code = await _Chat(opened, signals, keyboard).hold()
                await _print_resume_hint(opened)
    return (signals.exit or Exit.INTERRUPTED) if code is None else code


@attrs.define
class _Chat:
    """The loop of `wakeline chat`, which reads lines and runs each as a message or a command."""

    _opened: OpenSession
    _signals: SignalHandler
    _keyboard: Keyboard
    _attachments: list[Attachment] = attrs.field(factory=list)
    _code: Exit = Exit.OK

    async def hold(self) -> Exit:
        """Chat until the input ends.

        A script that pipes its messages in gets the exit code of the last run.
        """
        opened = self._opened
        [agent] = opened.runtime.agents.values()
        about = f"{agent.name} on {agent.model.target.label}, session {opened.session.id}"
        terminal.err((f"{terminal.name(about)}. /help lists the commands.", "dim"))
        if opened.info and opened.info.status in (Status.RUNNING, Status.WAITING):
            await self._turn(opened.go_on)
        while (line := await self._keyboard.read()) is not None:
            if line.strip() in ("/exit", "/quit"):
                break
            try:
                await self._take(line)
            except (InvalidInput, MessageHeld, MessageRefused, QueueFull, UnknownSession) as error:
                terminal.complain(str(error))
                self._code = Exit.ERROR
        return Exit.OK if self._keyboard.is_terminal else self._code

    async def _take(self, line: str) -> None:
        match line.strip().split(maxsplit=1):
            case []:
                pass
            case ["/attach", file]:
                self._attachments += arguments.attachments([Path(file).expanduser()])
            case ["/resume"]:
                await self._turn(lambda: self._opened.go_on(after_cancel=True))
            case ["/cancel"]:
                await self._cancel()
            case [word] if word.startswith("/") and word[1:].isalpha():
                terminal.err(_HELP)
            case _:
                attachments, self._attachments = self._attachments, []
                await self._turn(lambda: self._opened.run_loop.say(line, None, attachments))

    async def _turn(self, act: Callable[[], Awaitable[Result[Any]]]) -> None:
        if not self._keyboard.is_terminal:  # Ctrl-C then ends the whole script
            return self._conclude(await act())
        with self._signals.stoppable(by_ctrl_c_only=True):
            return self._conclude(await act())
        await self._cancel()

    async def _cancel(self) -> None:
        session = self._opened.session
        if await session.cancel():
            self._conclude(await self._opened.run_loop.attend(session.wait))

    def _conclude(self, result: Result[Any]) -> None:
        self._code = run_status.EXITS[result.outcome]
        if result.outcome is Outcome.WAITING:
            for item in result.pending if not self._keyboard.is_terminal else ():
                run_status.offer_decision(self._opened.reporter.commands, item)
            terminal.err(("The run waits, and new messages queue: /resume or /cancel.", "yellow"))
        elif result.outcome is not Outcome.COMPLETED:
            terminal.err((run_status.stopped(result), "red"), (" (/resume goes on)", "dim"))


async def _history(opened: OpenSession) -> list[str]:
    """The user's earlier messages.

    They come from the journal, so that no second file holds what was typed.
    """
    if opened.info is None:
        return []
    records = await opened.session.records(max(0, opened.info.seq - _HISTORY_RECORDS))
    return [r.text for r in records if isinstance(r, InputReceived) and r.source == "user"]


async def _print_resume_hint(opened: OpenSession) -> None:
    opened.run_loop.display.void_draft()
    if await opened.has_begun():
        run_status.offer("To go on:", opened.reporter.chat())

"""`run`, `resume` and `compact`."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter

from wakeline import SessionCrashed
from wakeline.agent_files import NoModel, workspace
from wakeline.api.result import Result
from wakeline.cli import arguments, run_status, terminal
from wakeline.cli.agent_flags import AgentFlags
from wakeline.cli.display import Display
from wakeline.cli.exits import Exit
from wakeline.cli.open_session import OpenSession, open_session
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_read
from wakeline.cli.resume_hint import resume_command
from wakeline.cli.shell_commands import quote
from wakeline.cli.signals import open_signals
from wakeline.cli.transcript import RecordFormatter, display_status, print_lines
from wakeline.records import SummaryRejected
from wakeline_journal.errors import InvalidInput, StorageFailed
from wakeline_journal.records import Outcome

Act: TypeAlias = Callable[[OpenSession], Awaitable[Result[Any]]]
QuietFlag: TypeAlias = Annotated[
    bool, Parameter(alias="-q", help="Print the final answer alone, once it is complete.")
]
_DEFAULTS = AgentFlags()


async def run(
    task: str,
    /,
    *,
    session: Annotated[str | None, Parameter(alias="-s", metavar="ID")] = None,
    id: Annotated[str | None, Parameter(metavar="DELIVERY")] = None,
    attach: Annotated[list[Path] | None, Parameter(metavar="FILE")] = None,
    context: Annotated[str | None, Parameter(metavar="JSON")] = None,
    flags: AgentFlags = _DEFAULTS,
    quiet: QuietFlag = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> Exit:
    """Give an agent a task. The answer streams to stdout, and the activity to stderr.

    The model is `--model`, else the agent's own, else WAKELINE_MODEL. The exit code is 0 if the
    run completed, 3 if it waits for a decision, 4 if it failed, 5 at a limit and 6 if cancelled.

    Args:
        task: What to do, or `-` to read that from stdin.
        session: Begin or continue the session with this id. Else a new one begins.
        id: A delivery id. The same one again rejoins the same run, and sends nothing.
        attach: An image or a PDF. May be given more than once.
        context: A JSON object to label a new session with, for tools and for `ls --where`.
    """
    if id is not None and session is None:
        raise InvalidInput("a delivery id belongs to a session: give --session with --id")
    text, attachments = arguments.text(task), arguments.attachments(attach or ())
    display = Display(text=not (quiet or json), activity=not quiet)
    opening = open_session(session, flags, journal, display, arguments.context(context))
    return await _run_until_stopped(
        opening, lambda opened: opened.run_loop.say(text, id, attachments), json
    )


async def resume(
    session: str,
    /,
    *,
    retry: bool = False,
    flags: AgentFlags = _DEFAULTS,
    quiet: QuietFlag = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> Exit:
    """Go on with a session after a crash, a decision, a failure or a limit.

    Nothing that a journal names is ever imported or called, so give the agent or the model again.

    Args:
        session: The session's id.
        retry: Go on even after a cancel.
    """
    await _check_flags("resume", session, flags, journal)
    display = Display(text=not (quiet or json), activity=not quiet)
    opening = open_session(session, flags, journal, display)
    return await _run_until_stopped(opening, lambda opened: opened.go_on(after_cancel=retry), json)


async def compact(
    session: str,
    /,
    *,
    flags: AgentFlags = _DEFAULTS,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> Exit:
    """Compact a session's context now. The exit code is 4 if the summary is rejected.

    Nothing that a journal names is ever imported or called, so give the agent or the model again.

    Args:
        session: The session's id.
    """
    await _check_flags("compact", session, flags, journal)
    async with open_session(session, flags, journal, Display()) as opened:
        if opened.info and display_status(opened.info) == "unfinished":
            raise InvalidInput(
                f"session {session!r} has unfinished work, which compacting it would set going."
                f" First:\n  {opened.reporter.resume()}"
            )
        outcome = await opened.session.compact()
    if json:
        terminal.out_json(outcome)
    else:
        print_lines(outcome.seq, RecordFormatter().lines(outcome), full=True)
    return Exit.FAILED if isinstance(outcome, SummaryRejected) else Exit.OK


async def _check_flags(command: str, session: str, flags: AgentFlags, journal: str | None) -> None:
    """If the agent or the model was left out, say which the session had."""
    async with open_to_read(journal) as runtime:
        info = await runtime.session(session).info()
        if flags.agent:
            return
        if info.agent != workspace.NAME:
            raise InvalidInput(f"session {session!r} has agent {info.agent!r}; name it in --agent")
        try:
            flags.load()
        except NoModel:
            if line := await resume_command(runtime.journal, info, command):
                raise InvalidInput(
                    f"{command} needs the model again. As before:\n  {line}"
                ) from None


async def _run_until_stopped(
    opening: AbstractAsyncContextManager[OpenSession], act: Act, json: bool
) -> Exit:
    """Open the session and run `act`.

    The first signal leaves the run, and lets its tools finish. The second does not wait for them.
    """
    code = None
    async with open_signals() as signals:
        with signals.stoppable():
            async with opening as opened:
                with signals.stoppable():
                    code = await _act(opened, act, json)
                if code is None:
                    await _report_interruption(opened, json)
    return (signals.exit or Exit.INTERRUPTED) if code is None else code


async def _act(opened: OpenSession, act: Act, json: bool) -> Exit:
    try:
        return _report(opened, await act(opened), json)
    except (StorageFailed, SessionCrashed) as error:
        opened.run_loop.display.void_draft()
        terminal.complain(str(error.args[0]))
    if await opened.has_begun():
        run_status.offer("Once that is mended, go on with:", opened.reporter.resume())
    if delivery := opened.run_loop.display.own_message:
        again = f"--session={quote(opened.session.id)} --id={quote(delivery)}"
        terminal.err(f"To be sure that the task arrived, and only once, run it with {again}")
    return Exit.ERROR


def _report(opened: OpenSession, result: Result[Any], json: bool) -> Exit:
    display, reporter = opened.run_loop.display, opened.reporter
    if json:
        terminal.out_json(reporter.as_json(result))
    elif result.outcome is Outcome.COMPLETED:
        display.show_answer(result.text)
    if result.outcome is not Outcome.COMPLETED:
        reporter.explain(result)
    elif display.activity:
        run_status.print_spending(result)
    return run_status.EXITS[result.outcome]


async def _report_interruption(opened: OpenSession, json: bool) -> None:
    opened.run_loop.display.void_draft()
    command = opened.reporter.resume() if await opened.has_begun() else None
    if json:
        report = {"session": opened.session.id, "outcome": "interrupted", "resume": command}
        terminal.out_json(report)
    if command:
        run_status.offer("\nInterrupted. The session is saved; to go on:", command)
    else:
        terminal.err("\nInterrupted before anything was sent.")

"""`fork` and `hide`."""

from typing import Annotated

from cyclopts import Parameter

from wakeline.agent_files import LoadedAgent, workspace
from wakeline.api.runtime import Runtime
from wakeline.cli import terminal
from wakeline.cli.agent_flags import AgentFlags
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_deliver
from wakeline.cli.progress import progress_bar
from wakeline.cli.resume_hint import resume_command
from wakeline.cli.run_status import StatusReporter, offer
from wakeline.cli.shell_commands import SessionCommands
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import IMPORTED, Outcome
from wakeline_journal.session_info import SessionInfo, Status

_DEFAULTS = AgentFlags()


async def fork(
    session: str,
    /,
    *,
    at: Annotated[int | None, Parameter(metavar="SEQ")] = None,
    id: Annotated[str | None, Parameter(name="--as", metavar="ID")] = None,
    flags: AgentFlags = _DEFAULTS,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Branch a new session off this one, and print its id and how to go on with it.

    It runs no call that it inherits, is not billed for them, and outlives its parent. With
    `--agent` it belongs to that agent. The other flags go into the command that is printed.

    Args:
        session: The session's id.
        at: The last record to inherit. Else all of them.
        id: The new session's id.
    """
    async with open_to_deliver(journal) as runtime:
        parent = await runtime.session(session).info()
        loaded, at = _load(flags, parent), parent.seq if at is None else at
        with progress_bar("Forking") as bar:
            branch = await runtime.session(session).fork(
                at,
                id=id,
                agent=loaded.agent.name if loaded else None,
                progress=lambda seq: bar(seq, at),
            )
        command = await _resume_hint(runtime, await branch.info(), flags, loaded)
    if json:
        return terminal.out_json(
            {"session": branch.id, "parent": session, "at": at, "resume": command}
        )
    terminal.out(terminal.name(branch.id))
    if command:
        offer("To go on:", command)


def _load(flags: AgentFlags, parent: SessionInfo) -> LoadedAgent | None:
    """Load the agent that the flags name.

    With no flags it gives None, and the fork keeps its agent.
    """
    if flags == _DEFAULTS:
        return None
    if flags.agent is None and parent.agent not in (workspace.NAME, IMPORTED):
        raise InvalidInput(f"session {parent.id!r} has agent {parent.agent!r}; name it in --agent")
    return flags.load()


async def _resume_hint(
    runtime: Runtime, branch: SessionInfo, flags: AgentFlags, loaded: LoadedAgent | None
) -> str | None:
    """The command that continues the fork: `resume` if it cut a run short, and otherwise `chat`."""
    is_cut = branch.status is Status.CANCELLED
    if loaded is None:
        command = await resume_command(runtime.journal, branch) if is_cut else None
        return command and command.replace(" resume ", " resume --retry ", 1)
    commands = SessionCommands(branch.id, runtime.journal.location)
    reporter = StatusReporter(commands, flags.again(loaded), flags.folder(loaded))
    return reporter.resume(Outcome.CANCELLED) if is_cut else reporter.chat()


async def hide(
    session: str, seq: int, /, *, journal: JournalFlag = None, json: JsonFlag = False
) -> None:
    """Take one message, reply, result or summary out of the model's context.

    A placeholder stands in for it from now on. The record stays in the journal.

    Args:
        session: The session's id.
        seq: The item's number, as `show` prints it.
    """
    async with open_to_deliver(journal) as runtime:
        await runtime.session(session).hide(seq)
    if json:
        terminal.out_json({"session": session, "hidden": seq})
    else:
        terminal.out(f"record {seq} of session {terminal.name(session)} is hidden from the model")

"""Says how to resume a session, for commands that were not told its agent.

What the journal says is only printed. It takes effect if the user pastes it.
"""

from wakeline.agent_files import workspace
from wakeline.cli.shell_commands import Flag, SessionCommands
from wakeline.providers.presets import PRESETS
from wakeline.tools.workspace.boundary import CONTEXT_KEY
from wakeline_actors.session.replay import load
from wakeline_journal.protocol import Journal
from wakeline_journal.session_info import SessionInfo


async def resume_command(
    journal: Journal, info: SessionInfo, command: str = "resume"
) -> str | None:
    """The command that resumes a session, or None if the session is not the default agent's.

    A journal does not record where another agent's code is.
    """
    root = info.context.get(CONTEXT_KEY)
    if info.agent != workspace.NAME or not isinstance(root, str):
        return None
    definition = (await load(journal, info.incarnation)).definition
    if definition is None or (target := definition.targets[0]).provider not in PRESETS:
        return None
    flags: list[Flag] = [("--model", target.label)]
    if target.endpoint != PRESETS[target.provider].url:
        flags.append(("--base-url", target.endpoint))
        if target.window:
            flags.append(("--window", str(target.window)))
    return SessionCommands(info.id, journal.location).line(
        command, flags=[*flags, ("--workspace", root)]
    )

"""The default agent, which works in one folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wakeline.api.agent import Agent
from wakeline.api.prompt import Extension, PromptFile
from wakeline.tools import workspace_tools
from wakeline.tools.workspace.secret_approval import is_secret_file
from wakeline_actors.model.protocol import Model
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Limits

NAME = "workspace"
_NOTES_BYTES = 32_000
_INSTRUCTIONS = """\
You work in a folder on the user's machine, through tools. Paths are relative to that folder.
Look at files before you change them or speak of them. Change only what the task calls for, \
and check your work where you can.
If a call is denied, do not seek another way to the same effect.
End with a short answer that says what you found or did."""


def workspace_agent(
    model: Model, root: Path, limits: Limits, pass_env: Sequence[str] = ()
) -> Agent[Any]:
    if (root / "AGENTS.md").is_symlink() and is_secret_file(root, "AGENTS.md"):
        raise InvalidInput(
            f"{root / 'AGENTS.md'} is a link to a secret file, which would be sent to the model "
            "as instructions; remove the link"
        )
    notes = PromptFile(root / "AGENTS.md", optional=True, within=root)
    return Agent(
        NAME,
        model=model,
        instructions=_INSTRUCTIONS,
        extensions=[Extension("project", notes, cap=_NOTES_BYTES)],
        tools=workspace_tools(root, pass_env=pass_env),
        limits=limits,
    )


def workspace_root(folder: Path | None) -> Path:
    root = (folder or Path()).expanduser().resolve()
    if not root.is_dir():
        raise InvalidInput(f"the workspace {root} is not a folder")
    return root

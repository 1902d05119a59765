"""The six workspace tools as a model sees them. Every word here is paid for in each request."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from wakeline.tools.decorator import tool
from wakeline.tools.definition import Tool, checked_seconds
from wakeline.tools.workspace.boundary import check_home, within
from wakeline.tools.workspace.environment import checked_pass_env
from wakeline.tools.workspace.list_files import list_files
from wakeline.tools.workspace.read_file import read_file
from wakeline.tools.workspace.search_files import search_files
from wakeline.tools.workspace.secret_approval import SecretFileGuard
from wakeline.tools.workspace.shell import run_command
from wakeline.tools.workspace.write_file import edit_file, write_file
from wakeline_actors.callbacks import native
from wakeline_actors.tools.protocol import Approval, ToolContext, ToolError, ToolOutput
from wakeline_journal.errors import InvalidInput

_Count = Annotated[int, Meta(ge=1)]


def workspace_tools(
    root: str | os.PathLike[str],
    *,
    approve_writes: Approval = True,
    approve_shell: Approval = True,
    approve_secret_files: Approval = True,
    pass_env: Iterable[str] = (),
    shell_timeout: float = 120,
    max_shell_timeout: float = 1800,
    search_timeout: float = 20,
) -> list[Tool]:
    """The tools `read`, `list`, `search`, `write`, `edit` and `shell`, for the folder `root`.

    Args:
        approve_writes: Whether `write` and `edit` wait for a person; or a function of the call.
        approve_shell: The same for `shell`, which is not confined to the folder.
        approve_secret_files: The same for `read` and `edit` of a file such as `.env` or a private
            key. Unless it is False, `search` leaves those files out.
        pass_env: Variables that commands get although they look like secrets, by name or by a
            pattern such as `AWS_*`.
        shell_timeout: Seconds that a command gets unless the model asks for another time.
        max_shell_timeout: The most that the model may ask for; never less than `shell_timeout`.
        search_timeout: Seconds after which a search gives what it has found.
    """
    folder = Path(os.path.realpath(Path(root).expanduser()))
    if not folder.is_dir():
        raise InvalidInput(f"the workspace {os.fspath(root)!r} is not a folder")
    checked_seconds("shell_timeout", shell_timeout)
    checked_seconds("max_shell_timeout", max_shell_timeout)
    checked_seconds("search_timeout", search_timeout)
    if not (isinstance(approve_secret_files, bool) or callable(approve_secret_files)):
        raise InvalidInput(
            "approve_secret_files must be True or False, or a function of the call; "
            f"got {approve_secret_files!r}"
        )
    guard = SecretFileGuard(folder, approve_secret_files)
    longest = max(shell_timeout, max_shell_timeout)
    tools = [
        *_readers(folder, guard, search_timeout),
        *_writers(folder, guard, approve_writes),
        _shell(folder, approve_shell, checked_pass_env(pass_env), shell_timeout, longest),
    ]
    for each in tools:
        each.workspace = folder
    return tools


def _readers(root: Path, guard: SecretFileGuard, seconds: float) -> list[Tool]:
    @tool(
        readonly=True,
        approval=guard.approval(),
        description="Read a text file from a line on, or an image or PDF.",
    )
    def read(context: ToolContext, path: str, line: _Count = 1, limit: _Count = 500) -> ToolOutput:
        with within(root, path, context) as place:
            guard.check_unchanged(place, context)
            return read_file(place, line, limit)

    @tool(readonly=True, name="list", description="List files recursively. glob is like *.py.")
    def list_(context: ToolContext, path: str = ".", glob: str = "*") -> str:
        with within(root, path, context) as place:
            return list_files(place, glob)

    @tool(readonly=True, description="Find lines in files by Python regex; (?i) ignores case.")
    @native
    async def search(context: ToolContext, pattern: str, path: str = ".", glob: str = "*") -> str:
        with within(root, path, context) as place:
            return await search_files(
                place, pattern, glob, seconds, skip_secret_files=guard.enabled
            )

    return [read, list_, search]


def _writers(root: Path, guard: SecretFileGuard, approval: Approval) -> list[Tool]:
    @tool(approval=approval, description="Create or overwrite a file.")
    def write(context: ToolContext, path: str, content: str) -> str:
        if path.endswith("/"):
            raise ToolError("Give the path of a file. Its folders are made with it.")
        with within(root, path, context) as place:
            return write_file(place, content)

    # Whether an edit finds its text tells the model what the file holds, one guess at a time.
    @tool(
        approval=guard.approval(approval),
        description="Replace exact text in a file. old must be unique.",
    )
    def edit(context: ToolContext, path: str, old: str, new: str, replace_all: bool = False) -> str:
        with within(root, path, context) as place:
            guard.check_unchanged(place, context)
            return edit_file(place, old, new, everywhere=replace_all)

    return [write, edit]


def _shell(
    root: Path, approval: Approval, pass_env: Sequence[str], usual: float, most: float
) -> Tool:
    @tool(approval=approval, description="Run a shell command. Background jobs end with it.")
    @native
    async def shell(
        context: ToolContext,
        command: str,
        timeout: Annotated[float, "seconds", Meta(gt=0, le=most)] = usual,
    ) -> ToolOutput:
        check_home(root, context)
        return await run_command(root, command, timeout, pass_env, context)

    return shell

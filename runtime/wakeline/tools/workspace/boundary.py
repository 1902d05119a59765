"""Keeps the file tools inside the workspace and away from the journal."""

import contextlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path

import attrs

from wakeline_actors.sanitize import MASK, Secrets
from wakeline_actors.tools.protocol import ToolContext, ToolError

CONTEXT_KEY = "workspace"
"""Under this key, a session's context holds the folder that its tools work in."""
MAX_FILE_BYTES = 64_000_000
_SNIFFED_BYTES = 8000


class JournalFileSet:
    """The set of the journal's files. It recognizes one under any name, without opening it."""

    def __init__(self, paths: tuple[Path, ...]) -> None:
        # Folded, for file systems that ignore case.
        self._prefixes = tuple(f"{path}/".casefold() for path in paths)
        self._inodes = set()
        for path in (found for top in paths for found in (top, *top.rglob("*"))):
            with contextlib.suppress(OSError):
                self._inodes.add(((status := path.stat()).st_dev, status.st_ino))

    def __contains__(self, path: Path) -> bool:
        if f"{path}/".casefold().startswith(self._prefixes):
            return True
        try:
            status = path.lstat()
        except OSError:
            return False
        return (status.st_dev, status.st_ino) in self._inodes


@attrs.frozen
class WorkspacePath:
    """A path that the tools may use, whether or not anything is there."""

    path: Path
    root: Path
    journal: JournalFileSet
    secrets: Secrets

    def __str__(self) -> str:
        name = str(self.path.relative_to(self.root))
        return name if name.isprintable() else json.dumps(name)

    def file_status(self) -> os.stat_result:
        status = self.path.lstat()
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{self} is a folder; use list.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{self} is not a regular file.")
        return status

    def read_bytes(self) -> bytes:
        if (size := self.file_status().st_size) > MAX_FILE_BYTES:
            raise ToolError(f"{self} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}.")
        # The flags hold even if a link or a FIFO has taken the file's place since the check.
        descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with os.fdopen(descriptor, "rb") as file:
            return file.read()

    def visible(self, data: bytes) -> str:
        """A file's text as the model may see it: masked whole, before anything cuts it."""
        text = self.secrets.clean(data.decode("utf-8-sig", "replace"))
        return self.secrets.clean(text.replace("\r\n", "\n")) if "\r" in text else text


@contextlib.contextmanager
def within(root: Path, given: str, context: ToolContext) -> Iterator[WorkspacePath]:
    """The place that the model named. What the system refuses there is worded for the model."""
    check_home(root, context)
    try:
        path, journal = resolve_inside(root, given), JournalFileSet(context.journal_files)
        if path in journal:
            raise ToolError(f"{given} belongs to the session's journal, which tools may not use.")
        yield WorkspacePath(path=path, root=root, journal=journal, secrets=context.secrets)
    except OSError as error:
        raise ToolError(f"{given}: {error.strerror or error}.") from None


def check_home(root: Path, context: ToolContext) -> None:
    """A session that the command line tied to one folder does no work in another."""
    home = context.context.get(CONTEXT_KEY)
    if isinstance(home, str) and Path(home).is_absolute() and Path(home) != root:
        raise ToolError("This session belongs to another workspace. The call was not run.")


def resolve_inside(root: Path, given: str) -> Path:
    if "\0" in given:
        raise ToolError("A path cannot hold a NUL character.")
    path = os.path.realpath(root / os.path.expanduser(given))  # noqa: PTH111 (Path's can raise)
    # At a loop of links `realpath` gives up, and leaves the links after it unresolved.
    if not Path(path).is_relative_to(root) or os.path.realpath(path) != path:
        raise ToolError(f"{given} is outside the workspace. Use a relative path inside it.")
    return Path(path)


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:_SNIFFED_BYTES]


def refuse_mask(*texts: str) -> None:
    if any(MASK in text for text in texts):
        raise ToolError(
            f"Nothing was done: {MASK} stands for a secret that you cannot see, and writing it "
            "would destroy the real value. Use edit on the text around it."
        )

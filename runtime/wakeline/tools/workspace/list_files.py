"""`list`, and the walk that it shares with `search`."""

import collections
import os
from collections.abc import Iterator

import attrs

from wakeline.tools.workspace.boundary import WorkspacePath
from wakeline.tools.workspace.globs import Glob

MAX_LISTED = 300
MAX_WALKED = 200_000
SKIPPED = frozenset(
    {".git", ".hg", ".svn", ".jj", "node_modules", "__pycache__", ".venv", ".tox", ".next"}
)
# What marks a virtual environment, and a cache or build folder, whatever it is called.
_MARKERS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})


@attrs.define
class FileWalk:
    """An iterator over the entries below a path that match a glob, nearest first.

    Links are not followed.
    """

    start: WorkspacePath
    glob: Glob
    unreadable: int = 0
    cut_short: bool = False

    def __iter__(self) -> Iterator[tuple[WorkspacePath, os.DirEntry[str]]]:
        for count, (names, entry) in enumerate(self._entries()):
            if count == MAX_WALKED:
                self.cut_short = True
                return
            if self.glob.matches(names):
                place = attrs.evolve(self.start, path=self.start.path.joinpath(*names))
                if place.path not in place.journal:
                    yield place, entry

    def _entries(self) -> Iterator[tuple[tuple[str, ...], os.DirEntry[str]]]:
        folders = collections.deque[tuple[str, ...]]([()])
        while folders:
            above = folders.popleft()
            for entry in self._inside(above):
                if entry.is_dir(follow_symlinks=False):
                    folders.append((*above, entry.name))
                yield (*above, entry.name), entry

    def _inside(self, names: tuple[str, ...]) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.start.path.joinpath(*names)) as found:
                entries = [entry for entry in found if entry.name not in SKIPPED]
        except OSError:
            if not names:
                raise
            self.unreadable += 1
            return []
        if names and any(entry.name in _MARKERS for entry in entries):
            return []
        return sorted(entries, key=lambda entry: entry.name)

    def notes(self) -> list[str]:
        """What the model must know before it concludes that something does not exist."""
        notes = []
        if self.unreadable:
            notes.append(f"[Skipped as unreadable or too large: {self.unreadable}]")
        if self.cut_short:
            notes.append(f"[Stopped after {MAX_WALKED:,} files. Narrow the path.]")
        return notes


def list_files(place: WorkspacePath, glob: str) -> str:
    if place.path.is_file():
        return str(place)
    walk = FileWalk(place, Glob(glob))
    lines: list[str] = []
    more = []
    for found, entry in walk:
        if len(lines) == MAX_LISTED:
            more = [f"[Only the nearest {MAX_LISTED} are shown. Narrow the path or the glob.]"]
            break
        suffix = " (link)" if entry.is_symlink() else "/" if entry.is_dir() else ""
        lines.append(f"{found}{suffix}")
    return "\n".join([*(sorted(lines) or ["No files."]), *more, *walk.notes()])

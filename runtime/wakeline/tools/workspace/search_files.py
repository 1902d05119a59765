"""`search`: files are read and masked here, and matched in a process of their own."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
import trio

from wakeline.tools.workspace.boundary import WorkspacePath, is_binary
from wakeline.tools.workspace.environment import command_environment
from wakeline.tools.workspace.globs import Glob
from wakeline.tools.workspace.list_files import FileWalk
from wakeline.tools.workspace.processes import open_guarded
from wakeline.tools.workspace.secret_files import SecretNames, has_secret_content
from wakeline_actors.callbacks import call_user
from wakeline_actors.sanitize import Secrets
from wakeline_actors.tools.protocol import ToolError

MAX_MATCHES = 100
MAX_PATTERN_CHARS = 2000
_MAX_NAMED_SECRET_FILES = 10
_BATCH_CHARS = 1_000_000
_BATCH_FILES = 200
_MATCHER = [sys.executable, "-ISWignore", str(Path(__file__).with_name("matcher.py"))]

_Text = tuple[WorkspacePath, str]


class _SecretFileFilter:
    """Reads the files of one search, and keeps a list of the secret ones that it left out."""

    def __init__(self, root: Path, *, enabled: bool) -> None:
        self._enabled = enabled
        self._names = SecretNames(root)
        self._left_out: list[WorkspacePath] = []

    def read(self, place: WorkspacePath) -> bytes:
        """A secret file is read as empty."""
        if not self._enabled:
            return place.read_bytes()
        place.file_status()  # A missing or special file is an error, whatever its name.
        if place.path not in self._names:
            data = place.read_bytes()
            if not has_secret_content(place.path, data):
                return data
        self._left_out.append(place)
        return b""

    def notes(self) -> list[str]:
        names = ", ".join(map(str, self._left_out[:_MAX_NAMED_SECRET_FILES]))
        if (more := len(self._left_out) - _MAX_NAMED_SECRET_FILES) > 0:
            names += f" and {more} more"
        note = f"[Secret files were not searched: {names}. Use read, which asks for approval.]"
        return [note] if names else []


async def search_files(
    place: WorkspacePath, pattern: str, glob: str, seconds: float, *, skip_secret_files: bool
) -> str:
    _check(pattern)
    walk = FileWalk(place, Glob(glob))
    secret_files = _SecretFileFilter(place.root, enabled=skip_secret_files)
    lines: list[str] = []
    with trio.move_on_after(seconds) as deadline:
        await _collect(pattern, _texts(walk, secret_files), place.secrets, lines)
    notes = walk.notes() + secret_files.notes()
    if deadline.cancelled_caught:
        stopped = f"[Timed out after {seconds:g} seconds. Simplify the pattern or narrow the path.]"
        return "\n".join([*lines, *notes, stopped])
    if len(lines) > MAX_MATCHES:
        notes.append(f"[Only the first {MAX_MATCHES} are shown. Narrow the search.]")
    return "\n".join([*(lines[:MAX_MATCHES] or ["No matches."]), *notes])


def _check(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern is longer than the limit of {MAX_PATTERN_CHARS} characters.")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None


async def _collect(
    pattern: str, texts: Iterator[_Text], secrets: Secrets, lines: list[str]
) -> None:
    async with open_guarded(_MATCHER, command_environment(secrets), takes_input=True) as matcher:
        while len(lines) <= MAX_MATCHES and (batch := await call_user(_batch, texts)):
            request = pattern, MAX_MATCHES + 1 - len(lines), [text for _, text in batch]
            found = await _ask(matcher, request)
            lines += [f"{batch[index][0]}:{number}:{line}" for index, number, line in found]


async def _ask(matcher: trio.Process, request: object) -> list[tuple[int, int, str]]:
    assert matcher.stdin and matcher.stdout
    await matcher.stdin.send_all(msgspec.json.encode(request) + b"\n")
    reply = bytearray()
    async for chunk in matcher.stdout:
        reply += chunk
        if reply.startswith(b"[") and reply.endswith(b"\n"):
            return msgspec.json.decode(reply, type=list[tuple[int, int, str]])
    raise ToolError(f"The search's process died. {reply.decode(errors='replace')}")


def _batch(texts: Iterator[_Text]) -> list[_Text]:
    batch, room = [], _BATCH_CHARS
    for place, text in texts:
        batch.append((place, text))
        if (room := room - len(text)) <= 0 or len(batch) == _BATCH_FILES:
            break
    return batch


def _texts(walk: FileWalk, secret_files: _SecretFileFilter) -> Iterator[_Text]:
    if not walk.start.path.is_dir():
        if is_binary(data := secret_files.read(walk.start)):
            raise ToolError(f"{walk.start} is a binary file, not UTF-8 text.")
        if data:
            yield walk.start, walk.start.visible(data)
        return
    for place, entry in walk:
        trio.from_thread.check_cancelled()
        try:
            data = secret_files.read(place) if entry.is_file(follow_symlinks=False) else b""
        except (OSError, ToolError):
            walk.unreadable += 1
            continue
        if data and not is_binary(data):
            yield place, place.visible(data)

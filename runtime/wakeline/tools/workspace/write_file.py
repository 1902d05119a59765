"""`write` and `edit`. A file changes all at once, and is on disk before the result is."""

import contextlib
import os
import re
import stat
import threading
from collections.abc import Iterator

from wakeline.tools.workspace.boundary import WorkspacePath, is_binary, refuse_mask
from wakeline_actors.sanitize import MASK
from wakeline_actors.tools.protocol import ToolError

# Sessions that edit one file take turns, or the later would undo the earlier's change.
_changing = threading.Lock()


def write_file(place: WorkspacePath, content: str) -> str:
    refuse_mask(content)
    data = content.encode()
    with _changing:
        existed = os.path.lexists(place.path)
        place.path.parent.mkdir(parents=True, exist_ok=True)
        _store(place, data, place.file_status() if existed else None)
    return f"{'Overwrote' if existed else 'Created'} {place} ({len(data):,} bytes)."


def edit_file(place: WorkspacePath, old: str, new: str, *, everywhere: bool) -> str:
    refuse_mask(old, new)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old or old == new:
        raise ToolError("old must be text from the file, and new must differ from it.")
    with _changing:
        data = place.read_bytes()
        if is_binary(data):
            raise ToolError(f"{place} is a binary file, not UTF-8 text.")
        text = data.decode(errors="surrogateescape")
        kept = _around(place, data, text.replace("\r\n", "\n"), old, everywhere)
        edited = "".join(_with_endings(text, kept, old, new)) if "\r\n" in text else new.join(kept)
        _store(place, edited.encode(errors="surrogateescape"), place.file_status())
    if len(kept) > 2:
        return f"Edited {place} in {len(kept) - 1} places."
    line = kept[0].count("\n") + 1
    return f"Edited {place} at line {line}."


def _around(place: WorkspacePath, data: bytes, text: str, old: str, everywhere: bool) -> list[str]:
    """The pieces of the text that stay."""
    # Looked for in what the model can see, so that an edit neither probes nor splits a secret.
    visible = place.visible(data)
    count = sum(piece.count(old) for piece in visible.split(MASK))
    if not count:
        raise ToolError(f"old was not found in {place}. {_advice(visible, old)}")
    if count != text.count(old):
        raise ToolError(
            f"old also matches in a masked secret, or covers bytes that are not UTF-8, in {place}. "
            "Choose other text."
        )
    if not everywhere and text.find(old) != text.rfind(old):
        lines = " and ".join(str(text.count("\n", 0, f(old)) + 1) for f in (text.find, text.rfind))
        raise ToolError(
            f"old is in {place} {max(count, 2)} times, first and last at lines {lines}. "
            "Add the text around it, or set replace_all."
        )
    return text.split(old)


def _advice(text: str, old: str) -> str:
    if old.strip() and "".join(old.split()) in "".join(text.split()):
        return "It is there with other whitespace: copy its spaces, tabs and line breaks exactly."
    return "Read the file and copy the text exactly, without line numbers."


def _with_endings(original: str, kept: list[str], old: str, new: str) -> Iterator[str]:
    """Each line that stays keeps its ending, and new lines end as the line they start in."""
    endings = re.findall(r"\r?\n", original)
    line = 0
    for index, piece in enumerate(kept):
        if index:
            yield new.replace("\n", endings[min(line, len(endings) - 1)])
            line += old.count("\n")
        *whole, rest = piece.split("\n")
        for text in whole:
            yield text + endings[line]
            line += 1
        yield rest


def _store(place: WorkspacePath, data: bytes, before: os.stat_result | None) -> None:
    # A rename asks only the folder's permission, and would get past the file's own.
    if before and not (before.st_mode & 0o222 and os.access(place.path, os.W_OK)):
        raise ToolError(f"{place} is read-only.")
    draft = place.path.with_name(f".wakeline-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if before else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if before:
                _inherit(descriptor, before)
            os.fsync(descriptor)
        draft.replace(place.path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    _sync_folder(place)


def _inherit(descriptor: int, before: os.stat_result) -> None:
    with contextlib.suppress(OSError):  # only root may give a file away
        os.fchown(descriptor, before.st_uid, before.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(before.st_mode))


def _sync_folder(place: WorkspacePath) -> None:
    # The file has changed by now, so a folder that cannot be synced must not report a failure.
    with contextlib.suppress(OSError):
        descriptor = os.open(place.path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

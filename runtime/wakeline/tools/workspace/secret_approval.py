"""Makes `read` and `edit` wait for approval before they use a secret file."""

import os
import threading
from pathlib import Path

from wakeline.tools.workspace.boundary import MAX_FILE_BYTES, WorkspacePath, resolve_inside
from wakeline.tools.workspace.secret_files import SecretNames, has_secret_content, has_secret_name
from wakeline_actors.callbacks import call_user, native
from wakeline_actors.tools.protocol import (
    Approval,
    Call,
    ToolContext,
    ToolError,
    reads_only_strings,
)

_MAX_REMEMBERED_CALLS = 10_000


class SecretFileGuard:
    """Judges a call's file when the call is checked, and again when it runs.

    All calls of a reply are checked before the first one runs, so an earlier call can turn an
    ordinary path into a secret file after its check.
    """

    def __init__(self, root: Path, approval: Approval) -> None:
        self.enabled = approval is not False
        self._root = root
        self._approval = approval
        self._judged_ordinary: dict[tuple[str, int], None] = {}
        self._lock = threading.Lock()

    def approval(self, otherwise: Approval = False) -> Approval:
        """A tool's approval rule, given the one that it has for every file."""
        if not self.enabled or not (otherwise is False or callable(otherwise)):
            return otherwise

        @native
        async def needs_approval(call: Call) -> bool:
            secret = await call_user(is_secret_file, self._root, str(call.arguments["path"]))
            asks = await _asks(otherwise, call) or (secret and await _asks(self._approval, call))
            self._remember(call, ordinary=not (secret or asks))
            return bool(asks)

        if callable(otherwise) or callable(self._approval):
            return needs_approval
        return reads_only_strings(needs_approval)

    def check_unchanged(self, place: WorkspacePath, context: ToolContext) -> None:
        if (context.session, context.call) in self._judged_ordinary and (
            place.path in SecretNames(self._root)
            or has_secret_content(place.path, place.read_bytes())
        ):
            raise ToolError(
                f"{place} has become a secret file since this call was checked, and was not used. "
                "Repeat the call to ask for approval."
            )

    def _remember(self, call: Call, *, ordinary: bool) -> None:
        with self._lock:
            self._judged_ordinary.pop((call.session, call.id), None)
            if ordinary:
                self._judged_ordinary[call.session, call.id] = None
            if len(self._judged_ordinary) > _MAX_REMEMBERED_CALLS:
                del self._judged_ordinary[next(iter(self._judged_ordinary))]


async def _asks(approval: Approval, call: Call) -> bool:
    return bool(await call_user(approval, call) if callable(approval) else approval)


def is_secret_file(root: Path, given: str) -> bool:
    """False also for a path that the tools will refuse, since nobody need be asked about that."""
    try:
        path = resolve_inside(root, given)
        if path.is_dir():
            return False
        if has_secret_name(Path(os.path.normpath(root / given))) or path in SecretNames(root):
            return True
        return path.is_file() and has_secret_content(path, _start_of(path))
    except (ToolError, OSError):
        return False


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES)

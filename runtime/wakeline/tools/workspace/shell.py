"""`shell`: one command, with its output bounded and reported as it comes."""

import contextlib
import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path

import trio

from wakeline.tools.workspace.boundary import refuse_mask
from wakeline.tools.workspace.environment import command_environment
from wakeline.tools.workspace.processes import kill_session, open_guarded
from wakeline_actors.tools.protocol import ToolContext, ToolError, ToolOutput

MAX_OUTPUT_BYTES = 100_000_000
_MARGIN = 65_536
"""Masked along with text that is about to be cut, so that the cut leaves no piece of a secret."""
_PROGRESS_CHARS = 2000
_PROGRESS_SECONDS = 0.1
_MAX_PIPE_BYTES = 2**20


async def run_command(
    root: Path, command: str, timeout: float, pass_env: Sequence[str], context: ToolContext
) -> ToolOutput:
    refuse_mask(command)
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    arguments = [shutil.which("bash") or "/bin/sh", "-c", command]
    env = command_environment(context.secrets, pass_env)
    try:
        async with open_guarded(arguments, env, cwd=root) as process:
            capture = _OutputCapture(process, context)
            with trio.move_on_after(timeout) as deadline:
                await capture.until_exit()
            capture.finish()
    except OSError as error:
        raise ToolError(f"The command could not start: {error.strerror}.") from None
    if capture.full:
        return capture.output(f"stopped: the output passed {MAX_OUTPUT_BYTES:,} bytes", error=True)
    if deadline.cancelled_caught:
        stopped = f"timed out after {timeout:g} seconds; it may have partly taken effect"
        return capture.output(stopped, error=True)
    return capture.output(_ending(process.returncode), error=process.returncode != 0)


def _ending(status: int | None) -> str:
    if status is not None and status < 0:
        return f"ended by signal {-status}: {signal.strsignal(-status)}"
    return f"exit status {status}"


class _OutputCapture:
    """Collects a command's output up to a limit, and reports its latest lines as progress."""

    def __init__(self, process: trio.Process, context: ToolContext) -> None:
        self._process = process
        self._context = context
        self._data = bytearray()
        self._reported = 0
        self._grown = trio.Event()

    @property
    def full(self) -> bool:
        return len(self._data) > MAX_OUTPUT_BYTES + _MARGIN

    async def until_exit(self) -> None:
        """Read until the process exits. A background job could keep its output open for ever."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._fill)
            nursery.start_soon(self._keep_reporting)
            await self._process.wait()
            nursery.cancel_scope.cancel()

    def finish(self) -> None:
        """Takes what is in the pipe with no wait for its end: a daemon may be holding it."""
        assert isinstance(self._process.stdout, trio.lowlevel.FdStream)
        with contextlib.suppress(BlockingIOError):
            self._data += os.read(self._process.stdout.fileno(), _MAX_PIPE_BYTES)
        self._report()

    def output(self, ending: str, *, error: bool) -> ToolOutput:
        text = self._data.decode(errors="replace")
        if self.full:
            text = self._context.secrets.clean(text)[:-_MARGIN]
        gap = "\n" if text and not text.endswith("\n") else ""
        return ToolOutput(f"{text}{gap}[{ending}]", error=error)

    async def _fill(self) -> None:
        assert self._process.stdout
        while not self.full and (chunk := await self._process.stdout.receive_some()):
            self._data += chunk
            self._grown.set()
        if self.full:
            kill_session(self._process)

    async def _keep_reporting(self) -> None:
        while True:
            await self._grown.wait()
            self._grown = trio.Event()
            self._report()
            await trio.sleep(_PROGRESS_SECONDS)

    def _report(self) -> None:
        """Report the latest whole lines, since half a line might end in half a secret."""
        end = max(self._data.rfind(ending, self._reported) for ending in (b"\n", b"\r")) + 1
        if end:
            lines = self._data[max(self._reported, end - _MARGIN) : end].decode(errors="replace")
            self._reported = end
            self._context.progress(self._context.secrets.clean(lines)[-_PROGRESS_CHARS:])

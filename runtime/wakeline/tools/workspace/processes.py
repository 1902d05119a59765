"""Child processes that cannot outlive their call, or the runtime.

A child leads a session of its own, so it has no terminal, and all that it starts can be found.
Beside it runs a watchdog that reads a pipe. The child writes its id there before it becomes the
command, and from then on only the runtime holds the pipe open. However the runtime dies, the
kernel closes the pipe and the watchdog kills the child's group.
"""

import contextlib
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import trio

from wakeline.tools.workspace.watchdog_pipe import open_watchdog_pipe

# Programs such as `timeout` move to a group of their own. Where there is a /proc, the other
# groups of the session die too: after a process's name come its state, parent, group and session.
_WATCHDOG = """
while read -r line; do leader=$line; done
[ "$leader" -gt 1 ] || exit
kill -s KILL -- "-$leader"
for file in /proc/[0-9]*/stat; do
    read -r line < "$file" || continue
    set -- ${line##*) }
    [ "$4" = "$leader" ] && kill -s KILL -- "-$3"
done
"""
# A shell can name only descriptors below 10, so the pipe comes in as standard error.
# The id is then its last line, after any warning that the shell gave as it started.
_ENLIST = 'echo $$ >&2 && exec "$@" 2>&1'


@contextlib.asynccontextmanager
async def open_guarded(
    command: Sequence[str],
    env: Mapping[str, str],
    *,
    takes_input: bool = False,
    cwd: Path | None = None,
) -> AsyncIterator[trio.Process]:
    """A process whose `stdout` has both its outputs."""
    async with (
        _open_watchdog() as pipe,
        _open_shell(
            [_ENLIST, "sh", *command],
            stdin=subprocess.PIPE if takes_input else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=pipe,
            cwd=cwd,
            env=env,
        ) as process,
    ):
        try:
            yield process
        finally:
            kill_session(process)


@contextlib.asynccontextmanager
async def _open_watchdog() -> AsyncIterator[int]:
    """Starts a watchdog, and gives the descriptor of the pipe that it reads."""
    quiet = subprocess.DEVNULL
    with open_watchdog_pipe() as (reader, write_end):
        async with _open_shell([_WATCHDOG], stdin=reader, stdout=quiet, stderr=quiet):
            reader.close()
            yield write_end


@contextlib.asynccontextmanager
async def _open_shell(
    arguments: Sequence[str], env: Mapping[str, str] | None = None, **options: Any
) -> AsyncIterator[trio.Process]:
    process = await trio.lowlevel.open_process(
        ["/bin/sh", "-c", *arguments], env=env or {}, start_new_session=True, **options
    )
    try:
        yield process
    finally:
        with contextlib.suppress(PermissionError):
            process.kill()
        # Bounded, since a process that has become another user's cannot be killed.
        with trio.move_on_after(5, shield=True):
            for stream in filter(None, [process.stdin, process.stdout]):
                await stream.aclose()
            await process.wait()


def kill_session(leader: trio.Process) -> None:
    """Kill every process group in the leader's session, as the watchdog would."""
    with contextlib.suppress(OSError):
        os.killpg(leader.pid, signal.SIGKILL)
    for pid in _process_ids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == leader.pid:
                os.killpg(os.getpgid(pid), signal.SIGKILL)


def _process_ids() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208
    except OSError:
        return []

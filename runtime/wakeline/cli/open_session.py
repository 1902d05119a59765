"""One session with its agent loaded and its runtime open, for as long as a command needs them."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

import attrs

from wakeline.api.result import Result
from wakeline.api.runtime import Runtime
from wakeline.api.session import Session
from wakeline.api.startup import open_runtime
from wakeline.cli import terminal
from wakeline.cli.agent_flags import AgentFlags
from wakeline.cli.display import Display
from wakeline.cli.run_loop import RunLoop
from wakeline.cli.run_status import StatusReporter
from wakeline.cli.shell_commands import SessionCommands
from wakeline_journal.records import Json
from wakeline_journal.session_info import SessionInfo, Status

_GRACE_SECONDS = 10


@attrs.frozen
class OpenSession:
    """A session that a command has opened, with its runtime and the objects that display it."""

    runtime: Runtime
    session: Session[Any]
    info: SessionInfo | None
    """The session as the command found it, or None if it had not begun."""
    run_loop: RunLoop
    reporter: StatusReporter

    async def go_on(self, *, after_cancel: bool = False) -> Result[Any]:
        session = self.session
        stopped = [Status.FAILED, Status.LIMIT]
        if after_cancel:
            stopped.append(Status.CANCELLED)
        status = (await session.info()).status
        return await self.run_loop.attend(session.retry if status in stopped else session.wait)

    async def has_begun(self) -> bool:
        return await self.runtime.journal.info(self.session.id) is not None


@contextlib.asynccontextmanager
async def open_session(
    session: str | None,
    flags: AgentFlags,
    journal: str | None,
    display: Display,
    context: Mapping[str, Json] | None = None,
) -> AsyncIterator[OpenSession]:
    loaded = flags.load()
    opening = open_runtime(loaded.agent, journal=journal, prices=flags.prices, grace=_GRACE_SECONDS)
    async with opening as runtime:
        id = runtime.session(session).id
        info = await runtime.journal.info(id)
        handle = runtime.session(id, loaded.agent, loaded.context(info, context))
        run_loop = RunLoop.of(handle, info, display, yes=flags.yes)
        commands = SessionCommands(id, runtime.journal.location)
        reporter = StatusReporter(commands, flags.again(loaded), flags.folder(loaded))
        yield OpenSession(
            runtime=runtime, session=handle, info=info, run_loop=run_loop, reporter=reporter
        )
        if running := ", ".join(sorted(set(display.running.values()))):
            notice = f"Giving {running} up to {_GRACE_SECONDS} s to finish. Ctrl-C stops it now."
            terminal.err((notice, "dim"))

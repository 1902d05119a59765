"""Makes a recorded session into a regression test."""

import contextlib
import contextvars
import functools
import os
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import trio

from wakeline import keeping
from wakeline.api.agent import Agent
from wakeline.api.journals import Location, open_journal
from wakeline.api.runtime import Runtime
from wakeline.api.startup import open_runtime
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal

if TYPE_CHECKING:
    from wakeline.debugging import AgentReplay


def assert_replays(
    agent: Agent[Any],
    recording: Location,
    *,
    journal: Location | None = None,
    real: Iterable[str] = (),
    ignore: Iterable[str] = (),
    loop: Literal["trio", "asyncio"] = "trio",
    **options: Any,
) -> None:
    """Raise AssertionError, with a diff, where today's agent first parts from a recording.

    It also fails if no step, or a subagent, or a tool in `real` was left untried.
    It needs no key and is not awaited: it runs on a thread of its own, in any kind of test.

    Args:
        recording: A file that `wakeline import` reads or, with `journal`, a session's id.
        real: The tools to run again, with their effects. The others give their recorded results.
        ignore: Kinds of divergence to pass over, such as "prompt", or "subagents".
        loop: What the agent's async tools and hooks are written for.
        options: `deps`, `secrets` and `prices`, as for `open_runtime`.
    """
    __tracebackhide__ = True

    async def main() -> "list[AgentReplay]":
        with tempfile.TemporaryDirectory() as folder:
            async with open_runtime(
                agent, journal=Path(folder, "scratch.db"), **options
            ) as runtime:
                work = functools.partial(
                    _replay_recording, runtime, recording, journal, real, ignore
                )
                found: list[AgentReplay] = await (
                    runtime.dispatch(work) if runtime.dispatch else work()
                )
                return found

    with ThreadPoolExecutor(1) as thread:
        replays = thread.submit(contextvars.Context().run, _run, main, loop).result()
    if diverged := [str(each.divergence) for each in replays if each.divergence]:
        raise AssertionError("\n\n".join(diverged))
    if not any(each.steps for each in replays):
        raise AssertionError(f"{recording} has no step of its own agent to replay")
    if unreplayed := [session for each in replays for session in each.unreplayed]:
        raise AssertionError(
            f"these subagents were not replayed: {', '.join(map(repr, unreplayed))}. Export the"
            ' session that started them with --tree, or pass ignore="subagents"'
        )
    if never_ran := set.intersection(*(set(each.never_ran) for each in replays)):
        names = ", ".join(map(repr, sorted(never_ran)))
        raise AssertionError(f"`real` names {names}, but {recording} has no such call to run again")


def _run(main: Any, loop: str) -> "list[AgentReplay]":
    import asyncio

    if loop not in ("trio", "asyncio"):
        raise InvalidInput(f"loop must be trio or asyncio; got {loop!r}")
    found: list[AgentReplay] = trio.run(main) if loop == "trio" else asyncio.run(main())
    return found


async def _replay_recording(
    runtime: Runtime,
    recording: Location,
    location: Location | None,
    real: Iterable[str],
    ignore: Iterable[str],
) -> "list[AgentReplay]":
    from wakeline.debugging.agent_replay import names_in, replay_in_runtime

    real, ignore = names_in(real), names_in(ignore)
    async with contextlib.AsyncExitStack() as stack:
        if location is None:
            journal = runtime.journal
            sessions = await _tops(journal, await keeping.import_file(journal, recording))
        else:
            journal = await stack.enter_async_context(open_journal(location, readonly=True))
            sessions = [os.fspath(recording)]
        return [await replay_in_runtime(runtime, journal, each, real, ignore) for each in sessions]


async def _tops(journal: Journal, sessions: list[str]) -> list[str]:
    """Subagents are replayed through their parents."""
    infos, among = [await journal.info(session) for session in sessions], set(sessions)
    return [info.id for info in infos if info and info.parent not in among]

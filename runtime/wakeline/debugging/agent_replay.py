"""Runs today's agent code against a recorded session, up to the first divergence.

The model's replies, people's messages and decisions, and compactions are as recorded. Wherever
the agent's code decided something, it is run again, and its answer is compared with the record.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from wakeline.api.agent import Agent
from wakeline.api.runtime import Runtime
from wakeline.api.startup import open_on_trio
from wakeline.bridge.journals import on_any_loop
from wakeline.debugging.divergence import IGNORABLE, Divergence, RecordComparer
from wakeline.debugging.dry_run_session import DryRunSession
from wakeline_actors.session.replay import Walk
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_actors.tools.subagent import Subagent
from wakeline_journal import reader
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import Progress, find, no_progress
from wakeline_journal.records import ChildStarted, Record
from wakeline_journal.session_info import SessionInfo

_IGNORABLE = (*IGNORABLE, "subagents")


@attrs.frozen
class AgentReplay:
    """The result of replaying a recorded session against today's agent."""

    steps: int
    """How many steps were compared, including those of subagents."""
    real_calls: int
    divergence: Divergence | None
    unreplayed: tuple[str, ...] = ()
    """The subagent sessions that were skipped, as the journal or today's agent lacks them."""
    never_ran: tuple[str, ...] = ()
    """The tools in `real` for which the recording had no call to run again."""


@on_any_loop
async def replay_agent(
    journal: Journal,
    /,
    session: str,
    agent: Agent[Any],
    *,
    real: Iterable[str] = (),
    ignore: Iterable[str] = (),
    until: int | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> AgentReplay:
    """Replay a session against `agent`. It calls no model, and writes nothing to the journal.

    Args:
        real: The tools to run again, with their effects. The others give their recorded results.
        ignore: Kinds of divergence to pass over, from `IGNORABLE`, or "subagents" to leave
            those out.
        options: `deps`, `secrets` and `prices`, as for `open_runtime`.
    """
    with tempfile.TemporaryDirectory() as folder:
        async with open_on_trio(agent, journal=Path(folder, "scratch.db"), **options) as runtime:
            return await replay_in_runtime(runtime, journal, session, real, ignore, until, progress)


async def replay_in_runtime(
    runtime: Runtime,
    journal: Journal,
    session: str,
    real: Iterable[str],
    ignore: Iterable[str],
    until: int | None = None,
    progress: Progress = no_progress,
) -> AgentReplay:
    """`replay_agent`, with the one agent of a runtime that has nothing else to do."""
    assert runtime.only_agent
    family = _FamilyReplay(
        journal=journal, supervisor=runtime.supervisor, real=names_in(real), ignore=names_in(ignore)
    )
    await family.check_names()
    found = await family.replay(await find(journal, session), runtime.only_agent, until, progress)
    ran = [tool for each in family.comparers for tool in each.ran]
    never_ran = () if found else tuple(sorted(family.real.difference(ran)))
    return AgentReplay(
        steps=family.steps,
        real_calls=len(ran),
        divergence=found,
        unreplayed=tuple(family.unreplayed),
        never_ran=never_ran,
    )


@attrs.define
class _FamilyReplay:
    """Replays a session and its subagents, and keeps the totals over all of them."""

    journal: Journal
    supervisor: Supervisor
    real: frozenset[str]
    ignore: frozenset[str]
    comparers: list[RecordComparer] = attrs.field(factory=list)
    unreplayed: list[str] = attrs.field(factory=list)
    steps: int = 0

    async def replay(
        self,
        info: SessionInfo,
        agent_name: str,
        until: int | None = None,
        progress: Progress = no_progress,
    ) -> Divergence | None:
        walk = Walk(journal=self.journal, info=info, until=until, progress=progress)
        today = DryRunSession(
            journal=self.journal,
            session=info.incarnation,
            state=walk.state,
            supervisor=self.supervisor,
            agent=agent_name,
        )
        self.comparers.append(comparer := RecordComparer(today, self.real, self.ignore))
        async for record in walk:
            is_step = comparer.count(record)
            if walk.state.agent != info.agent:
                continue  # a fork inherited it from another agent
            self.steps += is_step
            if found := await comparer.compare(record) or await self._replay_child(info.id, record):
                return found
        return None

    async def _replay_child(self, parent: str, record: Record) -> Divergence | None:
        if not isinstance(record, ChildStarted) or "subagents" in self.ignore:
            return None
        child = await self.journal.info(record.session)
        has_agent = record.agent in self.supervisor.blueprints
        if child and has_agent and await self._is_child(child, parent, record):
            return await self.replay(child, record.agent)
        self.unreplayed.append(record.session)
        return None

    async def _is_child(self, child: SessionInfo, parent: str, started: ChildStarted) -> bool:
        """Whether `child` is the session that the record `started` began.

        If a fork inherited the record, the child's parent is another session that holds the same
        record.
        """
        if child.parent == parent:
            return True
        if not (child.parent and (origin := await self.journal.info(child.parent))):
            return False
        return await reader.record_at(self.journal, origin.incarnation, started.seq) == started

    async def check_names(self) -> None:
        if unknown := self.ignore - set(_IGNORABLE):
            raise InvalidInput(f"ignore takes {', '.join(_IGNORABLE)}; got {min(unknown)!r}")
        tools = set[str]()
        for blueprint in self.supervisor.blueprints.values():
            for toolset in blueprint.toolsets if self.real else ():
                await blueprint.list_toolset(toolset)
            tools |= {n for n, tool in blueprint.tools.items() if not isinstance(tool, Subagent)}
        if unknown := self.real - tools:
            known = ", ".join(sorted(tools)) or "none"
            raise InvalidInput(f"{min(unknown)!r} is no tool that can run; these are: {known}")


def names_in(given: Iterable[str]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given)

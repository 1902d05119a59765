"""A runtime: some agents, a journal, and the supervisor that runs their sessions."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, overload

from wakeline.api import decisions, mail
from wakeline.api.agent import Agent, Output
from wakeline.api.result import Pending
from wakeline.api.session import Session
from wakeline.bridge.loop_dispatch import Dispatch, on_runtime_loop
from wakeline_actors.sanitize import clean_text
from wakeline_actors.supervisor.deletion import let_subscribers_finish
from wakeline_actors.supervisor.health import Health
from wakeline_actors.supervisor.journal_watcher import JournalWatcher
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_journal.errors import InvalidInput, SessionMismatch
from wakeline_journal.names import MAX_NAME_CHARS, checked_name
from wakeline_journal.records import IMPORTED, KINDS, Json
from wakeline_journal.session_info import SessionInfo, Status

MAX_PAGE = 10_000


class Runtime:
    """From `open_runtime`. It starts nothing by itself: a session resumes when it is used."""

    def __init__(
        self, agents: Mapping[str, Agent[Any]], supervisor: Supervisor, watcher: JournalWatcher
    ) -> None:
        self.agents = agents
        self.only_agent = next(iter(agents)) if len(agents) == 1 else None
        self.journal = self._journal = supervisor.journal
        """For `reports`, `debugging` and `keeping`, on the loop that opened the runtime."""
        self.supervisor = supervisor
        self._watcher = watcher
        self.dispatch: Dispatch | None = None

    def __repr__(self) -> str:
        return f"<Runtime on {self._journal.location}>"

    @overload
    def session(
        self, id: str | None, agent: Agent[Output], context: Mapping[str, Json] | None = None
    ) -> Session[Output]: ...
    @overload
    def session(
        self, *, agent: Agent[Output], context: Mapping[str, Json] | None = None
    ) -> Session[Output]: ...
    @overload
    def session(
        self,
        id: str | None = None,
        agent: str | None = None,
        context: Mapping[str, Json] | None = None,
    ) -> Session[Any]: ...
    def session(
        self,
        id: str | None = None,
        agent: Agent[Any] | str | None = None,
        context: Mapping[str, Json] | None = None,
    ) -> Session[Any]:
        """A handle on a session, with a new id if none is given.

        `agent` and `context` open a new session. An existing one must match those that are given.
        """
        name = agent.name if isinstance(agent, Agent) else agent
        if name is not None and self.agents and name not in self.agents:
            raise InvalidInput(f"this runtime has no agent {name!r}, only {', '.join(self.agents)}")
        return Session(
            self,
            f"s-{secrets.token_hex(6)}" if id is None else checked_name("a session id", id),
            None if name is None else checked_name("an agent's name", name),
            context,
        )

    @on_runtime_loop
    async def sessions(
        self,
        where: Mapping[str, Json] | None = None,
        status: Status | str | None = None,
        *,
        parent: str | None = None,
        roots: bool = False,
        search: str = "",
        before: int | None = None,
        limit: int = 100,
    ) -> list[SessionInfo]:
        """A page of sessions, newest first. Give the last `number` as `before` for the next.

        `where` matches keys of the context, and `search` the id, the agent or the first message.
        `parent` lists a session's subagents; `roots` leaves all subagents out.
        """
        wanted = None if status is None else mail.choice(Status, "status", status)
        return await self._journal.sessions(
            where=self._where(where),
            status=wanted,
            parent=parent and checked_name("a session id", parent),
            roots=roots,
            search=clean_text(search)[:MAX_NAME_CHARS],
            before=before,
            limit=_page(limit),
        )

    @on_runtime_loop
    async def pending(
        self,
        where: Mapping[str, Json] | None = None,
        *,
        before: str | None = None,
        limit: int = 100,
    ) -> list[Pending]:
        """What up to `limit` sessions wait for, newest first.

        For the next page, give the last item's `session` as `before`.
        """
        found: list[list[Pending]] = []
        below = (await self.session(before).info()).number if before else None
        while len(found) < _page(limit):
            page = await self._journal.sessions(
                where=self._where(where),
                pending=True,
                roots=True,
                before=below,
                limit=limit - len(found),
            )
            if not page:
                break
            now, below = self.supervisor.services.clock(), page[-1].number
            found += filter(None, [await decisions.undecided(self._journal, i, now) for i in page])
        return [item for items in found for item in items]

    @on_runtime_loop
    async def work(self) -> NoReturn:
        """Until cancelled, keep claiming this runtime's unfinished sessions that have no owner."""
        await self._watcher.work()

    @on_runtime_loop
    async def delete(self, *ids: str, idle_since: float | None = None) -> list[str]:
        """Stop and delete sessions, with their subagents. It gives the ids of all that went.

        Subscribers first get a few seconds to read what they have not seen. With `idle_since`, a
        session stays if it is unfinished, or has had a record since that time.
        """
        infos = [await self.session(id).info() for id in ids]
        for info in infos:
            if info.parent and info.parent not in ids and await self._journal.info(info.parent):
                raise SessionMismatch(
                    f"session {info.id!r} is a subagent's; delete {info.parent!r} instead"
                )
        if idle_since is None:
            await let_subscribers_finish(self.supervisor, infos)
        sessions = [info.incarnation for info in infos]  # an id may have been taken anew by now
        deleted = await self._journal.delete(sessions, idle_since=idle_since)
        for id in deleted:
            self.supervisor.retire(self.supervisor.channel(id))
        return deleted

    @on_runtime_loop
    async def import_messages(
        self,
        messages: Sequence[Mapping[str, Json]],
        *,
        id: str | None = None,
        agent: Agent[Any] | str | None = None,
        context: Mapping[str, Json] | None = None,
    ) -> Session[Any]:
        """A new session whose history is a list of messages in OpenAI's Chat Completions form."""
        from wakeline.importers.conversations import record_messages  # few programs need it

        name = agent.name if isinstance(agent, Agent) else agent or self.only_agent
        session = self.session(id, name, context)
        services = self.supervisor.services
        await record_messages(
            self._journal,
            messages,
            session.id,
            name or IMPORTED,
            self._where(context) or {},
            services.secrets,
            services.clock(),
        )
        return session

    def has_room(self, session: str) -> bool:
        """Whether the session is active, or could be at once under `max_active`."""
        return self.supervisor.limiter.has_room(session)

    def health(self) -> Health:
        supervisor, counters = self.supervisor, self.supervisor.counters
        gates = supervisor.services.gates
        labels = [gate.label for gate in gates.values()]
        return Health(
            supervisor.limiter.taken,
            supervisor.limiter.size,
            {g.label if labels.count(g.label) == 1 else key: g.state for key, g in gates.items()},
            len(supervisor.failing),
            {name: counters.kinds.get(kind, 0) for name, kind in KINDS.items()},
            counters.tally,
        )

    def _where(self, where: Mapping[str, Json] | None) -> dict[str, Json] | None:
        return None if where is None else mail.context(self.supervisor.services.secrets, where)


def _page(limit: int) -> int:
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidInput(f"limit must be from 1 to {MAX_PAGE:,}; got {limit}")
    return limit

"""A runtime: some agents, a journal, and the supervisor that runs their sessions."""

import secrets
from collections.abc import Mapping
from typing import Any, NoReturn, overload

import trio

from wakeline.api import decisions, mail
from wakeline.api.agent import Agent, Output
from wakeline.api.names import checked_name
from wakeline.api.result import Pending
from wakeline.api.session import Session
from wakeline_actors.supervisor.lookout import Lookout
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import SessionInfo, Status
from wakeline_journal.records.content import Json

MAX_PAGE = 10_000


class Runtime:
    """From `open_runtime`. It starts nothing by itself: a session resumes when it is used."""

    def __init__(
        self, agents: Mapping[str, Agent[Any]], supervisor: Supervisor, lookout: Lookout
    ) -> None:
        self.agents = agents
        self.only_agent = next(iter(agents)) if len(agents) == 1 else None
        self.journal = supervisor.journal
        self.supervisor = supervisor
        self.lookout = lookout

    def __repr__(self) -> str:
        return f"<Runtime on {self.journal.location}>"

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

    async def sessions(
        self,
        where: Mapping[str, Json] | None = None,
        status: Status | str | None = None,
        *,
        before: int | None = None,
        limit: int = 100,
    ) -> list[SessionInfo]:
        """A page of sessions, newest first. Give the last `number` as `before` for the next."""
        wanted = None if status is None else mail.choice(Status, "status", status)
        return await self.journal.sessions(
            where=self._where(where), status=wanted, before=before, limit=_page(limit)
        )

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
            page = await self.journal.sessions(
                where=self._where(where), pending=True, before=below, limit=limit - len(found)
            )
            if not page:
                break
            now, below = self.supervisor.services.clock(), page[-1].number
            found += filter(None, [await decisions.undecided(self.journal, i, now) for i in page])
        return [item for items in found for item in items]

    async def work(self) -> NoReturn:
        """Until cancelled, keep claiming this runtime's unfinished sessions that have no owner."""
        self.lookout.workers += 1
        try:
            await self.lookout.look()
            await trio.sleep_forever()
        finally:
            self.lookout.workers -= 1

    def _where(self, where: Mapping[str, Json] | None) -> dict[str, Json] | None:
        return None if where is None else mail.context(self.supervisor.services.secrets, where)


def _page(limit: int) -> int:
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidInput(f"limit must be from 1 to {MAX_PAGE:,}; got {limit}")
    return limit

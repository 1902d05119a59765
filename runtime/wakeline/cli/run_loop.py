"""Runs a session from the terminal until it is at rest."""

import contextlib
import functools
import math
import secrets
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self, TypeAlias

import attrs

from wakeline.api.result import Result, RunFailed
from wakeline.api.session import Session
from wakeline.api.streams import Follower
from wakeline.cli.display import Display
from wakeline.cli.prompts import DecisionPrompter
from wakeline_actors.tools.attachment import Attachment
from wakeline_journal.errors import WakelineError
from wakeline_journal.records import Outcome, Record
from wakeline_journal.scopes import open_service_nursery
from wakeline_journal.session_info import SessionInfo

Action: TypeAlias = Callable[[], Awaitable[Result[Any]]]


@attrs.define
class RunLoop:
    """Waits on a session's runs, prints their events, and asks for the decisions that they need."""

    session: Session[Any]
    display: Display
    _prompter: DecisionPrompter
    _events: Follower
    _shown: int

    @classmethod
    def of(
        cls, session: Session[Any], info: SessionInfo | None, display: Display, *, yes: bool
    ) -> Self:
        """Make a loop that prints the records after `info`, which is None for a new session."""
        after = info.seq if info else 0
        return cls(
            session=session,
            display=display,
            prompter=DecisionPrompter(session, yes),
            events=session.follow(after),
            shown=after,
        )

    async def say(
        self, text: str, id: str | None = None, attachments: Iterable[Attachment] = ()
    ) -> Result[Any]:
        id = self.display.own_message = secrets.token_hex(8) if id is None else id
        run = functools.partial(self.session.run, text, id, attachments=attachments)
        result = await self._watch(run)
        if result.outcome is not Outcome.WAITING:
            return result
        await self._decide_pending(result)
        return await self._watch(run)  # this message's result, though others may have run since

    async def attend(self, action: Action) -> Result[Any]:
        """Run `action`, and decide what it waits for.

        A failure or a limit is returned, not raised.
        """
        return await self._decide_pending(await self._watch(action))

    async def _decide_pending(self, result: Result[Any]) -> Result[Any]:
        while result.outcome is Outcome.WAITING and await self._prompter.settle(result.pending):
            result = await self._watch(self.session.wait)
        return result

    async def _watch(self, action: Action) -> Result[Any]:
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._show_meanwhile)
            try:
                result = await action()
            except RunFailed as failure:
                result = failure.result
        await self._show_until((await self.session.info()).overview.settled)
        return result

    async def _show_meanwhile(self) -> None:
        with contextlib.suppress(WakelineError):  # the action raises it too, with more detail
            await self._show_until(math.inf)

    async def _show_until(self, seq: float) -> None:
        while self._shown < seq:
            event = await anext(self._events)
            if isinstance(event, Record):
                self._shown = event.seq
            self.display.show(event)

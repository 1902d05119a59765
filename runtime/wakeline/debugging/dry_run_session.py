"""Today's agent, put in a recorded session's place to see what it would write next.

It runs the session actor's own steps. What they append is collected, and goes to no journal.
"""

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import cast

import attrs
from msgspec.structs import replace

from wakeline.api.agent import as_configured
from wakeline_actors.core.state import CallState, SessionState
from wakeline_actors.live.channel import Channel
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.session.appender import Log, R
from wakeline_actors.session.bound_agent import BoundAgent, CachedState
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.guards import GuardFailed, Refuse, hook_result
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Digest, InputReceived, InputRefused, Record, ToolReturned
from wakeline_journal.session_info import Incarnation


@attrs.define
class _DryLog:
    """A `Log` that holds the last record that was appended, and changes no state."""

    state: SessionState
    now: Callable[[], float]
    blob: Callable[[Digest], Awaitable[bytes]]
    last: Record = attrs.field(init=False)
    blobs: Mapping[Digest, bytes] = attrs.field(factory=dict)

    def append(self, record: R, blobs: Mapping[Digest, bytes] | None = None) -> R:
        self.last, self.blobs = record, blobs or {}
        return record

    async def commit(self) -> None:
        """Nothing is stored."""

    async def confirm(self) -> None:
        """Nothing is owned."""


@attrs.define(kw_only=True)
class _DryRunAgent(BoundAgent):
    """A bound agent that has today's prompt and tools in place of the journalled ones."""

    todays: Preamble = attrs.field(factory=Preamble)

    async def preamble(self) -> Preamble:
        return self.todays


class DryRunSession:
    """A session that runs today's agent with real effects, on a log that stores nothing."""

    def __init__(
        self,
        journal: Journal,
        session: Incarnation,
        state: SessionState,
        supervisor: Supervisor,
        agent: str,
    ) -> None:
        services, cached = attrs.evolve(supervisor.services, journal=journal), CachedState(state)
        self.id, self.state, self.secrets = session.id, state, services.secrets
        # No server is asked for its window.
        self.blueprint = attrs.evolve(supervisor.blueprints[agent], resolve=as_configured)
        self.log = _DryLog(state, services.clock, functools.partial(journal.blob, of=session))
        log = cast(Log, self.log)
        self._agent = _DryRunAgent(
            blueprint=self.blueprint,
            session=session,
            view=SessionView(session.id, state),
            deps=services.deps,
            log=log,
            cached=cached,
            journal=journal,
        )
        self._session = OwnedSession(
            agent=self._agent,
            log=log,
            cached=cached,
            channel=Channel(session.id),
            services=services,
            supervisor=supervisor,
        )

    async def define(self, recorded: Preamble) -> Preamble:
        """Today's prompt and tools, which hold from now on."""
        defined = await self.blueprint.define(self._agent.view.context, recorded.tools)
        self._agent.todays = defined.preamble
        return defined.preamble

    async def admit(self, said: InputReceived) -> InputReceived | InputRefused:
        async def admitted(text: str) -> InputReceived | InputRefused:
            try:
                return await self._session.admission.message(replace(said, text=text))
            except GuardFailed as failure:
                return InputRefused(said.id, str(failure))

        async def hooked(text: str) -> str:
            return getattr(await admitted(text), "text", text)

        return await admitted(await _before(hooked, said.text))

    async def check(self, call: CallState) -> Record:
        await self._session.checker.check(call)
        return self.log.last

    async def pass_on(self, call: CallState, result: ToolReturned) -> Record:
        """Put a recorded result through today's hooks and size cap, and give the new record."""
        hooks, blob = self.blueprint.hooks, self.log.blob

        async def hooked(text: str) -> str:
            described = attrs.evolve(self._agent.describe(call), failed=result.error)
            return await hook_result(hooks, described, text)

        text = (await blob(result.whole)).decode() if result.whole else result.text
        files = tuple([Attachment(await blob(item.blob), item.name) for item in result.media])
        output = ToolOutput(await _before(hooked, text) if hooks else text, files, result.error)
        await self._session.results.give_hooked(attrs.evolve(call, starts=1), output)
        return self.log.last

    async def run_for_real(self, call: CallState) -> Record:
        await self._session.calls.run_one(call)
        return self.log.last


async def _before(hooked: Callable[[str], Awaitable[str]], text: str) -> str:
    """Guess the text that the hooks were given, since the journal has only what they returned.

    Hooks that wrap a text would wrap it twice, so a wrapping that is already there is taken off.
    """
    try:
        again = await hooked(text)
        head, found, tail = again.partition(text or "\0")
        if found and (head or tail) and text.startswith(head) and text.endswith(tail):
            return text[len(head) : len(text) - len(tail)]
    except (Refuse, GuardFailed):
        pass
    return text

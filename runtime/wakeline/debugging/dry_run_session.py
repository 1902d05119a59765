"""Today's agent, put in a recorded session's place to see what it would write next.

It runs the session actor's own steps. What they append is collected, and goes to no journal.
"""

from collections.abc import Awaitable, Callable, Mapping

import attrs

from wakeline.api.agent import as_configured
from wakeline_actors.live.channel import Channel
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.session.owned_session import CachedState
from wakeline_actors.session.owned_session import Services
from wakeline_actors.session.appender import Appender, R
from wakeline_actors.session.blueprint import Blueprint
from wakeline_actors.session.effects.checks import check_call
from wakeline_actors.session.effects.results import give_hooked_result
from wakeline_actors.session.effects.calls import run_calls
from wakeline_actors.core.state import CallState
from wakeline_actors.core.state import SessionState
from wakeline_actors.core.state import Stage
from wakeline_actors.session.toolbox import describe
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.guards import GuardFailed, Input, Refuse, hook_input, hook_result
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.protocol import Journal
from wakeline_journal.records import ToolReturned
from wakeline_journal.records import Digest
from wakeline_journal.records import Record
from wakeline_journal.records import InputReceived, InputRefused
from wakeline_journal.session_info import Incarnation
from wakeline_journal.session_info import Overview
from wakeline_journal.write_types import Claim


class _Pad(Appender):
    """Holds the last record that was appended, and changes no state."""

    last: Record

    def append(
        self, record: R, blobs: Mapping[Digest, bytes] | None = None, *, mail: str | None = None
    ) -> R:
        self.last, self.blobs = record, dict(blobs or {})
        return record

    async def commit(self) -> None:
        pass


class DryRunSession(OwnedSession):
    log: _Pad

    def __init__(
        self,
        journal: Journal,
        session: Incarnation,
        state: SessionState,
        services: Services,
        role: Blueprint,
    ) -> None:
        claim = Claim(
            session.id, session.number, 0, role.name, state.seq, b"", Overview(), {}, [], 0
        )
        services = attrs.evolve(services, journal=journal)
        blueprint = attrs.evolve(role, resolve=as_configured)  # no server is asked for its window
        super().__init__(services, blueprint, claim, CachedState(state), Channel(session.id), self)  # type: ignore[arg-type]
        self.log = _Pad(journal, claim, state, self.clock, self)  # type: ignore[arg-type]
        self._preamble = Preamble()

    async def preamble(self) -> Preamble:
        return self._preamble

    async def define(self, recorded: Preamble) -> Preamble:
        """Today's prompt and tools, which hold from now on."""
        self._preamble = (await self.blueprint.define(self.context, recorded.tools)).preamble
        return self._preamble

    async def admit(self, said: InputReceived) -> InputReceived | InputRefused:
        async def hooked(text: str) -> str:
            given = Input(text, said.source, self.id, self.context, self.services.deps)
            return self.secrets.clean(await hook_input(self.blueprint.hooks, given))

        try:
            return InputReceived(said.id, await hooked(await _before(hooked, said.text)))
        except (Refuse, GuardFailed) as refusal:
            return InputRefused(said.id, str(refusal))

    async def check(self, call: CallState) -> Record:
        await check_call(self, call)
        return self.log.last

    async def pass_on(self, call: CallState, result: ToolReturned) -> Record:
        """A recorded result, through the hooks and the cap."""
        hooks, blob = self.blueprint.hooks, self.log.blob

        async def hooked(text: str) -> str:
            described = attrs.evolve(describe(self, call), failed=result.error)
            return await hook_result(hooks, described, text)

        text = (await blob(result.whole)).decode() if result.whole else result.text
        files = tuple([Attachment(await blob(item.blob), item.name) for item in result.media])
        output = ToolOutput(await _before(hooked, text) if hooks else text, files, result.error)
        await give_hooked_result(self, attrs.evolve(call, starts=1), output)
        return self.log.last

    async def run_for_real(self, call: CallState) -> Record:
        """The others of its step count as done, so that this call alone runs."""
        step = self.state.run and self.state.run.step
        assert step
        calls = step.calls
        step.calls = [c if c is call else attrs.evolve(c, stage=Stage.DONE) for c in calls]
        try:
            await run_calls(self, [call])
        finally:
            step.calls = calls
        return self.log.last


async def _before(hooked: Callable[[str], Awaitable[str]], text: str) -> str:
    """What hooks were given, as far as can be told: the journal has only what they returned.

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

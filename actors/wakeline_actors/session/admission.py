"""Masks and hooks a delivery on its way from the inbox into the stream."""

import copy
from collections.abc import Mapping, Sequence

import attrs
from msgspec.structs import replace

from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.blueprint import Blueprint
from wakeline_actors.session.bound_agent import BoundAgent
from wakeline_actors.tools.guards import (
    Hook,
    Input,
    Refuse,
    hook_input,
    hook_result,
)
from wakeline_actors.tools.protocol import Call
from wakeline_journal import reader
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    Decided,
    Decision,
    DecisionRequested,
    InputReceived,
    InputRefused,
)


@attrs.define(kw_only=True)
class Admission:
    """Turns a delivery into its record, by masking secrets and running hooks.

    Secrets are masked again here because the owner may know more of them than the sender.
    """

    _agent: BoundAgent
    _blueprints: Mapping[str, Blueprint]
    _journal: Journal
    _secrets: Secrets

    async def message(self, record: InputReceived) -> InputReceived | InputRefused:
        """Raises GuardFailed."""
        agent, clean = self._agent, self._secrets.clean
        text, source = clean(record.text), clean(record.source)
        if hooks := agent.blueprint.hooks:
            said = Input(
                text=text,
                source=source,
                session=agent.session.id,
                context=agent.view.context,
                deps=agent.deps,
            )
            try:
                text = clean(await hook_input(hooks, said))
            except Refuse as refusal:
                return InputRefused(record.id, clean(str(refusal)))
            if not (text.strip() or record.media):
                return InputRefused(record.id, "a hook left it blank")
        return replace(record, text=text, source=source)

    async def decision(self, decided: Decided, pending: Sequence[DecisionRequested]) -> Decided:
        """An answer or a verdict's result passes the result hooks before it is journalled.

        Raises GuardFailed.
        """
        clean = self._secrets.clean
        decided = replace(decided, text=decided.text and clean(decided.text), by=clean(decided.by))
        is_result = decided.decision in (Decision.ANSWERED, Decision.APPLIED)
        if decided.text is None or decided.hooked or not is_result:
            return decided
        asked = next((each for each in pending if each.seq == decided.request), None)
        if asked is None:  # a cancel came first, so no hook will ever see the text
            return (
                replace(decided, text=None, hooked=True) if self._agent.blueprint.hooks else decided
            )
        hooks, call = await self._hooks_for(asked)
        if not any(hook.result for hook in hooks):
            return decided
        try:
            text, withheld = await hook_result(hooks, call, decided.text), False
        except Refuse as refusal:
            text, withheld = str(refusal), True
        return replace(decided, text=clean(text), hooked=True, withheld=withheld)

    async def _hooks_for(self, asked: DecisionRequested) -> tuple[Sequence[Hook], Call]:
        """The hooks of the agent that made the call, which may be a subagent at any depth."""
        agent = self._agent
        id, hooks = agent.session.id, agent.blueprint.hooks
        while asked.via and (child := await self._journal.info(asked.via[0])):
            blueprint = self._blueprints.get(child.agent)
            id, hooks = child.id, blueprint.hooks if blueprint else ()
            asked = await reader.referenced(
                self._journal, child.incarnation, asked.via[1], DecisionRequested
            )
        arguments = copy.deepcopy(asked.arguments)
        return hooks, Call(
            id=asked.call,
            tool=asked.tool,
            arguments=arguments,
            session=id,
            context=agent.view.context,
            deps=agent.deps,
        )

"""Journals the agent's definition when it changes. Once a run has begun, only its models can."""

import attrs
import msgspec

from wakeline_actors.core.limits import within_allowance
from wakeline_actors.core.state import Run
from wakeline_actors.session.appender import Log
from wakeline_actors.session.bound_agent import BoundAgent
from wakeline_journal.records import AgentDefined, Usage


class DefinitionFailed(Exception):
    """The run cannot begin. The message says why."""


@attrs.define(kw_only=True)
class Definer:
    """Keeps the journalled definition in step with today's agent."""

    _log: Log
    _agent: BoundAgent

    async def settle(self, run: Run) -> None:
        if run.defined:
            return await self.follow_models()
        has_list = self._agent.blueprint.toolsets and self._log.state.definition
        earlier = (await self._agent.preamble()).tools if has_list else None
        try:
            defined = await self._agent.blueprint.define(self._agent.view.context, earlier)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise DefinitionFailed(
                f"the agent's prompt and tools could not be made ready: {cause}"
            ) from error
        definition = defined.definition
        if allowance := self._log.state.allowance:
            definition = msgspec.structs.replace(
                definition, limits=within_allowance(definition.limits, allowance)
            )
        if definition != self._log.state.definition:
            self._log.append(AgentDefined(definition), defined.blobs)

    async def follow_models(self) -> None:
        """Switch the definition to today's models.

        Endpoints that come from a journal are never called, so a run that outlives a deploy uses
        the new ones.
        """
        blueprint = self._agent.blueprint
        targets, preamble = await blueprint.targets(), await self._agent.preamble()
        policy, definition = blueprint.policy(targets), self._agent.definition
        if (targets, policy) != (definition.targets, definition.compaction):
            envelopes = blueprint.envelopes(targets, preamble)
            moved = msgspec.structs.replace(
                definition, targets=targets, envelopes=envelopes, compaction=policy
            )
            self._log.append(AgentDefined(moved, models_only=True))

    def cannot_afford(self) -> str | None:
        """Checks a subagent's first call beforehand, so that a wide fan-out keeps the budget."""
        state, limits = self._log.state, self._agent.definition.limits
        tokens = state.conversation.tokens
        price = limits.cost and self._agent.blueprint.pricing.price(
            self._agent.definition.targets[0], self._log.now()
        )
        cost = price.cost(Usage(fresh_input=tokens)) if price else None
        if (limits.tokens and tokens > limits.tokens) or (
            cost and limits.cost and cost.amount > limits.cost
        ):
            return f"its share of the budget would not pay for its first {tokens:,} tokens"
        return None

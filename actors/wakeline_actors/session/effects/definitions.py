"""Journals the agent's definition when it changes. Once a run has begun, only its models can."""

import msgspec

from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.core.state import Run
from wakeline_journal.records import Usage
from wakeline_journal.records import Limits
from wakeline_journal.records import AgentDefined


class DefinitionFailed(Exception):
    """The run cannot begin. The message says why."""


async def settle_definition(session: OwnedSession, run: Run) -> None:
    if run.defined:
        return await follow_models(session)
    has_list = session.blueprint.toolsets and session.state.definition
    earlier = (await session.preamble()).tools if has_list else None
    try:
        defined = await session.blueprint.define(session.context, earlier)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise DefinitionFailed(
            f"the agent's prompt and tools could not be made ready: {cause}"
        ) from error
    definition = defined.definition
    if allowance := session.state.allowance:
        definition = msgspec.structs.replace(
            definition, limits=_within(definition.limits, allowance)
        )
    if definition != session.state.definition:
        session.log.append(AgentDefined(definition), defined.blobs)


def _within(own: Limits, allowance: Limits) -> Limits:
    """A subagent keeps to its own limits, and to its slice of its parent's."""
    tighter = {}
    for name in "tokens", "seconds", "cost", "depth", "children":
        given = [value for each in (own, allowance) if (value := getattr(each, name)) is not None]
        tighter[name] = min(given, default=None)
    return msgspec.structs.replace(own, **tighter)


async def follow_models(session: OwnedSession) -> None:
    """A journal's endpoints are never called, so a run that outlives a deploy uses the new."""
    blueprint = session.blueprint
    targets, preamble = await blueprint.targets(), await session.preamble()
    policy, definition = blueprint.policy(targets), session.definition
    if (targets, policy) != (definition.targets, definition.compaction):
        envelopes = blueprint.envelopes(targets, preamble)
        moved = msgspec.structs.replace(
            definition, targets=targets, envelopes=envelopes, compaction=policy
        )
        session.log.append(AgentDefined(moved, models_only=True))


def cannot_afford(session: OwnedSession) -> str | None:
    """A subagent's first call is checked beforehand, or a wide fan-out would outrun any budget."""
    state, limits = session.state, session.definition.limits
    tokens = state.conversation.tokens
    price = limits.cost and session.blueprint.pricing.price(
        session.definition.targets[0], session.clock()
    )
    cost = price.cost(Usage(fresh_input=tokens)) if price else None
    if (limits.tokens and tokens > limits.tokens) or (
        cost and limits.cost and cost.amount > limits.cost
    ):
        return f"its share of the budget would not pay for its first {tokens:,} tokens"
    return None

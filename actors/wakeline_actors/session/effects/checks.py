"""Puts a new call before its tool, the hooks and the policies, and journals what they say."""

import contextlib
import copy
from collections.abc import Iterator

import attrs

from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.session.effects.results import give_result
from wakeline_actors.core.state import CallState
from wakeline_actors.session.toolbox import describe, find_tool
from wakeline_actors.tools.guards import GuardFailed, Refuse, hook_call, needs_approval
from wakeline_actors.tools.protocol import Approval, Call, Lenient, Tool, ToolError, ToolOutput
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import codec
from wakeline_journal.records import CallChecked, DecisionRequested, Need
from wakeline_journal.records import Json

_CUT_OFF = "The reply reached its length limit before this call was complete. It was not run."


async def check_call(session: OwnedSession, call: CallState) -> None:
    with _refusing(session, call):
        await _check(session, call)


async def recheck_call(session: OwnedSession, call: CallState, tool: Tool) -> bool:
    """Whether a call that has waited may still run: a deploy may have brought new policies.

    They can deny it. They can ask for an approval only if nobody has decided on it yet.
    """
    with _refusing(session, call):
        _validate(session, tool, call)
        approval = False if call.decided else tool.approval
        if not await _needs_approval(session, call, tool, approval) or call.decided:
            return True
        _request_approval(session, call, tool)
    return False


@contextlib.contextmanager
def _refusing(session: OwnedSession, call: CallState) -> Iterator[None]:
    """Turns a refusal into the call's result."""
    try:
        yield
    except ToolError as error:
        give_result(session, call, ToolOutput(str(error), error=True))
    except (Refuse, GuardFailed) as refusal:
        output = ToolOutput(f"The call was refused, and not run: {refusal}", error=True)
        trace = refusal.traceback if isinstance(refusal, GuardFailed) else ""
        give_result(session, call, output, trace=trace)


async def _check(session: OwnedSession, call: CallState) -> None:
    if call.cut_off:
        raise ToolError(_CUT_OFF)
    blueprint = session.blueprint
    tool = await find_tool(session, call)
    rewritten = await _rewrite(session, call) if blueprint.hooks else None
    final = call if rewritten is None else attrs.evolve(call, arguments=rewritten)
    _validate(session, tool, final)
    if await _needs_approval(session, final, tool, tool.approval):
        # One record, so that no prefix of the journal has the call cleared and not yet held.
        _request_approval(session, final, tool)
    else:
        session.log.append(CallChecked(call.call.id, tool.readonly, rewritten))


async def _needs_approval(
    session: OwnedSession, call: CallState, tool: Tool, approval: Approval
) -> bool:
    policies = session.blueprint.policies
    if not (policies or approval):
        return False
    return await needs_approval(policies, approval, _with_defaults(describe(session, call), tool))


def _request_approval(session: OwnedSession, call: CallState, tool: Tool) -> None:
    ttl = session.blueprint.approval_ttl
    expires, arguments = ttl and session.clock() + ttl, dict(describe(session, call).arguments)
    session.log.append(
        DecisionRequested(
            call.call.id,
            Need.APPROVAL,
            call.call.name,
            arguments,
            expires=expires,
            readonly=tool.readonly,
        )
    )


def _with_defaults(call: Call, tool: Tool) -> Call:
    """An argument that the model leaves out is judged at the value that the tool will get."""
    described = tool.spec.schema.get("properties", {}).items()
    defaults = {name: each["default"] for name, each in described if _has_default(each)}
    return attrs.evolve(call, arguments=copy.deepcopy(defaults) | dict(call.arguments))


def _has_default(schema: Json) -> bool:
    return isinstance(schema, dict) and "default" in schema


async def _rewrite(session: OwnedSession, call: CallState) -> dict[str, Json] | None:
    """The arguments after the hooks, if they differ."""
    hooked = await hook_call(session.blueprint.hooks, describe(session, call))
    try:
        arguments: dict[str, Json] = session.secrets.clean_json(hooked.arguments)
    except InvalidInput as error:
        raise GuardFailed(f"a call hook gave bad arguments: {error}") from None
    same = codec.encode(arguments) == codec.encode(describe(session, call).arguments)
    return None if same else arguments


def _validate(session: OwnedSession, tool: Tool, call: CallState) -> None:
    """Nobody should be asked to approve a call that cannot run."""
    blueprint, arguments = session.blueprint, describe(session, call).arguments
    has_rule = callable(tool.approval) and not hasattr(tool.approval, "reads_only_strings")
    judged = blueprint.policies or has_rule or any(h.call for h in blueprint.hooks)
    try:
        if judged and isinstance(tool, Lenient):
            tool.check_exactly(arguments)
        else:
            tool.bind(arguments)
    except ToolError:
        raise
    except Exception as error:
        raise ToolError(f"Invalid arguments: {type(error).__name__}: {error}") from error

"""Binds a session's journalled calls to the tools of the agent as it is today."""

import copy
import functools

from wakeline_actors.core.compaction.budget import ASSUMED_WINDOW
from wakeline_actors.core.compaction.budget import policy_of
from wakeline_actors.core.compaction.budget import window_of
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.core.state import CallState
from wakeline_actors.tools.arguments import parse_arguments
from wakeline_actors.tools.protocol import Call, Tool, ToolError
from wakeline_actors.tools.recall import RECALL, Recall
from wakeline_actors.tools.schema_changes import means_the_same
from wakeline_journal.records import ToolSpec
from wakeline_journal.records import Record

_MIN_CAP = 500


async def find_tool(session: OwnedSession, call: CallState) -> Tool:
    """The tool that the model was offered under the call's name. Raises ToolError."""
    name, offered = call.call.name, (await session.preamble()).tools
    spec = next((spec for spec in offered if spec.name == name), None)
    if spec is None:
        names = ", ".join(spec.name for spec in offered) or "none"
        raise ToolError(f"There is no tool {name[:100]!r}. The tools are: {names}.")
    if spec.toolset:
        await session.blueprint.list_toolset(spec.toolset)
    tool = session.blueprint.tools.get(name)
    if tool is None and name == RECALL.name and session.blueprint.recall:
        tool = Recall(
            session.journal,
            session.claim.incarnation,
            result_cap(session),
            functools.partial(_is_visible, session),
        )
    if tool is None:
        raise ToolError(f"The tool {name!r} has been removed. The call was not run.")
    if tool.spec.schema is not spec.schema and not _still_fits(session, call, spec, tool):
        raise ToolError(f"The tool {name!r} has changed its schema. The call was not run.")
    return tool


def _still_fits(session: OwnedSession, call: CallState, offered: ToolSpec, tool: Tool) -> bool:
    """Whether arguments that were written for the offered schema suit the tool as it is today."""
    today = session.blueprint.masked(tool.spec).schema
    if today == offered.schema:
        return True
    arguments = describe(session, call).arguments
    try:
        tool.bind(arguments)
    except Exception:
        return False
    return means_the_same(arguments, offered.schema, today)


def describe(session: OwnedSession, call: CallState) -> Call:
    """The call with its journalled arguments, in a copy that users' code may spoil."""
    if call.arguments is None:
        arguments = parse_arguments(call.call.arguments)
    else:
        arguments = copy.deepcopy(call.arguments)
    return Call(
        call.call.id, call.call.name, arguments, session.id, session.context, session.services.deps
    )


def result_cap(session: OwnedSession) -> int:
    """In characters. A result takes at most an eighth of the window, and a step's a quarter."""
    state, cap = session.state, session.blueprint.result_cap
    window = window_of(state, state.target) or ASSUMED_WINDOW
    window = min(window, policy_of(state).max_tokens or window)
    return min(cap, max(_MIN_CAP, window // max(2, len(state.calls))))


def _is_visible(session: OwnedSession, record: Record) -> bool:
    return record.seq not in session.state.hidden and all(
        waiting.seq != record.seq for waiting in session.state.queued
    )

"""Binds a session's journalled definition and calls to the agent as it is today."""

import copy
from typing import Any

import attrs

from wakeline_actors.core.results import result_cap
from wakeline_actors.core.state import CallState, SessionState
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.model.requests import Transcript
from wakeline_actors.session.appender import Log
from wakeline_actors.session.blueprint import Blueprint, read_preamble
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_actors.tools.arguments import parse_arguments
from wakeline_actors.tools.protocol import Call, Tool, ToolError
from wakeline_actors.tools.recall import RECALL, Recall
from wakeline_actors.tools.schema_changes import means_the_same
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Definition, Record, ToolSpec
from wakeline_journal.session_info import Incarnation


@attrs.define
class CachedState:
    """A session's state and encoded requests, kept briefly after a run in case another follows."""

    state: SessionState
    hash: bytes = b""
    preamble: tuple[Definition, Preamble] | None = None
    transcripts: dict[int, Transcript] = attrs.field(factory=dict)


@attrs.define(kw_only=True)
class BoundAgent:
    """An agent in one session: its journalled prompt and tools, and the live code behind them."""

    blueprint: Blueprint
    session: Incarnation
    view: SessionView
    deps: Any
    _log: Log
    _cached: CachedState
    _journal: Journal

    @property
    def definition(self) -> Definition:
        assert self._log.state.definition, "a run is defined before it does anything"
        return self._log.state.definition

    @property
    def result_cap(self) -> int:
        return result_cap(self._log.state, self.blueprint.result_cap)

    async def preamble(self) -> Preamble:
        """The journalled prompt and tools, which stay the same across a deploy."""
        definition, known = self.definition, self._cached.preamble
        if known and known[0] is definition:
            return known[1]
        latest = self.blueprint.latest
        if latest and latest.definition.blobs == definition.blobs:
            preamble = latest.preamble
        else:
            preamble = await read_preamble(self._log.blob, definition)
        preamble = attrs.evolve(preamble, cache_key=self._log.state.nonce)
        self._cached.preamble = definition, preamble
        return preamble

    async def find_tool(self, call: CallState) -> Tool:
        """The tool that the model was offered under the call's name. Raises ToolError."""
        name, offered = call.call.name, (await self.preamble()).tools
        spec = next((spec for spec in offered if spec.name == name), None)
        if spec is None:
            names = ", ".join(spec.name for spec in offered) or "none"
            raise ToolError(f"There is no tool {name[:100]!r}. The tools are: {names}.")
        if spec.toolset:
            await self.blueprint.list_toolset(spec.toolset)
        tool = self.blueprint.tools.get(name)
        if tool is None and name == RECALL.name and self.blueprint.recall:
            tool = Recall(
                journal=self._journal,
                session=self.session,
                cap=self.result_cap,
                visible=self._is_visible,
            )
        if tool is None:
            raise ToolError(f"The tool {name!r} has been removed. The call was not run.")
        if tool.spec.schema is not spec.schema and not self._still_fits(call, spec, tool):
            raise ToolError(f"The tool {name!r} has changed its schema. The call was not run.")
        return tool

    def describe(self, call: CallState) -> Call:
        """The call with its journalled arguments, in a copy that users' code may change."""
        if call.arguments is None:
            arguments = parse_arguments(call.call.arguments)
        else:
            arguments = copy.deepcopy(call.arguments)
        return Call(
            id=call.call.id,
            tool=call.call.name,
            arguments=arguments,
            session=self.session.id,
            context=self.view.context,
            deps=self.deps,
        )

    def _still_fits(self, call: CallState, offered: ToolSpec, tool: Tool) -> bool:
        """Whether arguments that were written for the offered schema suit today's tool."""
        today = self.blueprint.masked(tool.spec).schema
        if today == offered.schema:
            return True
        arguments = self.describe(call).arguments
        try:
            tool.bind(arguments)
        except Exception:
            return False
        return means_the_same(arguments, offered.schema, today)

    def _is_visible(self, record: Record) -> bool:
        state = self._log.state
        return record.seq not in state.hidden and all(q.seq != record.seq for q in state.queued)

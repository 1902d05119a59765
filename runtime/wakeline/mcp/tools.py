"""Turns the tools that a server lists into Wakeline tools, filtered and named by the options."""

import fnmatch
import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

import attrs

from wakeline.mcp.names import NOT_IN_TOOL, valid_names
from wakeline.mcp.reconnector import Reconnector
from wakeline.mcp.requests import NotSent, OutcomeUnknown, Refused, ToolRequest
from wakeline.mcp.results import to_output
from wakeline.mcp.schemas import portable
from wakeline_actors.callbacks import convert
from wakeline_actors.core.builders import MAY_HAVE_RUN
from wakeline_actors.tools.protocol import Approval, Invocation, ToolContext, ToolError, ToolOutput
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Json, ToolSpec

if TYPE_CHECKING:
    from mcp import types

log = logging.getLogger("wakeline.mcp")

_MAX_PREFIX_CHARS = 32


@attrs.frozen
class ToolSelection:
    """The user's options on which of a server's tools to offer, and how to name and treat them."""

    prefix: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    approval: Approval | tuple[str, ...]
    trust_hints: bool

    @classmethod
    def of(
        cls,
        prefix: str,
        include: Iterable[str] | None,
        exclude: Iterable[str],
        approval: Approval | Iterable[str],
        trust_hints: bool,
    ) -> Self:
        if not isinstance(prefix, str) or NOT_IN_TOOL.search(prefix) or prefix[_MAX_PREFIX_CHARS:]:
            raise InvalidInput(
                f"prefix must be up to {_MAX_PREFIX_CHARS} ASCII letters, digits, '_' and '-';"
                f" got {prefix!r}"
            )
        if not isinstance(trust_hints, bool):
            raise InvalidInput(f"trust_hints must be True or False; got {trust_hints!r}")
        if not (isinstance(approval, bool) or callable(approval)):
            approval = _patterns("approval", approval)
        included = _patterns("include", ["*"] if include is None else include)
        return cls(
            prefix=prefix,
            include=included,
            exclude=_patterns("exclude", exclude),
            approval=approval,
            trust_hints=trust_hints,
        )


@attrs.frozen
class MCPTool:
    """A tool whose calls are sent to an MCP server."""

    spec: ToolSpec
    readonly: bool
    idempotent: bool
    approval: Approval
    _server: Reconnector = attrs.field(repr=False)
    _name: str
    _parameters: Mapping[str, str]
    """The server's name for each renamed parameter, as `_name` is its name for the tool."""
    _seconds: float
    pinned: bool = False
    timeout: None = None
    """The connection keeps the deadline, so that time spent reconnecting does not count."""

    def bind(self, arguments: Mapping[str, Json]) -> Invocation:
        renamed = {self._parameters.get(name, name): value for name, value in arguments.items()}
        if len(renamed) < len(arguments):
            raise ToolError(f"Invalid arguments for {self.spec.name}: one is given twice.")
        return functools.partial(self._invoke, renamed)

    async def _invoke(self, arguments: dict[str, Json], context: ToolContext) -> ToolOutput:
        subject = f"The MCP server {self._server.name!r}"
        key, report = context.idempotency_key, context.progress
        request = ToolRequest(
            tool=self._name,
            arguments=arguments,
            idempotency_key=key,
            progress=report,
            timeout=self._seconds,
        )
        try:
            result = await self._server.call(request)
        except NotSent as cause:
            raise ToolError(f"{subject} is unavailable: {cause}. The call was not run.") from None
        except Refused as cause:
            raise ToolError(f"{subject} refused the call: {cause}.") from None
        except OutcomeUnknown as cause:
            warning = "" if self.readonly else MAY_HAVE_RUN
            raise ToolError(f"{subject} gave the call no result: {cause}.{warning}") from None
        return await convert(functools.partial(to_output, secrets=context.secrets), result)


def offer(
    listed: Sequence["types.Tool"],
    selection: ToolSelection,
    server: Reconnector,
    timeout: float,
) -> tuple[MCPTool, ...]:
    by_name = {tool.name: tool for tool in listed}
    # All tools are named before any is filtered out, so that a change of filter renames none.
    names = valid_names(by_name, NOT_IN_TOOL, selection.prefix)
    chosen = _matching(selection.include, names, server) - _matching(
        selection.exclude, names, server
    )
    approvals = _approvals(selection.approval, names, server)
    tools = []
    for name in sorted(chosen, key=names.__getitem__):
        try:
            spec, parameters = _spec(by_name[name], names[name], server)
        except (InvalidInput, RecursionError) as error:
            log.warning(
                "tool %r of MCP server %r is left out: %s",
                name,
                server.name,
                server.secrets.clean(str(error)),
            )
            continue
        hints = by_name[name].annotations if selection.trust_hints else None
        tools.append(
            MCPTool(
                spec=spec,
                readonly=bool(hints and hints.read_only_hint),
                idempotent=bool(hints and hints.idempotent_hint),
                approval=approvals[name],
                server=server,
                name=name,
                parameters=parameters,
                seconds=timeout,
            )
        )
    return tuple(tools)


def _spec(tool: "types.Tool", name: str, server: Reconnector) -> tuple[ToolSpec, dict[str, str]]:
    schema, parameters = portable(server.secrets.clean_json(tool.input_schema))
    description = server.secrets.clean(tool.description or tool.title or "")
    return ToolSpec(name, description, schema), parameters


def _approvals(
    approval: Approval | tuple[str, ...], names: Mapping[str, str], server: Reconnector
) -> dict[str, Approval]:
    if not isinstance(approval, tuple):
        return dict.fromkeys(names, approval)
    for pattern in approval:
        # A typo, or a renamed tool, must not let a call run without approval.
        if not _matches(pattern, names):
            raise ToolError(
                f"The MCP server {server.name!r} has no tool like {pattern!r}, which is to need"
                f" approval. Its tools are: {', '.join(sorted(names))}."
            )
    asking = _matching(approval, names, server)
    return {name: name in asking for name in names}


def _matching(patterns: Iterable[str], names: Mapping[str, str], server: Reconnector) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        if not (matches := _matches(pattern, names)):
            log.warning("MCP server %r has no tool like %r", server.name, pattern)
        found |= matches
    return found


def _matches(pattern: str, names: Mapping[str, str]) -> set[str]:
    """The tools that a pattern matches, by the server's name for them or by the model's."""
    return {
        name
        for name, shown in names.items()
        if any(each == pattern or fnmatch.fnmatchcase(each, pattern) for each in (name, shown))
    }


def _patterns(what: str, given: object) -> tuple[str, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    patterns = tuple(given) if is_list and isinstance(given, Iterable) else (None,)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise InvalidInput(f"{what} must be a list of tools' names or patterns; got {given!r}")
    return patterns

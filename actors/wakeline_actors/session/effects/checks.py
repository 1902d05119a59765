"""Checks a new call against its tool, the hooks and the policies, and journals the outcome."""

import contextlib
import copy
import json
from collections.abc import Iterator

import attrs

from wakeline_actors.core.state import CallState
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.appender import Log
from wakeline_actors.session.bound_agent import BoundAgent
from wakeline_actors.session.effects.results import ResultWriter
from wakeline_actors.tools.guards import GuardFailed, Refuse, hook_call, log_failure, needs_approval
from wakeline_actors.tools.protocol import Approval, Call, Lenient, Tool, ToolError, ToolOutput
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import CallChecked, DecisionRequested, Json, Need, codec

_CUT_OFF = "The reply reached its length limit before this call was complete. It was not run."


@attrs.define(kw_only=True)
class CallChecker:
    """Decides whether a call may run, must wait for an approval, or is refused."""

    _log: Log
    _agent: BoundAgent
    _results: ResultWriter
    _secrets: Secrets

    async def check(self, call: CallState) -> None:
        with self._refusing(call):
            await self._check(call)

    async def recheck(self, call: CallState, tool: Tool) -> bool:
        """Whether a call that has waited may still run: a deploy may have brought new policies.

        They can deny it. They can ask for an approval only if nobody has decided on it yet.
        One that fails must not void a decision, so the call then waits for a new one.
        """
        with self._refusing(call):
            exact = attrs.evolve(call, arguments=_as_typed(self._agent.describe(call), tool))
            self._validate(tool, exact)
            try:
                asks = await self._needs_approval(exact, tool, not call.decided and tool.approval)
            except GuardFailed as failure:
                if not call.decided:
                    raise
                log_failure(self._agent.session.id, failure, self._secrets)  # and it asks again
            else:
                if call.decided or not asks:
                    return True
            self._request_approval(call, tool)
        return False

    @contextlib.contextmanager
    def _refusing(self, call: CallState) -> Iterator[None]:
        """Turns a refusal into the call's result."""
        try:
            yield
        except ToolError as error:
            self._results.give(call, ToolOutput(str(error), error=True))
        except (Refuse, GuardFailed) as refusal:
            output = ToolOutput(f"The call was refused, and not run: {refusal}", error=True)
            trace = refusal.traceback if isinstance(refusal, GuardFailed) else ""
            self._results.give(call, output, trace=trace)

    async def _check(self, call: CallState) -> None:
        if call.cut_off:
            raise ToolError(_CUT_OFF)
        blueprint = self._agent.blueprint
        tool = await self._agent.find_tool(call)
        rewritten = await self._rewrite(call) if blueprint.hooks else None
        final = call if rewritten is None else attrs.evolve(call, arguments=rewritten)
        self._validate(tool, final)
        if await self._needs_approval(final, tool, tool.approval):
            # One record, so that no prefix of the journal has the call cleared and not yet held.
            self._request_approval(final, tool)
        else:
            self._log.append(CallChecked(call.call.id, tool.readonly, rewritten))

    async def _needs_approval(self, call: CallState, tool: Tool, approval: Approval) -> bool:
        policies = self._agent.blueprint.policies
        if not (policies or approval):
            return False
        return await needs_approval(
            policies, approval, _with_defaults(self._agent.describe(call), tool)
        )

    def _request_approval(self, call: CallState, tool: Tool) -> None:
        ttl = self._agent.blueprint.approval_ttl
        expires, arguments = (
            ttl and self._log.now() + ttl,
            dict(self._agent.describe(call).arguments),
        )
        self._log.append(
            DecisionRequested(
                call=call.call.id,
                need=Need.APPROVAL,
                tool=call.call.name,
                arguments=arguments,
                expires=expires,
                readonly=tool.readonly,
            )
        )

    async def _rewrite(self, call: CallState) -> dict[str, Json] | None:
        """The arguments after the hooks, if they differ."""
        hooked = await hook_call(self._agent.blueprint.hooks, self._agent.describe(call))
        try:
            arguments: dict[str, Json] = self._secrets.clean_json(hooked.arguments)
        except InvalidInput as error:
            raise GuardFailed(f"a call hook gave bad arguments: {error}") from None
        same = codec.encode(arguments) == codec.encode(self._agent.describe(call).arguments)
        return None if same else arguments

    def _validate(self, tool: Tool, call: CallState) -> None:
        """Nobody should be asked to approve a call that cannot run."""
        blueprint, arguments = self._agent.blueprint, self._agent.describe(call).arguments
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


def _as_typed(call: Call, tool: Tool) -> dict[str, Json]:
    """With no guards, "3" was accepted for 3. A new policy must see the 3 that the tool gets."""
    arguments = dict(call.arguments)
    for name, schema in tool.spec.schema.get("properties", {}).items():
        is_text = isinstance(arguments.get(name), str) and isinstance(schema, dict)
        if is_text and schema.get("type") in ("integer", "number", "boolean"):
            with contextlib.suppress(ValueError):
                arguments[name] = json.loads(arguments[name])
    return arguments


def _with_defaults(call: Call, tool: Tool) -> Call:
    """An argument that the model leaves out is judged at the value that the tool will get."""
    described = tool.spec.schema.get("properties", {}).items()
    defaults = {name: each["default"] for name, each in described if _has_default(each)}
    return attrs.evolve(call, arguments=copy.deepcopy(defaults) | dict(call.arguments))


def _has_default(schema: Json) -> bool:
    return isinstance(schema, dict) and "default" in schema

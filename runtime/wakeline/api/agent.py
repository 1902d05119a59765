"""An agent: a model, a prompt, tools and the rules that they run under."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

import attrs

from wakeline import providers
from wakeline.api.prompt import OUTPUT, Extension, Instructions, prompt_writer
from wakeline.pricing import Catalog
from wakeline.tools import output_type, tool
from wakeline.tools.definition import TOOL_NAME
from wakeline_actors.core.results import RESULT_CAP
from wakeline_actors.model.protocol import Model
from wakeline_actors.model.route import Retry
from wakeline_actors.sanitize import Secrets, clean_text
from wakeline_actors.session.blueprint import Blueprint
from wakeline_actors.subscribers.compactor.strategies import Compaction, Summarize
from wakeline_actors.subscribers.meter.meter import ledger
from wakeline_actors.tools.guards import Hook, Policy
from wakeline_actors.tools.protocol import Approval, Tool, ToolLister, Toolset
from wakeline_actors.tools.recall import RECALL
from wakeline_actors.tools.subagent import SCHEMA, Subagent
from wakeline_journal.errors import InvalidInput
from wakeline_journal.names import checked_name
from wakeline_journal.records import Json, LedgerLine, Limits, Target, ToolSpec

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")

AnyTool: TypeAlias = "Tool | Toolset | Agent[Any] | Callable[..., Any]"
_MIN_RESULT_CAP = 200
_COMPACTION = Compaction()


class Agent(Generic[Output]):
    """What a session runs. It holds no state, so any number of sessions and runtimes share it.

    Args:
        name: Binds sessions to this agent, across processes and deploys.
        model: A spec such as `"anthropic:claude-sonnet-5-5"`, or what `model()` gives.
        instructions: Text, or a function from the session's context to text.
        tools: Tools, plain functions, other agents, and toolsets such as MCP servers.
        output: The type of the final answer. Without it, the answer is text.
        fallbacks: Models to use, in order, while those before them are failing.
        compaction: How the context is kept inside the window. None turns it off.
        extensions: Named slots of the prompt, from texts and files, after the instructions.
        hooks: May rewrite or refuse inputs, calls and results.
        policies: Say of each call: allow, ask or deny.
        description: What a parent's model is told of this agent, when it is a tool.
        recall: Whether the model gets the tool that reads its own journal.
        unattended: Tell the model of an unknown outcome at once, rather than wait for a verdict.
        result_cap: The most characters of a result that the model sees at once.
        approval_ttl: Seconds after which a request for approval expires.
    """

    def __init__(
        self,
        name: str,
        *,
        model: str | Model,
        instructions: Instructions = "",
        tools: Iterable[AnyTool] = (),
        output: type[Output] | None = None,
        fallbacks: Iterable[str | Model] = (),
        limits: Limits | None = None,
        compaction: Compaction | None = _COMPACTION,
        extensions: Iterable[Extension] = (),
        retry: Retry | None = None,
        hooks: Iterable[Hook] = (),
        policies: Iterable[Policy] = (),
        description: str = "",
        recall: bool = True,
        unattended: bool = False,
        result_cap: int = RESULT_CAP,
        approval_ttl: float | None = None,
    ) -> None:
        self.name = checked_name("an agent's name", name)
        self.model = _model(model)
        self.fallbacks = tuple(map(_model, _listed("fallbacks", fallbacks)))
        self.instructions = instructions
        given: list[Any] = [
            each.as_tool() if isinstance(each, Agent) else each for each in _listed("tools", tools)
        ]
        self.toolsets: list[Toolset] = [each for each in given if hasattr(each, "connect")]
        own = [each for each in given if each not in self.toolsets]
        self.tools = _by_name(own, reserved=RECALL.name if recall else None)
        self.description = description
        self.output = None if output in (None, str) else output_type(output)
        self.limits = limits or Limits()
        self.compaction = compaction
        self.extensions = tuple(_listed("extensions", extensions))
        self.retry = retry or Retry()
        self.hooks = tuple(_listed("hooks", hooks))
        self.policies = tuple(_listed("policies", policies))
        self.recall = recall
        self.unattended = unattended
        self.result_cap = result_cap
        self.approval_ttl = approval_ttl
        self._check()
        kept = "name model instructions fallbacks limits compaction extensions retry hooks policies"
        kept += " description recall unattended result_cap approval_ttl"
        self._arguments = {each: getattr(self, each) for each in kept.split()}
        self._arguments |= {"tools": [*self.tools.values(), *self.toolsets], "output": output}
        strategy = compaction and compaction.strategy
        extra = (
            [_model(strategy.model)] if isinstance(strategy, Summarize) and strategy.model else []
        )
        self.models = self.model, *self.fallbacks, *extra

    def __repr__(self) -> str:
        return f"<Agent {self.name!r} on {self.model.target.label}>"

    def replace(self, **changes: Any) -> "Agent[Output]":
        """A copy with some of the arguments changed."""
        return Agent(**self._arguments | changes)

    @property
    def family(self) -> "list[Agent[Any]]":
        """This agent, and all that it can call, however indirectly."""
        called = [each.child for each in self.tools.values() if isinstance(each, _AgentTool)]
        return list(dict.fromkeys([self, *(agent for child in called for agent in child.family)]))

    def as_tool(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        approval: Approval = False,
        pinned: bool = False,
    ) -> Tool:
        """For another agent's `tools`. Each call is a durable session of this agent."""
        name = name or self.name
        if not TOOL_NAME.fullmatch(name):
            raise InvalidInput(f"{name!r} cannot name a tool; use as_tool(name=...)")
        if not (isinstance(approval, bool) or callable(approval)):
            raise InvalidInput(f"approval must be True, False or a function; got {approval!r}")
        told = description or self.description or f"Give the agent {self.name} a task."
        return _AgentTool(
            self.name, ToolSpec(name, clean_text(told), SCHEMA), approval, pinned, child=self
        )

    async def ledger(self, context: Mapping[str, Json] | None = None) -> tuple[LedgerLine, ...]:
        """What each request will pay whatever the turn says, as `rent` will record it."""
        if self.toolsets:
            raise InvalidInput(f"agent {self.name!r} has toolsets, whose tools only a run lists")
        blueprint = attrs.evolve(self.blueprint(Secrets(), Catalog(), {}), resolve=as_configured)
        return ledger((await blueprint.define(context or {})).definition)

    def blueprint(
        self, secrets: Secrets, catalog: Catalog, toolsets: Mapping[str, ToolLister]
    ) -> Blueprint:
        """The agent as one runtime's actors run it."""
        return Blueprint(
            name=self.name,
            models=self.models,
            write_prompt=prompt_writer(self.instructions, self.extensions, self.output, secrets),
            resolve=catalog.resolve,
            pricing=catalog,
            compaction=self.compaction,
            tools=dict(self.tools),
            toolsets={each.name: toolsets[each.name] for each in self.toolsets},
            output=self.output,
            limits=self.limits,
            retry=self.retry,
            hooks=self.hooks,
            policies=self.policies,
            recall=bool(self.recall),
            secrets=secrets,
            unattended=self.unattended,
            result_cap=self.result_cap,
            approval_ttl=self.approval_ttl,
        )

    def _check(self) -> None:
        checks = {
            "instructions must be text or a function": (
                isinstance(self.instructions, str) or callable(self.instructions)
            ),
            "limits must be a Limits": isinstance(self.limits, Limits),
            "compaction must be a Compaction, or None": isinstance(
                self.compaction, Compaction | None
            ),
            f"each extension must be an Extension with a name of its own, not {OUTPUT!r}": (
                len({OUTPUT, *(e.name for e in self.extensions if isinstance(e, Extension))})
                > len(self.extensions)
            ),
            "retry must be a Retry": isinstance(self.retry, Retry),
            "each hook must be a Hook": all(isinstance(hook, Hook) for hook in self.hooks),
            "each policy must be a function": all(map(callable, self.policies)),
            f"result_cap must be a whole number, at least {_MIN_RESULT_CAP}": (
                type(self.result_cap) is int and self.result_cap >= _MIN_RESULT_CAP
            ),
            "description must be a string": isinstance(self.description, str),
            "approval_ttl must be seconds above 0": (
                self.approval_ttl is None
                or (
                    type(self.approval_ttl) in (int, float) and 0 < self.approval_ttl < float("inf")
                )
            ),
        }
        for rule, holds in checks.items():
            if not holds:
                raise InvalidInput(f"agent {self.name!r}: {rule}")


@attrs.frozen(slots=False)
class _AgentTool(Subagent):
    child: Agent[Any] = attrs.field(kw_only=True)


async def as_configured(model: Model) -> Target:
    return model.target


def _model(model: str | Model) -> Model:
    if isinstance(model, str):
        return providers.model(model)
    if not hasattr(model, "complete"):
        raise InvalidInput(
            f"a model is a spec such as 'openai:gpt-6.1-sol', or from model(): {model!r}"
        )
    members = "target", "dialect", "concurrency", "rpm", "secrets"
    if missing := [name for name in members if not hasattr(model, name)]:
        raise InvalidInput(f"the model {type(model).__name__} lacks {', '.join(missing)}")
    return model


def _listed(what: str, items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InvalidInput(f"{what} must be a list; got {items!r}")
    return list(items)


def _by_name(tools: list[Any], reserved: str | None) -> Mapping[str, Tool]:
    named: dict[str, Tool] = {}
    for given in tools:
        made: Tool = given if hasattr(given, "bind") else tool(given)
        if made.spec.name == reserved:
            raise InvalidInput(
                f"{reserved!r} is a built-in tool: rename yours, or set recall=False"
            )
        if named.setdefault(made.spec.name, made) is not made:
            raise InvalidInput(f"two tools are named {made.spec.name!r}")
    return named

"""An agent as the actors run it: live models, tools and hooks, and the definition they make."""

import secrets as random
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeAlias

import attrs
import msgspec
import trio

from wakeline_actors.model.protocol import Model, Preamble
from wakeline_actors.model.route import Retry
from wakeline_actors.model.slots import Prompt
from wakeline_actors.sanitize import Secrets
from wakeline_actors.subscribers.compactor.strategies import (
    Compaction,
    SlidingWindow,
    Strategy,
    Summarize,
    TokenBudget,
)
from wakeline_actors.subscribers.meter.prices import Pricing
from wakeline_actors.tools.guards import Hook, Policy
from wakeline_actors.tools.protocol import OutputType, Tool, ToolError, ToolLister
from wakeline_actors.tools.recall import RECALL
from wakeline_journal.records import (
    AgentDefined,
    CompactionPolicy,
    Definition,
    Digest,
    Json,
    Limits,
    Slot,
    Surface,
    Target,
    ToolSpec,
    codec,
)


@attrs.frozen
class Defined:
    """A definition, with the preamble that it describes and the blobs that it refers to."""

    definition: Definition
    preamble: Preamble
    blobs: Mapping[Digest, bytes]


NONCE_CHARS = 24
_PROMPT_SECONDS = 60
_USUAL_PRICES = 12.5, 50.0
"""The cost of a cache write and of an output token, in cache reads, for an unpriced model."""

PromptWriter: TypeAlias = Callable[[Mapping[str, Json]], Awaitable[Prompt]]


@attrs.define(kw_only=True, eq=False, slots=False)
class Blueprint:
    """An agent's live models, tools, hooks and settings, shared by all of its sessions."""

    name: str
    models: Sequence[Model]
    write_prompt: PromptWriter
    """Makes the prompt from a session's context."""
    resolve: Callable[[Model], Awaitable[Target]]
    """Fills in what a model does not know about itself, such as its window."""
    pricing: Pricing
    compaction: Compaction | None
    tools: dict[str, Tool]
    """It gains a toolset's tools when they are first listed."""
    toolsets: Mapping[str, ToolLister]
    output: OutputType | None
    limits: Limits
    retry: Retry
    hooks: Sequence[Hook]
    policies: Sequence[Policy]
    recall: bool
    unattended: bool
    result_cap: int
    approval_ttl: float | None
    secrets: Secrets
    latest: Defined | None = attrs.field(default=None, init=False)
    """The last definition made. Most runs get the same one."""
    _listed: dict[str, list[ToolSpec]] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        own = [self.masked(tool.spec) for tool in self.tools.values()]
        if self.recall:
            own.append(RECALL)
        self._own = tuple(sorted(own, key=lambda spec: spec.name))

    async def define(
        self, context: Mapping[str, Json], earlier: Sequence[ToolSpec] | None = None
    ) -> Defined:
        """Make the definition for a run.

        `earlier` is the session's last list of tools, which is used for a toolset that cannot be
        reached.
        """
        with trio.fail_after(_PROMPT_SECONDS):
            prompt = await self.write_prompt(context)
        targets = await self.targets()
        specs, latest = await self._specs(earlier) if self.toolsets else self._own, self.latest
        if (
            latest is None
            or (latest.preamble.slots, latest.preamble.tools) != (prompt.slots, specs)
            or (latest.definition.sources, latest.definition.targets) != (prompt.sources, targets)
        ):
            latest = self.latest = self._define(prompt, specs, targets)
        return latest

    def masked(self, spec: ToolSpec) -> ToolSpec:
        """What may be journalled of a tool, and told to the model."""
        description, schema = self.secrets.mask(spec.description), self.secrets.mask(spec.schema)
        return msgspec.structs.replace(spec, description=description, schema=schema)

    async def list_toolset(self, name: str) -> list[ToolSpec]:
        """The tools of a toolset. Raises ToolError if it has never been reached."""
        if name in self.toolsets and name not in self._listed:
            tools = {tool.spec.name: tool for tool in await self.toolsets[name]()}
            if name not in self._listed:  # another session may have been quicker
                if taken := tools.keys() & {*self.tools, *(spec.name for spec in self._own)}:
                    raise ToolError(f"{name} has a tool {min(taken)!r}, and so has the agent")
                self.tools |= tools
                self._listed[name] = [
                    msgspec.structs.replace(self.masked(tool.spec), toolset=name)
                    for tool in tools.values()
                ]
        return self._listed.get(name, [])

    async def targets(self) -> tuple[Target, ...]:
        return tuple([await self.resolve(model) for model in self.models])

    def policy(self, targets: Sequence[Target]) -> CompactionPolicy | None:
        if self.compaction is None:
            return None
        cheapest = self.compaction.when == "cheapest"
        return self.compaction.policy(self._break_even(targets[0]) if cheapest else None)

    @property
    def strategy(self) -> Strategy | None:
        """The agent's compaction strategy if the user wrote it, or None if it is built in."""
        chosen = self.compaction.strategy if self.compaction else None
        return None if isinstance(chosen, Summarize | SlidingWindow | TokenBudget) else chosen

    def _break_even(self, target: Target) -> tuple[float, float]:
        price = self.pricing.price(target, time.time())
        return (price.break_even if price else None) or _USUAL_PRICES

    def envelopes(self, targets: Sequence[Target], preamble: Preamble) -> tuple[int, ...]:
        # Slots are measured as JSON, so that their escapes do not count towards the envelope. Their
        # quotation marks do count towards it.
        told = [*(slot.text for slot in preamble.slots), *map(_as_told, preamble.tools)]
        own = sum(len(codec.encode(each).decode()) for each in told) - 2 * len(preamble.slots)
        preamble = attrs.evolve(preamble, cache_key="0" * NONCE_CHARS)
        return tuple(
            max(0, len(model.dialect.head(target, preamble, ()).decode()) + len("]}") - own)
            for model, target in zip(self.models, targets, strict=True)
        )

    async def _specs(self, earlier: Sequence[ToolSpec] | None) -> tuple[ToolSpec, ...]:
        specs, outages = list(self._own), list[ToolError]()

        async def add(name: str) -> None:
            try:
                specs.extend(await self.list_toolset(name))
            except ToolError as outage:
                known = [spec for spec in earlier or () if spec.toolset == name]
                specs.extend(known)
                outages.extend([] if known else [outage])

        async with trio.open_nursery() as nursery:
            for name in self.toolsets:
                nursery.start_soon(add, name)
        if outages:
            raise outages[0]
        return tuple(sorted(specs, key=lambda spec: spec.name))

    def _define(
        self, prompt: Prompt, specs: tuple[ToolSpec, ...], targets: tuple[Target, ...]
    ) -> Defined:
        preamble = Preamble(
            prompt.slots, specs, self.secrets.clean_json(self.output and self.output.schema)
        )
        blobs: dict[Digest, bytes] = {}

        def keep(value: object) -> Digest:
            data = codec.encode(value)
            blobs[address := codec.digest(data)] = data
            return address

        definition = Definition(
            targets=targets,
            prompt=keep(preamble.slots),
            tools=keep(preamble.tools),
            surfaces=surfaces(preamble),
            envelopes=self.envelopes(targets, preamble),
            sources=prompt.sources,
            output=None if preamble.output is None else keep(preamble.output),
            limits=self.limits,
            compaction=self.policy(targets),
        )
        codec.encode_checked(AgentDefined(definition))  # the run fails, rather than its actor
        return Defined(definition, preamble, blobs)


def new_nonce() -> str:
    return random.token_hex(NONCE_CHARS // 2)


def surfaces(preamble: Preamble) -> tuple[Surface, ...]:
    """Each slot as its text, then each tool as the compact JSON of its spec."""
    texts = [(slot.name, slot.text.encode()) for slot in preamble.slots]
    texts += [(f"tool:{spec.name}", codec.encode(_as_told(spec))) for spec in preamble.tools]
    return tuple(
        Surface(name=name, chars=len(data.decode()), size=len(data), hash=codec.digest(data)[:12])
        for name, data in texts
    )


def _as_told(spec: ToolSpec) -> ToolSpec:
    return ToolSpec(spec.name, spec.description, spec.schema)


async def read_preamble(
    blob: Callable[[Digest], Awaitable[bytes]], definition: Definition
) -> Preamble:
    """The preamble that a journalled definition stands for, less its cache key."""
    return Preamble(
        msgspec.json.decode(await blob(definition.prompt), type=tuple[Slot, ...]),
        msgspec.json.decode(await blob(definition.tools), type=tuple[ToolSpec, ...]),
        msgspec.json.decode(await blob(definition.output)) if definition.output else None,
    )

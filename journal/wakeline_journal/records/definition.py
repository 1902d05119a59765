"""An agent as the journal knows it: enough to rebuild its requests, and nothing to run."""

from decimal import Decimal
from typing import Literal

from wakeline_journal.errors import InvalidInput
from wakeline_journal.records.content import Digest, Json, Value


class Settings(Value, frozen=True):
    """What goes into every request beside the conversation. None sends nothing."""

    max_tokens: int | None = None
    effort: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    native_output: bool = False
    """Whether the provider is asked to enforce the agent's output schema."""
    extra_body: dict[str, Json] | None = None
    cache_key: bool = False
    """Whether requests name their session, so that the provider can route them to its cache."""


class Caching(Value, frozen=True):
    """The rules of a provider's prefix cache."""

    ttl: int = 300
    """Seconds that an unused entry is sure to live."""
    minimum: int = 1024
    """Tokens below which nothing is cached."""
    breakpoints: bool = False
    """Whether requests must mark what to cache."""


class Target(Value, frozen=True):
    """A model at an endpoint, under an account label. It holds no key."""

    provider: str
    model: str
    dialect: str
    endpoint: str = ""
    account: str = ""
    settings: Settings = Settings()
    window: int | None = None
    max_bytes: int | None = None
    """The largest request body that the provider takes."""
    caching: Caching | None = None
    self_hosted: bool = False
    """Whether the server is the user's own, where no vendor's list of prices or windows holds."""

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def identity(self) -> str:
        """Targets of one identity share a circuit breaker and a cache, and can read each
        other's opaque blocks."""
        return f"{self.dialect} {self.endpoint} {self.model} {self.account}"


class Slot(Value, frozen=True):
    """One part of the system prompt, named `system:base` or `system:ext:<name>`."""

    name: str
    text: str


class ToolSpec(Value, frozen=True):
    """What the model is told about a tool."""

    name: str
    description: str
    schema: dict[str, Json]
    toolset: str = ""
    """Where it was listed, if the agent does not hold it itself. The model is not told."""


class Surface(Value, frozen=True):
    """The measure of a slot or a tool, which every request carries."""

    name: str
    chars: int
    size: int
    hash: str


class Source(Value, frozen=True):
    """What became of one text or file that was offered to a slot. Sizes are in bytes."""

    slot: str
    name: str
    kept: int = 0
    dropped: int = 0
    marker: bool = False
    skipped: Literal["duplicate", "unreadable", "not_utf8", "no_budget"] | None = None


class Limits(Value, frozen=True, kw_only=True):
    """What one run may use. Each is checked before every model call; None lifts it."""

    steps: int | None = 250
    tokens: int | None = None
    seconds: float | None = None
    """Time spent on models and tools. Waiting for a person, or for a restart, is free."""
    cost: Decimal | float | None = None
    """In the currency of the model's price."""
    repeats: int | None = 10
    """Steps in a row that only repeat recent calls and get the same results."""
    output_retries: int | None = 2
    depth: int | None = 3
    """Levels of subagents below this one."""
    children: int | None = 100
    """Subagents that the run may start, theirs included."""

    def __post_init__(self) -> None:
        for name in "steps", "tokens", "seconds", "cost", "repeats":
            value = getattr(self, name)
            if value is not None and not (_is_number(value) and 0 < float(value) < float("inf")):
                raise InvalidInput(f"the limit {name!r} must be above 0, or None; got {value!r}")
        for name in "output_retries", "depth", "children":
            value = getattr(self, name)
            if value is not None and not (_is_number(value) and value >= 0):
                raise InvalidInput(f"the limit {name!r} must be 0 or more, or None; got {value!r}")
        if isinstance(self.seconds, Decimal):
            raise InvalidInput(f"the limit 'seconds' must be a float; got {self.seconds!r}")
        for name in "steps", "tokens", "repeats", "output_retries", "depth", "children":
            if not isinstance(value := getattr(self, name), int | None):
                raise InvalidInput(f"the limit {name!r} must be a whole number; got {value!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


class CompactionPolicy(Value, frozen=True):
    """An agent's compaction settings, as they are journalled."""

    strategy: str = "summarize"
    """`summarize`, `sliding_window`, `token_budget`, or `custom:<name>`."""
    tail_steps: int = 4
    tail_tokens: int = 20_000
    summary_tokens: int = 4_000
    max_steps: int | None = None
    max_tokens: int | None = None
    sections: tuple[str, ...] = ()
    """The summary's headings, if not the usual ones."""
    own_model: bool = False
    """Whether the last of the definition's targets is there only to write summaries."""
    break_even: tuple[float, float] | None = None
    """To compact when that is cheapest: a cache write's and an output's price, in cache reads."""


class Definition(Value, frozen=True):
    """An agent's models, prompt, tools and limits, as they are journalled."""

    targets: tuple[Target, ...]
    """The model, then its fallbacks, then the summaries' own model if there is one."""
    prompt: Digest
    """A blob with the list of slots."""
    tools: Digest
    """A blob with the list of tool specs, sorted by name."""
    surfaces: tuple[Surface, ...] = ()
    envelopes: tuple[int, ...] = ()
    """For each target, the characters of an empty request that belong to no surface."""
    sources: tuple[Source, ...] = ()
    output: Digest | None = None
    """A blob with the JSON Schema of the final answer."""
    limits: Limits = Limits()
    compaction: CompactionPolicy | None = None

    @property
    def blobs(self) -> tuple[Digest, Digest, Digest | None]:
        return self.prompt, self.tools, self.output

    @property
    def chain(self) -> range:
        """The targets that write replies."""
        return range(len(self.targets) - bool(self.compaction and self.compaction.own_model))

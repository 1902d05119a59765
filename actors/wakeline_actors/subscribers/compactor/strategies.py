"""The choices that a user has about compaction."""

from collections.abc import Awaitable, Sequence
from typing import Literal, Protocol

import attrs

from wakeline_actors.core.messages import Message
from wakeline_actors.model.protocol import Model
from wakeline_actors.validators import each_must_be, whole_number
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import CompactionPolicy


@attrs.frozen(kw_only=True)
class Summarize:
    """The compaction strategy in which a model summarises the messages that leave the context."""

    model: Model | str | None = None
    """The model that writes summaries. By default the agent's own does, using its prompt cache."""
    sections: Sequence[str] = attrs.field(default=(), validator=each_must_be(str, "headings"))
    """Headings in place of the usual seven. A summary must fill the last two."""
    tokens: int = attrs.field(default=4_000, validator=whole_number(1))


@attrs.frozen
class SlidingWindow:
    """Keeps the last `steps` steps, and up to half as many again between cuts. It uses no model."""

    steps: int = attrs.field(validator=whole_number(1))


@attrs.frozen
class TokenBudget:
    """Keeps the context under `tokens`. It uses no model."""

    tokens: int = attrs.field(validator=whole_number(1))


@attrs.frozen
class Span:
    """The messages that are about to leave the context, as a custom strategy receives them."""

    session: str
    messages: Sequence[Message]
    earlier: str
    """The summary that the new one replaces."""
    tokens: int
    """About how long it may be."""


class Strategy(Protocol):
    """A user's own way to summarise. The planner still chooses the cut and keeps the inputs."""

    @property
    def name(self) -> str: ...

    def summarize(self, span: Span) -> str | Awaitable[str]: ...


@attrs.frozen
class Compaction:
    """When and how an agent's context is shortened, and how much of its end is kept."""

    strategy: Summarize | SlidingWindow | TokenBudget | Strategy = attrs.field(factory=Summarize)
    when: Literal["needed", "cheapest"] = attrs.field(default="needed", kw_only=True)
    """`cheapest` also compacts once that costs less than carrying the history has."""
    tail_steps: int = attrs.field(default=4, kw_only=True, validator=whole_number(1))
    tail_tokens: int = attrs.field(default=20_000, kw_only=True, validator=whole_number(0))

    def __attrs_post_init__(self) -> None:
        if self.when not in ("needed", "cheapest"):
            raise InvalidInput(f"when must be needed or cheapest; got {self.when!r}")
        policy = self.policy(None)
        if any(not section.strip() or "\n" in section for section in policy.sections):
            raise InvalidInput("each section must be a heading of one line")

    def policy(self, break_even: tuple[float, float] | None) -> CompactionPolicy:
        """What the journal keeps of it."""
        steps, tokens = self.tail_steps, self.tail_tokens
        match strategy := self.strategy:
            case Summarize():
                return CompactionPolicy(
                    strategy="summarize",
                    tail_steps=steps,
                    tail_tokens=tokens,
                    summary_tokens=strategy.tokens,
                    sections=tuple(strategy.sections),
                    own_model=strategy.model is not None,
                    break_even=break_even,
                )
            case SlidingWindow():
                return CompactionPolicy("sliding_window", steps, tokens, max_steps=strategy.steps)
            case TokenBudget():
                tail = max(tokens, 40_000)
                return CompactionPolicy("token_budget", steps, tail, max_tokens=strategy.tokens)
            case object(name=str(name), summarize=_):
                return CompactionPolicy(f"custom:{name}", steps, tokens, break_even=break_even)
        raise InvalidInput(f"{strategy!r} is not a compaction strategy; see wakeline.Strategy")

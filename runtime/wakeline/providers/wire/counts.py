"""Usage as OpenAI's two dialects report it: cached tokens are part of the input."""

from decimal import Decimal

from wakeline.providers.wire.decoder import Count, Shape
from wakeline_journal.records import Json, Money, Usage


class _Details(Shape):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _CostDetails(Shape):
    upstream_inference_cost: Decimal | None = None


_NO_DETAILS = _Details()


class Counts(Shape):
    """Chat Completions says prompt and completion where Responses says input and output."""

    prompt_tokens: Count | None = None
    input_tokens: Count | None = None
    completion_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost: Decimal | dict[str, Json] | None = None
    cost_details: _CostDetails | None = None
    is_byok: bool | None = None

    def usage(self) -> Usage | None:
        prompt = self.prompt_tokens or self.input_tokens or 0
        stated = self.output_tokens if self.completion_tokens is None else self.completion_tokens
        if prompt <= 0 or stated is None:  # servers that do not count send zeros
            return None
        cache = self.prompt_tokens_details or self.input_tokens_details or _NO_DETAILS
        hits = cache.cached_tokens or self.prompt_cache_hit_tokens or self.cached_tokens
        read = _within(hits, prompt)
        written = _within(cache.cache_write_tokens, prompt - read)
        # xAI and Gemini count reasoning in the total, but not in the completion.
        output = max(stated, (self.total_tokens or 0) - prompt, 0)
        details = self.completion_tokens_details or self.output_tokens_details or _NO_DETAILS
        reasoning = _within(details.reasoning_tokens or output - stated, output)
        return Usage(prompt - read - written, read, written, 0, output, reasoning)

    def bill(self) -> Money | None:
        amounts = [self.cost]
        if self.is_byok:  # `cost` is then only OpenRouter's fee
            amounts.append(self.cost_details.upstream_inference_cost if self.cost_details else None)
        known = [cost for cost in amounts if isinstance(cost, Decimal) and _is_price(cost)]
        return Money(sum(known[1:], known[0])) if len(known) == len(amounts) else None


def _within(count: int | None, whole: int) -> int:
    return max(0, min(count or 0, whole))


def _is_price(amount: Decimal) -> bool:
    return amount.is_finite() and 0 <= amount < 10**9

"""A model of a provider's prefix cache, for cost estimates."""

import attrs

from wakeline_journal.records import Target, Usage

_BLOCK = 128
"""Caches that take no marks store whole blocks of this many tokens."""
_HOUR = 3600


@attrs.frozen
class CachedPrefix:
    """The part of a request that the next one may repeat."""

    time: float
    head: object
    """A value that identifies the prompt and the tools."""
    head_tokens: int
    generation: int
    tokens: int


class CacheModel:
    """A simulated prefix cache, which holds the latest request to each model."""

    def __init__(self) -> None:
        self._held: dict[str, CachedPrefix] = {}

    def shorten(self, tokens: int) -> None:
        """Evict all but the first `tokens` tokens of each cached prefix."""
        for identity, held in self._held.items():
            sizes = min(held.head_tokens, tokens), min(held.tokens, tokens)
            self._held[identity] = attrs.evolve(held, head_tokens=sizes[0], tokens=sizes[1])

    def serve(self, target: Target, prefix: CachedPrefix, tokens: int) -> Usage:
        """Cache `prefix`, and give the input usage of a request of `tokens` that starts with it."""
        caching = target.caching
        if caching is None or prefix.tokens < caching.minimum:
            return Usage(tokens)
        held, read = self._held.get(target.identity), 0
        if held and held.head == prefix.head and prefix.time - held.time <= caching.ttl:
            shared = held.tokens if held.generation == prefix.generation else held.head_tokens
            read = min(shared, prefix.tokens) if shared >= caching.minimum else 0
        self._held[target.identity] = prefix
        if not caching.breakpoints:
            read -= read % _BLOCK
            return Usage(tokens - read, read)
        written = prefix.tokens - read
        return Usage(
            fresh_input=tokens - prefix.tokens,
            cache_read=read,
            cache_write=written,
            cache_write_1h=written if caching.ttl >= _HOUR else 0,
        )

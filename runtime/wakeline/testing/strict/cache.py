"""The two kinds of prefix cache, and the usage that follows from them."""

import bisect
from collections.abc import Callable, Hashable

import attrs

from wakeline.testing.strict.prefix import PAGE_TOKENS, Mark, Prefix
from wakeline.testing.strict.wire import RequestHead
from wakeline_journal.records import Usage

MINUTES_5 = 300
HOUR = 3600
LOOK_BACK = 20
"""Blocks that are tried for each mark, counting its own."""


@attrs.frozen
class CacheLookup:
    """The result of looking up one request in the cache."""

    usage: Usage
    entries: dict[int, list[Hashable]]
    """What to write or refresh once the response begins, by its time to live."""


class PromptCache:
    """A simulated prompt cache, with OpenAI's automatic caching and Anthropic's marked caching."""

    def __init__(self, clock: Callable[[], float], minimum: int) -> None:
        self._clock = clock
        self._minimum = minimum
        self._used: dict[int, dict[Hashable, float]] = {HOUR: {}, MINUTES_5: {}}
        """For each time to live, when each entry was last used."""
        self._swept = 0

    def clear(self) -> None:
        """Lose every entry, as a provider may at any time: the next request just misses."""
        for entries in self._used.values():
            entries.clear()

    def automatic(self, prefix: Prefix) -> CacheLookup:
        """Look up a prompt as OpenAI does: any prefix that was seen lately hits, in whole pages."""
        # A page is refreshed whenever a later one is, so the live pages come first.
        live = bisect.bisect_left(prefix.pages, True, key=lambda page: not self._ttl(page))
        read = live * PAGE_TOKENS if live * PAGE_TOKENS >= self._minimum else 0
        pages: list[Hashable] = [*prefix.pages] if prefix.tokens >= self._minimum else []
        return CacheLookup(Usage(prefix.tokens - read, read), {MINUTES_5: pages})

    def marked(self, head: RequestHead, prefix: Prefix, marks: list[Mark]) -> CacheLookup:
        """Look up a prompt as Anthropic does.

        Only a prefix that an earlier request marked can hit, and only if this request has a mark at
        it or shortly after it.
        """

        def key(block: int) -> Hashable:
            return prefix.blocks[block].digest, head.message_settings if block > head.blocks else ""

        marks = [mark for mark in marks if prefix.blocks[mark.block].tokens >= self._minimum]
        tried = (at for mark in marks for at in range(mark.block, 0, -1)[:LOOK_BACK])
        hit = max((at for at in tried if self._ttl(key(at))), default=0)
        hour = max([hit, *(mark.block for mark in marks if mark.ttl == HOUR)])
        last = max([hit, *(mark.block for mark in marks)])
        read, long, cached = (prefix.blocks[at].tokens for at in (hit, hour, last))
        entries: dict[int, list[Hashable]] = {HOUR: [], MINUTES_5: []}
        for block, ttl in [*marks, Mark(hit, 0)] if hit else marks:
            entries[self._ttl(key(block)) or ttl or MINUTES_5].append(key(block))
        return CacheLookup(
            Usage(
                fresh_input=prefix.tokens - cached,
                cache_read=read,
                cache_write=cached - read,
                cache_write_1h=long - read,
            ),
            entries,
        )

    def store(self, lookup: CacheLookup) -> None:
        now = self._clock()
        for ttl, keys in lookup.entries.items():
            self._used[ttl].update(dict.fromkeys(keys, now))
        if self._size() > 2 * self._swept:
            for ttl, entries in self._used.items():
                self._used[ttl] = {key: used for key, used in entries.items() if now < used + ttl}
            self._swept = self._size()

    def _size(self) -> int:
        return sum(map(len, self._used.values()))

    def _ttl(self, key: Hashable) -> int:
        """The time to live that the entry was written with; 0 if it is absent or has expired."""
        for ttl, entries in self._used.items():
            if key in entries and self._clock() < entries[key] + ttl:
                return ttl
        return 0

"""Masks each secret, both where a pattern finds it and wherever else the same text appears."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from wakeline.secret_patterns import SecretSpan, is_value, names_a_secret, secret_spans

_SHORTEST, _SHORTEST_WORD, _LONGEST = 6, 10, 1000
"""The lengths of the secrets that are looked for elsewhere."""
_WORDS = re.compile(r"[A-Za-z_. -]+")
_VARIABLE = re.compile(r"[A-Za-z]*+[_.][A-Za-z_.]++\)?")


class Masks:
    """Replaces secrets with numbered masks, so that a reader can still tell which were the same."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._known = _KnownSecretFinder(())

    def of(self, secret: str) -> str:
        return f"[redacted-{self._numbers.setdefault(secret, len(self._numbers) + 1)}]"

    def spread(self) -> None:
        """From here on, mask the secrets found so far even where no pattern would match them."""
        self._known = _KnownSecretFinder(filter(_is_distinctive, self._numbers))

    def text(self, text: str, *, same_length: bool = False) -> str:
        found = [span for span in secret_spans(text) if is_value(text[span.start : span.end])]
        found += self._known.secret_spans(text)
        if not found:
            return text
        pieces, at = [], 0
        for start, end, quote in _joined(found):
            mask = quote + self.of(text[start:end]) + quote
            pieces += [text[at:start], "x" * (end - start) if same_length else mask]
            at = end
        return "".join([*pieces, text[at:]])


def _is_distinctive(secret: str) -> bool:
    """Whether a secret is unusual enough to be masked wherever it appears.

    To mask `postgres` or `self.api_key` everywhere would spoil the text, and hide nothing.
    """
    shortest = _SHORTEST_WORD if _WORDS.fullmatch(secret) else _SHORTEST
    is_code = _VARIABLE.fullmatch(secret) and names_a_secret(secret)
    return shortest <= len(secret) <= _LONGEST and not is_code


def _joined(found: Iterable[SecretSpan]) -> list[SecretSpan]:
    joined: list[SecretSpan] = []
    for span in sorted(found, key=lambda span: (span.start, -span.end)):
        if joined and span.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(span.end, joined[-1].end))
        else:
            joined.append(span)
    return joined


class _KnownSecretFinder:
    """Finds known secrets by how they start, in a time that does not grow with their count."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = set(secrets)
        self._lengths = defaultdict[str, set[int]](set)
        for secret in self._secrets:
            self._lengths[secret[:_SHORTEST]].add(len(secret))
        self._starts = re.compile(_any_of(sorted(self._lengths)) if self._secrets else "")

    def secret_spans(self, text: str) -> Iterator[SecretSpan]:
        at = 0
        while self._secrets and (found := self._starts.search(text, at)):
            start, at = found.start(), found.start() + 1
            for length in self._lengths[found[0]]:
                if start + length <= len(text) and text[start : start + length] in self._secrets:
                    yield SecretSpan(start, start + length)


def _any_of(words: list[str]) -> str:
    """A pattern in the form of a trie, for sorted words of one length."""
    if len(words) == 1:
        return re.escape(words[0])
    groups = itertools.groupby(words, key=lambda word: word[0])
    branches = (re.escape(first) + _any_of([word[1:] for word in rest]) for first, rest in groups)
    return f"(?:{'|'.join(branches)})"

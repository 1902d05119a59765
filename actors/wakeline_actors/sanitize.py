"""Masks secrets and repairs text and JSON from outside. It is done once, where they enter."""

import json
import math
import re
from collections.abc import Iterable, Mapping

import msgspec

from wakeline_journal.errors import InputTooLarge, InvalidInput
from wakeline_journal.records import Json

MASK = "[wakeline:secret]"
MAX_DEPTH = 100
_SURROGATE = re.compile("[\ud800-\udfff]")


def clean_text(text: str) -> str:
    """A plain `str` with U+FFFD for each lone surrogate. Split pairs are joined."""
    text = str.__str__(text)
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def has_more_values(value: object, limit: int) -> bool:
    """Whether nested lists and dicts hold more than `limit` values. It looks at no more."""
    unseen = [value]
    for each in unseen:
        if isinstance(each, dict | list | tuple):
            if len(unseen) + len(each) > limit:
                return True
            unseen += each.values() if isinstance(each, dict) else each
    return False


def _forms(value: str) -> tuple[str, ...]:
    """The value as it is, and as an error's message or a JSON text would quote it."""
    return (
        value,
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
    )


class Secrets:
    """Values that neither the journal nor a model may see."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        forms = {form for value in values if value for form in _forms(value)}
        # Longest first, so that a secret inside another leaves no piece of the longer one.
        self._values = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, [MASK, *self._values])))
        self._starts = re.compile("|".join({re.escape(value[0]) for value in self._values}))

    @classmethod
    def of(cls, given: "Secrets | Iterable[str]") -> "Secrets":
        if isinstance(given, Secrets):
            return given
        return cls([given] if isinstance(given, str) else given)

    def __repr__(self) -> str:
        return "<Secrets>"

    def found_in(self, text: str) -> bool:
        return any(value in text for value in self._values)

    def mask(self, value: Json) -> Json:
        """Cleans a string, or JSON data. Data that holds no secret is given back as it is."""
        if isinstance(value, str):
            return self.clean(value)
        has_secret = value and self._values and self.found_in(msgspec.json.encode(value).decode())
        return self.clean_json(value) if has_secret else value

    def clean(self, text: str) -> str:
        text = clean_text(text)
        return self._pattern.sub(MASK, text) if self._values and self.found_in(text) else text

    def split(self, text: str) -> tuple[str, str]:
        """Split streaming text into what may be shown and an end that may begin a secret."""
        if not self._values:
            return text, ""
        text = self._pattern.sub(MASK, text) if self.found_in(text) else text
        for found in self._starts.finditer(text, max(0, len(text) - len(self._values[0]))):
            end = text[found.start() :]
            if any(value.startswith(end) for value in self._values):
                return text[: found.start()], end
        return text, ""

    def clean_json(self, value: object, depth: int = 0) -> Json:
        """A copy that JSON holds exactly, with every string cleaned."""
        if depth > MAX_DEPTH:
            raise InputTooLarge(f"the value is nested deeper than the limit of {MAX_DEPTH} levels")
        match value:
            case str():
                return self.clean(value)
            case None | bool():
                return value
            case int():
                return int(value)
            case float() if math.isfinite(value):
                return float(value)
            case list() | tuple():
                return [self.clean_json(item, depth + 1) for item in value]
            case dict() | Mapping() if all(isinstance(key, str) for key in value):
                return {self.clean(k): self.clean_json(v, depth + 1) for k, v in value.items()}
        shown = self.clean(repr(value))[:80]
        raise InvalidInput(f"{shown} is not JSON: use strings, finite numbers, lists and dicts")


NO_SECRETS = Secrets()

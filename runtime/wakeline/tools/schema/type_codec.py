"""What a type is compiled to, and how a value fails to fit it."""

import json
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import attrs

from wakeline_journal.records import Json

Schema: TypeAlias = dict[str, Json]
Reader: TypeAlias = Callable[[Json, bool], Any]
"""Builds a value from JSON, or raises Mismatch. The flag lets it take "3" for 3."""

MAX_PROBLEM_CHARS = 1000


@attrs.frozen
class TypeCodec:
    """A type's JSON Schema, with the function that builds a value of the type from JSON."""

    schema: Schema
    read: Reader

    def noting(self, **keywords: Json) -> "TypeCodec":
        return TypeCodec(self.schema | keywords, self.read)


class Unsupported(Exception):
    """Raised for a type or a function that no model could supply values for."""


class Mismatch(Exception):
    """Raised when a value does not fit its type.

    It is worded for the model that wrote the value.
    """

    def __init__(self, problem: str, *path: str | int) -> None:
        self.problem = problem
        self.path = path

    def under(self, step: str | int) -> Self:
        self.path = (step, *self.path)
        return self

    def __str__(self) -> str:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        text = f"`{where.removeprefix('.')}`: {self.problem}" if where else self.problem
        return text if len(text) <= MAX_PROBLEM_CHARS else text[:MAX_PROBLEM_CHARS] + "…"


class Unexpected(Mismatch):
    """The value is of another kind altogether."""

    def __init__(self, expected: str, value: Json) -> None:
        super().__init__(f"expected {expected}, got {_shown(value)}")
        self.expected = expected


def _shown(value: Json) -> str:
    """Describe a value for an error.

    It never quotes only a part, since a secret that is cut can no longer be masked.
    """
    match value:
        case dict():
            return "an object"
        case list():
            return f"an array of {len(value)}"
        case str() if len(value) > 60:
            return f"a string of {len(value):,} characters"
    return json.dumps(value, ensure_ascii=False)


def refusal(error: Exception) -> Mismatch:
    """What a user's validator or constructor raised."""
    # The validators of attrs put their objects after the message.
    message = error.args[0] if isinstance(error, ValueError | TypeError) and error.args else None
    return Mismatch(message if isinstance(message, str) else repr(error))

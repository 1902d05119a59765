"""attrs validators for the values that users give. They raise InvalidInput, naming the field."""

import math
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Any, TypeAlias

import attrs

from wakeline_journal.errors import InvalidInput

Validator: TypeAlias = Callable[[Any, "attrs.Attribute[Any]", Any], None]


def satisfying(test: Callable[[Any], bool], wanted: str) -> Validator:
    def validate(instance: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if not test(value):
            owner = type(instance).__name__
            raise InvalidInput(f"{owner}'s {field.name} must be {wanted}; got {value!r:.80}")

    return validate


def must_be(kind: type, wanted: str) -> Validator:
    return satisfying(lambda value: isinstance(value, kind), wanted)


def each_must_be(kind: type | UnionType, wanted: str) -> Validator:
    def test(values: object) -> bool:
        if isinstance(values, str) or not isinstance(values, Iterable):
            return False
        return all(isinstance(each, kind) for each in values)

    return satisfying(test, f"a list of {wanted}")


def whole_number(least: int) -> Validator:
    wanted = f"a whole number, {least} or more"
    return satisfying(lambda value: type(value) is int and least <= value < 2**63, wanted)


seconds = satisfying(
    lambda value: type(value) in (int, float) and 0 <= value <= math.inf, "seconds, 0 or more"
)

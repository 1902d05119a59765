"""The codecs of single values."""

import datetime
import enum
import json
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from wakeline.tools.schema.type_codec import Mismatch, Schema, TypeCodec, Unexpected, Unsupported
from wakeline_journal.records import Json

_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_NUMBER = re.compile(_INTEGER.pattern + r"(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_EXACT_FLOATS = 2**53
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def _read_any(value: Json, lenient: bool) -> Json:
    # A copy, so that a tool which changes its argument does not change the call.
    return msgspec.to_builtins(value)


def _read_null(value: Json, lenient: bool) -> None:
    if value is not None:
        raise Unexpected("null", value)


def _read_string(value: Json, lenient: bool) -> str:
    if type(value) is str:
        return value
    raise Unexpected("a string", value)


def _read_boolean(value: Json, lenient: bool) -> bool:
    if type(value) is bool:
        return value
    if lenient and value in ("true", "false"):
        return bool(value == "true")
    raise Unexpected("true or false", value)


def _read_integer(value: Json, lenient: bool) -> int:
    if type(value) is int:
        return value
    if lenient and type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOATS:
        return int(value)
    if lenient and type(value) is str and _INTEGER.fullmatch(value):
        return int(value)
    raise Unexpected("an integer", value)


def _read_number(value: Json, lenient: bool) -> float:
    if type(value) is float:
        return value
    if type(value) is int or (lenient and type(value) is str and _NUMBER.fullmatch(value)):
        if math.isfinite(number := float(str(value))):
            return number
        raise Mismatch("the number is too large")
    raise Unexpected("a number", value)


def _read_decimal(value: Json, lenient: bool) -> Decimal:
    try:
        if type(value) in (int, float, str) and (number := Decimal(str(value))).is_finite():
            return number
    except ArithmeticError:
        pass
    raise Unexpected("a decimal number", value)


def _written(cls: type, expected: str, **keywords: str) -> TypeCodec:
    """A type that JSON holds as a string of some format."""

    def read(value: Json, lenient: bool) -> Any:
        try:
            return msgspec.convert(value, cls)
        except ValueError:
            raise Unexpected(expected, value) from None

    return TypeCodec({"type": "string", **keywords}, read)


ANYTHING = TypeCodec({}, _read_any)
NULL = TypeCodec({"type": "null"}, _read_null)
SCALARS: dict[object, TypeCodec] = {
    Any: ANYTHING,
    object: ANYTHING,
    None: NULL,
    type(None): NULL,
    str: TypeCodec({"type": "string"}, _read_string),
    bool: TypeCodec({"type": "boolean"}, _read_boolean),
    int: TypeCodec({"type": "integer"}, _read_integer),
    float: TypeCodec({"type": "number"}, _read_number),
    Decimal: TypeCodec({"anyOf": [{"type": "number"}, {"type": "string"}]}, _read_decimal),
    bytes: _written(bytes, "base64 text", contentEncoding="base64"),
    UUID: _written(UUID, "a UUID", format="uuid"),
    datetime.datetime: _written(
        datetime.datetime, "a date and time such as 2030-01-31T09:30:00Z", format="date-time"
    ),
    datetime.date: _written(datetime.date, "a date such as 2030-01-31", format="date"),
    datetime.time: _written(datetime.time, "a time such as 09:30:00", format="time"),
    datetime.timedelta: _written(
        datetime.timedelta, "a duration such as P1DT2H30M", format="duration"
    ),
}


def path_codec(cls: type[PurePath]) -> TypeCodec:
    return TypeCodec({"type": "string"}, lambda value, lenient: cls(_read_string(value, lenient)))


def choice_codec(options: Iterable[object]) -> TypeCodec:
    """One of some literals or members of an enum."""
    # Keyed by type as well, since True == 1.
    choices = {(type(value := _value_of(option)), value): option for option in options}
    if not choices:
        raise Unsupported("an enum with no members leaves nothing to choose")
    spelled = {json.dumps(v): option for (_, v), option in choices.items() if type(v) is not str}
    values = [value for _, value in choices]
    expected = " or ".join(json.dumps(value, ensure_ascii=False) for value in values)

    def read(value: Json, lenient: bool) -> Any:
        if type(value) in _JSON_TYPES and (key := (type(value), value)) in choices:
            return choices[key]
        if type(value) is int and (float, value) in choices:
            return choices[float, value]
        if lenient and type(value) is str and value in spelled:
            return spelled[value]
        raise Unexpected(expected, value)

    kinds = {_JSON_TYPES[kind] for kind, _ in choices}
    schema: Schema = {"type": kinds.pop()} if len(kinds) == 1 else {}
    return TypeCodec(schema | {"enum": values}, read)


def _value_of(option: object) -> Json:
    value = option.value if isinstance(option, enum.Enum) else option
    if not is_scalar(value):
        raise Unsupported(f"the choice {option!r} is not a string, a number, a boolean or None")
    return value


def is_scalar(value: object) -> bool:
    return math.isfinite(value) if type(value) is float else type(value) in _JSON_TYPES

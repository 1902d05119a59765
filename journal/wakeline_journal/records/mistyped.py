"""Reads records that format 1 stored unchecked, with a value of the wrong type.

Examples are `null` for a name, `64000.0` for a count, `1` for a flag and `"60"` for seconds. Each
is read as the code of that time took it. An unknown kind or choice stays an error.
"""

import functools
from typing import Any

import msgspec
from msgspec import inspect

from wakeline_journal.records.content import Json

_type_info = functools.cache(inspect.type_info)


def decode_mistyped(body: bytes, expected: Any) -> Any:
    """Raises msgspec.ValidationError if the value has no clear meaning."""
    return msgspec.convert(_coerced(msgspec.json.decode(body), _type_info(expected)), expected)


def _coerced(value: Json, expected: inspect.Type) -> Json:
    match expected, value:
        case inspect.Metadata(), _:
            return _coerced(value, expected.type)
        case inspect.UnionType(), _:
            member = _member_for(value, expected)
            return _coerced(value, member) if member else value
        case inspect.StructType(), dict():
            return _coerced_fields(value, expected)
        case inspect.VarTupleType(), list():
            return [_coerced(item, expected.item_type) for item in value]
        case inspect.BoolType(), _:
            return bool(value)
        case inspect.StrType(), _ if not isinstance(value, str):
            return msgspec.json.encode(value).decode() if value else ""
        case inspect.IntType() | inspect.FloatType(), bool() | float() | str():
            return _number(value, whole=isinstance(expected, inspect.IntType))
    return value


def _member_for(value: Json, union: inspect.UnionType) -> inspect.Type | None:
    members = [each for each in union.types if not isinstance(each, inspect.NoneType)]
    if value is None and union.includes_none:
        return None
    if len(members) == 1:
        return members[0]
    structs = [each for each in members if isinstance(each, inspect.StructType)]
    tags = value if isinstance(value, dict) else {}
    return next((each for each in structs if tags.get(each.tag_field) == each.tag), None)


def _coerced_fields(value: dict[str, Json], struct: inspect.StructType) -> dict[str, Json]:
    coerced = dict(value)
    for field in struct.fields:
        if field.encode_name not in value:
            continue
        takes_none = isinstance(field.type, inspect.UnionType) and field.type.includes_none
        if value[field.encode_name] is None and not (takes_none or field.required):
            del coerced[field.encode_name]
        else:
            coerced[field.encode_name] = _coerced(value[field.encode_name], field.type)
    return coerced


def _number(value: bool | float | str, *, whole: bool) -> Json:
    try:
        return int(float(value)) if whole else float(value)
    except (ValueError, OverflowError):
        return value

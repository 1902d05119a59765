"""The codecs that are made of other codecs: arrays, tuples, mappings and unions."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wakeline.tools.schema.scalars import NULL
from wakeline.tools.schema.schemas import any_of
from wakeline.tools.schema.type_codec import (
    Mismatch,
    Reader,
    Schema,
    TypeCodec,
    Unexpected,
    Unsupported,
)
from wakeline_journal.records import Json


def array_codec(build: Callable[[list[Any]], object], item: TypeCodec) -> TypeCodec:
    def read(value: Json, lenient: bool) -> Any:
        if type(value) is not list:
            raise Unexpected("an array", value)
        items = _read_items(itertools.repeat(item.read), value, lenient)
        try:
            return build(items)
        except TypeError:
            raise Mismatch("a set cannot hold arrays or objects") from None

    return TypeCodec({"type": "array", "items": item.schema}, read)


def tuple_codec(items: Sequence[TypeCodec]) -> TypeCodec:
    readers = [item.read for item in items]

    def read(value: Json, lenient: bool) -> Any:
        if type(value) is not list or len(value) != len(readers):
            raise Unexpected(f"an array of {len(readers)}", value)
        return tuple(_read_items(readers, value, lenient))

    schema = {"type": "array", "prefixItems": [item.schema for item in items]}
    return TypeCodec(schema | {"minItems": len(items), "maxItems": len(items)}, read)


def _read_items(readers: Iterable[Reader], values: list[Json], lenient: bool) -> list[Any]:
    items: list[Any] = []
    try:
        for read, value in zip(readers, values, strict=False):
            items.append(read(value, lenient))
    except Mismatch as mismatch:
        raise mismatch.under(len(items)) from None
    return items


def mapping_codec(key: TypeCodec, item: TypeCodec) -> TypeCodec:
    def read(value: Json, lenient: bool) -> Any:
        if type(value) is not dict:
            raise Unexpected("an object", value)
        items = {}
        for name, entry in value.items():
            try:
                # JSON has only strings for keys, so "3" is the exact way to write the key 3.
                items[key.read(name, True)] = item.read(entry, lenient)
            except Mismatch as mismatch:
                raise mismatch.under(name) from None
        return items

    schema = {"type": "object", "additionalProperties": item.schema or True}
    return TypeCodec(schema | _key_rules(key.schema), read)


def _key_rules(key: Schema) -> Schema:
    if "$ref" in key or key.get("type") in ("array", "object"):
        raise Unsupported("the keys of a mapping must be strings, numbers or enums")
    if key.get("type") == "integer":
        return {"propertyNames": {"pattern": "^-?[0-9]+$"}}
    return {"propertyNames": key} if key.get("type") == "string" and len(key) > 1 else {}


def union_codec(members: Sequence[TypeCodec]) -> TypeCodec:
    nullable = NULL in members
    # A float would take an integer too, and round a large one.
    ordered = sorted(members, key=lambda member: member.schema.get("type") == "number")
    readers = [member.read for member in ordered if member is not NULL]

    def read(value: Json, lenient: bool) -> Any:
        if value is None and nullable:
            return None
        if len(readers) == 1:
            return readers[0](value, lenient)
        # Every member gets its exact turn first, so that "3" stays a string in `int | str`.
        for leniently in (False, True) if lenient else (False,):
            mismatches = []
            for reader in readers:
                try:
                    return reader(value, leniently)
                except Mismatch as mismatch:
                    mismatches.append(mismatch)
        raise _nearest(mismatches, value)

    return TypeCodec(any_of(member.schema for member in members), read)


def _nearest(mismatches: list[Mismatch], value: Json) -> Mismatch:
    """The error for a value that fits no member of a union.

    It leaves out the members that the model cannot have meant.
    """
    kinds = {m: m.expected for m in mismatches if isinstance(m, Unexpected) and not m.path}
    near = [mismatch for mismatch in mismatches if mismatch not in kinds]
    if not near:
        return Unexpected(" or ".join(dict.fromkeys(kinds.values())), value)
    depth = max(len(mismatch.path) for mismatch in near)
    if len(deepest := [m for m in near if len(m.path) == depth]) == 1 and depth > 1:
        return deepest[0]
    if len(near) == 1:
        return near[0]
    reasons = "; ".join(f"({number}) {reason}" for number, reason in enumerate(near, 1))
    return Mismatch(f"fits none of its options: {reasons}")

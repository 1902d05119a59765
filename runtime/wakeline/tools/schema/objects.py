"""The codec of an object with named fields: a class's fields, or a function's parameters."""

import enum
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import attrs

from wakeline.tools.schema.scalars import is_scalar
from wakeline.tools.schema.type_codec import Mismatch, Schema, TypeCodec, Unexpected, refusal
from wakeline_journal.records import Json


@attrs.frozen
class Field:
    """One field of a class, or one parameter of a function, that the model fills."""

    name: str
    """As the model writes it."""
    keyword: str
    """As the constructor or the function takes it."""
    annotation: Any
    required: bool
    default: object = None
    """The default to show to the model. The constructor or the function applies it."""
    description: str = ""


def object_codec(
    fields: Sequence[tuple[Field, TypeCodec]],
    build: Callable[..., object] | None = None,
    others: TypeCodec | None = None,
) -> TypeCodec:
    """Reads to `build(**keywords)`, or to the keywords. `others` admits further names."""
    names = dict.fromkeys(field.name for field, _ in fields).keys()
    required = dict.fromkeys(field.name for field, _ in fields if field.required).keys()
    # Tags first, so that a union does not descend into a member that its tag rules out.
    ordered = sorted(fields, key=lambda pair: "enum" not in pair[1].schema)
    readers = [(field.name, field.keyword, codec.read) for field, codec in ordered]

    def read(value: Json, lenient: bool) -> Any:
        if type(value) is not dict:
            raise Unexpected("an object", value)
        if not (required <= value.keys() and (others or value.keys() <= names)):
            raise wrong_names(value, required, value if others else names)
        extra = [(n, n, others.read) for n in value if n not in names] if others else []
        keywords = {}
        for name, keyword, reader in readers + extra:
            try:
                if name in value:
                    keywords[keyword] = reader(value[name], lenient)
            except Mismatch as mismatch:
                # Models write null for what they mean to leave out.
                if not (lenient and value[name] is None and name not in required):
                    raise mismatch.under(name) from None
        try:
            return build(**keywords) if build else keywords
        except Exception as error:
            raise refusal(error) from error

    return TypeCodec(_schema(fields, list(required), others), read)


def wrong_names(
    given: Collection[str], required: Iterable[str], known: Collection[str]
) -> Mismatch:
    problems = []
    if missing := [name for name in required if name not in given]:
        problems.append(f"missing {_listed(missing)}")
    if unknown := [name for name in given if name not in known]:
        problems.append(f"unknown {_listed(unknown[:10])} (it takes {_listed(known) or 'none'})")
    return Mismatch("; ".join(problems))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _schema(
    fields: Sequence[tuple[Field, TypeCodec]], required: list[str], others: TypeCodec | None
) -> Schema:
    properties = {field.name: _property(field, codec.schema) for field, codec in fields}
    schema: Schema = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    return schema | {"additionalProperties": (others.schema or True) if others else False}


def _property(field: Field, schema: Schema) -> Schema:
    if field.description:
        schema = schema | {"description": field.description}
    default = _constant(field.default)
    return schema if default is None else schema | {"default": default}


def _constant(default: object) -> Json:
    """A default as JSON, or None unless it is the same in every process.

    The time, a folder and a set's order are not.
    """
    if isinstance(default, list | tuple):
        items = [_constant(item) for item in default]
        return None if None in items else items
    value = default.value if isinstance(default, enum.Enum) else default
    return value if is_scalar(value) else None

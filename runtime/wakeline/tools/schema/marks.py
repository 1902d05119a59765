"""What `Annotated` adds to a type: a description and constraints.

msgspec, annotated-types and Pydantic give their constraints the same names, so marks are read
by attribute, and neither of the last two is imported.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any

import msgspec

from wakeline.tools.schema.scalars import is_scalar
from wakeline.tools.schema.type_codec import Mismatch, Schema, TypeCodec, Unsupported, refusal
from wakeline_journal.records import Json

_Test = Callable[[Any, Any], object]
_BOUNDS: dict[str, tuple[str, str, _Test]] = {
    "gt": ("exclusiveMinimum", "must be above {}", operator.gt),
    "ge": ("minimum", "must be at least {}", operator.ge),
    "lt": ("exclusiveMaximum", "must be below {}", operator.lt),
    "le": ("maximum", "must be at most {}", operator.le),
    "multiple_of": (
        "multipleOf",
        "must be a multiple of {}",
        lambda value, step: Fraction(str(value)) % Fraction(str(step)) == 0,
    ),
}
_LENGTHS: dict[str, tuple[str, str, _Test]] = {
    "min_length": ("min", "must have a length of at least {}", lambda v, n: len(v) >= n),
    "max_length": ("max", "must have a length of at most {}", lambda v, n: len(v) <= n),
}
_COUNTED = {"string": "Length", "array": "Items", "object": "Properties"}
CONSTRAINTS = (*_BOUNDS, *_LENGTHS, "pattern", "tz")


def library_of(thing: object) -> str:
    cls = thing if isinstance(thing, type) else type(thing)
    return cls.__module__.partition(".")[0]


def flatten(marks: Iterable[Any]) -> Iterator[Any]:
    """The marks, with those that a Pydantic `Field` holds."""
    for mark in marks:
        yield mark
        if library_of(mark) == "pydantic":
            yield from getattr(mark, "metadata", ())


def notes_in(marks: Iterable[Any]) -> Schema:
    """The keywords that tell the model something and check nothing."""
    notes: Schema = {}
    for mark in marks:
        if isinstance(mark, str):
            notes["description"] = mark
        for name in "description", "documentation":
            if isinstance(text := getattr(mark, name, None), str):
                notes["description"] = text
        if isinstance(examples := getattr(mark, "examples", None), list):
            notes["examples"] = msgspec.to_builtins(examples, enc_hook=str)
        if isinstance(extra := getattr(mark, "extra_json_schema", None), dict):
            notes |= extra
    return notes


def constrain(codec: TypeCodec, marks: Iterable[Any]) -> TypeCodec:
    for mark in marks:
        if library_of(mark) not in ("msgspec", "annotated_types", "pydantic"):
            continue
        for name in CONSTRAINTS:
            if (limit := getattr(mark, name, None)) is not None:
                codec = _constrained(codec, name, limit)
        if library_of(mark) == "annotated_types" and hasattr(mark, "func"):
            problem = f"must satisfy {getattr(mark.func, '__name__', 'its condition')}"
            codec = _checked(codec, problem, lambda value, holds: holds(value), mark.func)
    return codec


def _constrained(codec: TypeCodec, name: str, limit: Any) -> TypeCodec:
    kind = codec.schema.get("type")
    written = "format" in codec.schema
    if name in _BOUNDS and (kind in ("integer", "number", None) or written):
        keyword, problem, test = _BOUNDS[name]
        codec = codec.noting(**{keyword: limit}) if is_scalar(limit) else codec
        return _checked(codec, problem.format(limit), test, limit)
    if name in _LENGTHS and kind in _COUNTED and not written:
        end, problem, test = _LENGTHS[name]
        if "contentEncoding" not in codec.schema:
            codec = codec.noting(**{end + _COUNTED[kind]: limit})
        return _checked(codec, problem.format(limit), test, limit)
    if name == "pattern" and kind == "string":
        pattern = _compiled(limit)
        codec, problem = codec.noting(pattern=pattern.pattern), f"must match {pattern.pattern}"
        return _checked(codec, problem, lambda value, p: p.search(str(value)), pattern)
    if name == "tz" and written:
        problem = "must have a time zone" if limit else "must have no time zone"
        return _checked(codec, problem, lambda v, aware: bool(v.tzinfo) == aware, bool(limit))
    raise Unsupported(f"the constraint {name}={limit!r} does not apply to its type")


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise Unsupported(f"Python cannot read the pattern {pattern!r} ({error})") from None


def _checked(codec: TypeCodec, problem: str, test: _Test, limit: Any) -> TypeCodec:
    def read(value: Json, lenient: bool) -> Any:
        result = codec.read(value, lenient)
        try:
            if test(result, limit):
                return result
        except Exception as error:
            raise refusal(error) from error
        raise Mismatch(problem)

    return TypeCodec(codec.schema, read)

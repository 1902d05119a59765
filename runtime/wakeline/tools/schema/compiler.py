"""Takes an annotation apart, and picks the codec for each piece."""

import collections
import enum
import itertools
import types
import typing
from collections import abc
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath
from typing import Annotated, Any, ForwardRef, Literal, TypeVar, get_args, get_origin

import attrs
import msgspec

from wakeline.tools.docstrings import Docstring, class_docstring
from wakeline.tools.schema import classes, containers, marks, pydantic_types, scalars, schemas
from wakeline.tools.schema.objects import Field, object_codec
from wakeline.tools.schema.scopes import resolve
from wakeline.tools.schema.type_codec import Schema, TypeCodec, Unsupported

UNIONS = (typing.Union, types.UnionType)
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
_ARRAYS: dict[object, Callable[[list[Any]], object]] = {
    **dict.fromkeys([list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([set, abc.Set, abc.MutableSet], set),
    frozenset: frozenset,
    tuple: tuple,
    collections.deque: collections.deque,
}


class Compiler:
    """Compiles the types of one schema to codecs.

    Names in quotes are looked up in the scopes around `owner`.
    """

    def __init__(self, owner: object = None) -> None:
        self._owner = owner
        self._definitions: dict[str, Schema] = {}
        self._known: dict[object, TypeCodec] = {}

    def finish(self, codec: TypeCodec) -> TypeCodec:
        return TypeCodec(schemas.compact(codec.schema, self._definitions), codec.read)

    def fields(
        self, fields: Iterable[Field], doc: Docstring, kind: str
    ) -> list[tuple[Field, TypeCodec]]:
        compiled = []
        for field in fields:
            try:
                codec = self.compile(field.annotation)
            except Unsupported as error:
                raise Unsupported(f"{kind} {field.name!r}: {error}") from error.__cause__
            if "description" not in codec.schema:
                field = attrs.evolve(field, description=doc.parameters.get(field.keyword, ""))
            compiled.append((field, codec))
        return compiled

    def compile(self, annotation: Any) -> TypeCodec:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin is Literal:
            return scalars.choice_codec(arguments)
        if origin in UNIONS:
            members = [self.compile(a) for a in arguments if a is not msgspec.UnsetType]
            return containers.union_codec(members)
        if origin is None or isinstance(origin, type):
            return self._of_class(annotation, origin, arguments)
        return self._of_stand_in(annotation, origin, arguments)

    def _of_stand_in(self, annotation: Any, origin: Any, arguments: tuple[Any, ...]) -> TypeCodec:
        """Compile what stands for another type: an alias, a type variable or a name in quotes."""
        if getattr(origin, "_name", None) in _QUALIFIERS and arguments:
            return self.compile(arguments[0])
        if isinstance(origin, typing.NewType):
            return self.compile(origin.__supertype__)
        if isinstance(origin, TypeVar):
            limits = [self.compile(limit) for limit in origin.__constraints__]
            return containers.union_codec(limits or [self.compile(origin.__bound__ or Any)])
        if type(origin).__name__ == "TypeAliasType":
            variables = dict(zip(origin.__type_params__, arguments, strict=False))
            value = classes.substitute(origin.__value__, variables)
            return self._named(annotation, origin.__name__, lambda: self.compile(value))
        if isinstance(origin, ForwardRef | str):
            text = origin if isinstance(origin, str) else origin.__forward_arg__
            name = text if text.isidentifier() else "Alias"
            return self._named(text, name, lambda: self.compile(resolve(text, self._owner)))
        raise _unsupported(annotation)

    def _of_class(self, annotation: Any, cls: Any, arguments: tuple[Any, ...]) -> TypeCodec:
        if cls in scalars.SCALARS:
            return scalars.SCALARS[cls]
        if cls is tuple and arguments and arguments[-1] is not ...:
            return containers.tuple_codec([self.compile(item) for item in arguments])
        if cls in _ARRAYS:
            return containers.array_codec(_ARRAYS[cls], self.compile((*arguments, Any)[0]))
        if cls in _MAPPINGS:
            return containers.mapping_codec(*map(self.compile, arguments or (str, Any)))
        if issubclass(cls, enum.Enum):
            return scalars.choice_codec(cls.__members__.values())
        if issubclass(cls, PurePath):
            return scalars.path_codec(cls)
        if pydantic_types.is_pydantic_type(cls):
            if annotation not in self._known:
                self._known[annotation] = self._by_pydantic(annotation)
            return self._known[annotation]
        if classes.has_fields(cls) and cls.__module__.partition(".")[0] != "wakeline_actors":
            return self._named(annotation, cls.__name__, lambda: self._object(cls, arguments))
        raise _unsupported(annotation)

    def _object(self, cls: type, arguments: tuple[Any, ...]) -> TypeCodec:
        doc = class_docstring(cls)
        fields = self.fields(classes.fields_of(cls, arguments), doc, f"{cls.__name__}'s field")
        codec = object_codec(fields, classes.constructor_of(cls))
        return codec.noting(description=doc.text) if doc.text else codec

    def _annotated(self, inner: Any, given: Sequence[Any]) -> TypeCodec:
        found = list(marks.flatten(given))
        if any(map(pydantic_types.needs_pydantic, found)):
            checks = [mark for mark in found if not pydantic_types.is_field(mark)]
            codec = self._by_pydantic(Annotated[inner, *checks])
        elif get_origin(inner) in UNIONS:
            members = [self.compile(a) for a in get_args(inner) if a is not msgspec.UnsetType]
            limited = [m if m is scalars.NULL else marks.constrain(m, found) for m in members]
            codec = containers.union_codec(limited)
        else:
            codec = marks.constrain(self.compile(inner), found)
        return codec.noting(**marks.notes_in(found))

    def _by_pydantic(self, annotation: Any) -> TypeCodec:
        codec = pydantic_types.pydantic_codec(annotation)
        schema = dict(codec.schema)
        own = schema.pop("$defs", {})
        names = {name: self._reserve(name) for name in own}
        self._definitions |= {names[name]: schemas.renamed(own[name], names) for name in own}
        return TypeCodec(schemas.renamed(schema, names), codec.read)

    def _named(self, key: object, name: str, make: Callable[[], TypeCodec]) -> TypeCodec:
        """Compile a named type to a `$ref`.

        The reference exists before the codec does, so that a type can contain itself.
        """
        if key not in self._known:
            name = self._reserve(name)
            reference = {"$ref": schemas.DEFS + name}
            self._known[key] = TypeCodec(
                reference, lambda value, lenient: made.read(value, lenient)
            )
            made = make()
            self._definitions[name] = made.schema
            if made.schema.get("type") != "object" and schemas.DEFS not in repr(made.schema):
                self._known[key] = made  # so that an alias of `int` can be constrained as one
        return self._known[key]

    def _reserve(self, name: str) -> str:
        candidates = itertools.chain([name], (f"{name}{n}" for n in itertools.count(2)))
        free = next(candidate for candidate in candidates if candidate not in self._definitions)
        self._definitions[free] = {}
        return free


def _unsupported(annotation: Any) -> Unsupported:
    name = annotation.__name__ if isinstance(annotation, type) else repr(annotation)
    return Unsupported(
        f"a model cannot supply the type {name}; use JSON's own types, an enum, "
        "or a class with typed fields such as a dataclass"
    )

"""The fields of attrs classes, dataclasses, structs, typed dicts and named tuples."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NotRequired, Required, TypeVar, get_args, get_origin

import attrs
import msgspec

from wakeline.tools.schema.objects import Field
from wakeline.tools.schema.scopes import local_names
from wakeline.tools.schema.type_codec import Unsupported

_Hints = Mapping[str, Any]
_TAG = "<tag>"
_REQUIRES: dict[object, bool] = {Required: True, NotRequired: False}


def has_fields(cls: type) -> bool:
    return _lister(cls) is not None


def fields_of(cls: type, arguments: tuple[Any, ...]) -> list[Field]:
    """The fields of `cls[arguments]` that its constructor takes."""
    try:
        hints = typing.get_type_hints(cls, localns=_names(cls), include_extras=True)
    except Exception as error:
        raise Unsupported(f"the annotations of {cls.__name__} cannot be read ({error})") from error
    variables = _variables(cls, arguments)
    lister = _lister(cls)
    assert lister
    return list(lister(cls, {name: substitute(hint, variables) for name, hint in hints.items()}))


def constructor_of(cls: type) -> Callable[..., object]:
    if issubclass(cls, msgspec.Struct):
        return lambda **keywords: cls(**{k: v for k, v in keywords.items() if k != _TAG})
    return cls


def substitute(hint: Any, variables: Mapping[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return variables.get(hint, hint)
    if variables and get_origin(hint) and (open_ones := getattr(hint, "__parameters__", ())):
        return hint[tuple(variables.get(variable, variable) for variable in open_ones)]
    return hint


def _variables(cls: type, arguments: tuple[Any, ...]) -> dict[Any, Any]:
    own = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
    inherited: dict[Any, Any] = {}
    for parent in vars(cls).get("__orig_bases__", cls.__bases__):
        if isinstance(origin := get_origin(parent) or parent, type):
            inherited |= _variables(origin, tuple(substitute(a, own) for a in get_args(parent)))
    return inherited | own


def _names(cls: type) -> dict[str, Any] | None:
    if "<locals>" not in cls.__qualname__:
        return None
    nested = {name: value for name, value in vars(cls).items() if isinstance(value, type)}
    return local_names(cls) | {cls.__name__: cls} | nested


def _lister(cls: type) -> Callable[[Any, _Hints], Iterator[Field]] | None:
    if attrs.has(cls):
        return _attrs_fields
    if issubclass(cls, msgspec.Struct):
        return _struct_fields
    if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):
        return _typed_dict_fields
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _constructor_fields
    return _constructor_fields if dataclasses.is_dataclass(cls) else None


def _attrs_fields(cls: Any, hints: _Hints) -> Iterator[Field]:
    for field in attrs.fields(cls):
        if field.init:
            hint = hints.get(field.name, field.type or Any)
            required = field.default is attrs.NOTHING
            yield Field(
                name=field.alias,
                keyword=field.alias,
                annotation=hint,
                required=required,
                default=None if required else field.default,
            )


def _constructor_fields(cls: Any, hints: _Hints) -> Iterator[Field]:
    for name, parameter in inspect.signature(cls).parameters.items():
        hint = hints.get(name, Any)
        hint = hint.type if isinstance(hint, dataclasses.InitVar) else hint
        yield Field(
            name=name,
            keyword=name,
            annotation=hint,
            required=parameter.default is parameter.empty,
            default=parameter.default,
        )


def _struct_fields(cls: Any, hints: _Hints) -> Iterator[Field]:
    config = cls.__struct_config__
    if config.tag_field is not None:
        yield Field(config.tag_field, _TAG, Literal[config.tag], required=True)
    names = cls.__struct_fields__
    padding = (msgspec.NODEFAULT,) * (len(names) - len(cls.__struct_defaults__))
    defaults = padding + cls.__struct_defaults__
    for name, written, default in zip(names, cls.__struct_encode_fields__, defaults, strict=True):
        shown = None if default is msgspec.UNSET else default
        yield Field(
            name=written,
            keyword=name,
            annotation=hints[name],
            required=default is msgspec.NODEFAULT,
            default=shown,
        )


def _typed_dict_fields(cls: Any, hints: _Hints) -> Iterator[Field]:
    for name, hint in hints.items():
        # Where annotations are strings, `__required_keys__` has not seen these marks.
        outer: object = get_origin(hint)
        mark = get_origin(get_args(hint)[0]) if outer is typing.Annotated else outer
        yield Field(
            name=name,
            keyword=name,
            annotation=hint,
            required=_REQUIRES.get(mark, name in cls.__required_keys__),
        )

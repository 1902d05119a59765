"""Checks JSON against the official SDKs' TypedDicts. Unlike Pydantic, it refuses unknown keys."""

import functools
import types
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


@functools.cache
def params_of(dialect):
    if dialect == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as params
    elif dialect == "chat":
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as params,
        )
    else:
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as params,
        )
    return params


@functools.cache
def _fields(shape):
    return get_type_hints(shape, include_extras=True)


def misfits(value, shape, at="$"):
    """Where the value departs from the type; empty if it fits."""
    origin, arguments = get_origin(shape), get_args(shape)
    if shape in (object, Any):
        return []
    if origin in (Required, NotRequired, Annotated):
        return misfits(value, arguments[0], at)
    if origin in (Union, types.UnionType):
        return min((misfits(value, option, at) for option in arguments), key=len)
    if is_typeddict(shape) and isinstance(value, dict):
        return _object_misfits(value, _fields(shape), at)
    if origin is dict and isinstance(value, dict):
        return [m for key, it in value.items() for m in misfits(it, arguments[1], f"{at}.{key}")]
    if origin and _is_list(origin) and isinstance(value, list):
        return [m for n, it in enumerate(value) for m in misfits(it, arguments[0], f"{at}[{n}]")]
    if origin is Literal:
        fits = any(type(value) is type(option) and value == option for option in arguments)
    else:
        fits = type(value) is shape or (shape is float and type(value) is int)
    return [] if fits else [f"{at} is not {shape}"]


def _is_list(origin):
    return origin is not dict and isinstance(origin, type) and issubclass(origin, Iterable)


def _object_misfits(value, fields, at):
    required = [name for name, shape in fields.items() if get_origin(shape) is Required]
    found = [f"{at}.{name} is missing" for name in required if name not in value]
    for name, item in value.items():
        known = name in fields
        found += (
            misfits(item, fields[name], f"{at}.{name}") if known else [f"{at}.{name} is unknown"]
        )
    return found

"""Reads a TOML agent strictly. An error names its key and never its value, which may be secret."""

import difflib
import functools
import tomllib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory
from cattrs.gen import make_dict_structure_fn

from wakeline.agent_files.schema import AgentFile, ModelTable
from wakeline_journal.errors import InputTooLarge, InvalidInput

Hook: TypeAlias = Callable[[Any, Any], Any]

MAX_FILE_BYTES = 10_000_000
_NAMES = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


class _WrongType(Exception):
    """Raised when a value is not of the type that its key takes."""


def read_agent_file(path: Path) -> AgentFile:
    try:
        return _converter().structure(_parse(path), AgentFile)
    except cattrs.BaseValidationError as error:
        found = cattrs.transform_error(error, format_exception=_worded)
        problems = [problem.rpartition(" @ $") for problem in found]
        named = [f"{key[1:]}: {what}" if key else what for what, _, key in problems]
        raise InvalidInput("; ".join(named)) from None


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputTooLarge(f"it is over the limit of {MAX_FILE_BYTES:,} bytes")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInput(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput("it is not UTF-8; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"it is not valid TOML: {error}") from None
    except RecursionError:
        raise InputTooLarge("it is nested too deeply") from None


def _worded(error: BaseException, _: type | None) -> str:
    match error:
        case cattrs.ForbiddenExtraKeysError():
            known = list(attrs.fields_dict(error.cl))
            return "; ".join(_unknown(key, known) for key in sorted(error.extra_fields))
        case KeyError():
            return "it is required"
    return str(error)


def _unknown(key: str, known: list[str]) -> str:
    if key == "api_key":
        return "unknown key 'api_key' (a key stays out of the file: name it in model.api_key_env)"
    close = difflib.get_close_matches(key.lower(), known, 1)
    advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
    return f"unknown key {key!r} ({advice})"


@functools.cache
def _converter() -> cattrs.Converter:
    """By itself cattrs coerces: it would take "no" for true, and a string for a list of letters."""
    converter = cattrs.Converter(forbid_extra_keys=True)
    for scalar in str, int, float, bool:
        converter.register_structure_hook(scalar, _checked)
    converter.register_structure_hook_func(_is_of(Literal), _checked)
    converter.register_structure_hook_factory(_is_of(Union, types.UnionType), _union_hook)
    converter.register_structure_hook_factory(_is_of(list), _list_hook)
    converter.register_structure_hook_factory(attrs.has, _table_hook)
    return converter


def _union_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    options = [option for option in get_args(kind) if option is not types.NoneType]
    if attrs.has(options[0]):
        return lambda value, _: converter.structure(value, options[0])
    return lambda value, _: converter.structure(value, _fitting(value, options))


def _list_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    structure = list_structure_factory(kind, converter)
    return lambda value, _: structure(_checked(value, list), kind)


def _table_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    structure = make_dict_structure_fn(kind, converter)

    def hook(value: Any, _: Any) -> Any:
        if kind is ModelTable and _fitting(value, [str, dict]) is str:
            return ModelTable(spec=value)
        return structure(_checked(value, dict), kind)

    return hook


def _is_of(*origins: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) in origins


def _checked(value: Any, kind: Any) -> Any:
    _fitting(value, [kind])
    return value


def _fitting(value: Any, options: list[Any]) -> Any:
    for option in options:
        if _fits(value, option):
            return option
    raise _WrongType(f"it must be {', or '.join(map(_named, options))}")


def _fits(value: Any, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return any(type(value) is type(choice) and value == choice for choice in get_args(kind))
    return type(value) is (get_origin(kind) or kind) or (kind is float and type(value) is int)


def _named(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join("false" if each is False else f'"{each}"' for each in get_args(kind))
    return _NAMES[get_origin(kind) or kind]

"""From what a function returned to the text and attachments that the model gets."""

import collections
import dataclasses
import datetime
import enum
import json
import math
from collections.abc import Iterable, Mapping, Set, ValuesView
from typing import Any

import attrs
import msgspec

from wakeline_actors.sanitize import NO_SECRETS, Secrets
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Json

_AS_THEY_ARE = frozenset({int, bool, type(None)})


def to_output(value: object, secrets: Secrets) -> ToolOutput:
    """Convert a tool's return value.

    It never raises, since the function has done its work, and an error would invite a second try.
    """
    if type(value) is str:
        return ToolOutput(value)
    if isinstance(value, ToolOutput):
        return value
    try:
        return _ResultWriter(secrets).output(value)
    except Exception as error:
        note = f"The tool succeeded, but its result has no JSON form ({type(error).__name__})."
        return ToolOutput(f"{note}\n{_printed(value)}")


def to_text(value: object, secrets: Secrets = NO_SECRETS) -> str:
    """A result that someone gives in a tool's place, written as the tool's own would be."""
    output = to_output(value, secrets)
    if output.attachments:
        raise InvalidInput("an answer cannot hold attachments; give text or data")
    return output.text


class _ResultWriter:
    """Converts a return value to JSON text and attachments, with its secrets masked.

    It goes by each value's actual type and not by a field's declared one, so a subclass loses
    nothing.
    """

    def __init__(self, secrets: Secrets) -> None:
        # Secrets are masked before JSON escapes them into something that no longer matches.
        self._clean = secrets.clean
        self._attachments: list[Attachment] = []

    def output(self, value: object) -> ToolOutput:
        parts = [value]
        if isinstance(value, list | tuple) and Attachment in map(type, value):
            parts = list(value)
        self._attachments += [part for part in parts if isinstance(part, Attachment)]
        texts = [self._text(part) for part in parts if not isinstance(part, Attachment)]
        return ToolOutput("\n".join(texts), tuple(self._attachments))

    def _text(self, value: object) -> str:
        plain = self._plain(value)
        return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()

    def _plain(self, value: Any) -> Json:
        kind = type(value)
        if kind is str:
            return self._clean(value)
        if kind in _AS_THEY_ARE:
            return value
        if kind is dict:
            return self._object(value)
        if kind is list:
            return [self._plain(item) for item in value]
        if isinstance(value, float):
            # JSON has no NaN, and null would say that there is no value.
            return float(value) if math.isfinite(value) else json.dumps(value)
        if isinstance(value, Attachment):
            self._attachments.append(value)
            return f"[attachment {len(self._attachments)}]"
        if isinstance(value, Set):
            return sorted(map(self._plain, value), key=_in_order)
        return self._plain(_simpler(value))

    def _object(self, mapping: dict[Any, Any]) -> Json:
        pairs = [(self._text(key), self._plain(item)) for key, item in mapping.items()]
        if len(result := dict(pairs)) == len(pairs):
            return result
        # Keys such as 1 and "1" would fall together.
        return [[self._plain(key), item] for key, (_, item) in zip(mapping, pairs, strict=True)]


def _simpler(value: Any) -> object:
    """One step towards JSON's own types."""
    match value:
        case enum.Enum():
            return value.value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case bytes() | bytearray() | memoryview():
            return bytes(value).decode(errors="backslashreplace")
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return msgspec.to_builtins(value)
        case BaseException():
            return repr(value)
        case type():
            return value.__qualname__
        case Mapping():
            return dict(value)
        case tuple() if hasattr(value, "_fields"):
            return dict(zip(value._fields, value, strict=True))
        case list() | tuple() | collections.deque() | ValuesView():
            return list(value)
    return _contents(value)


def _contents(value: Any) -> object:
    cls = type(value)
    if attrs.has(cls):
        return _attributes(value, (field.name for field in attrs.fields(cls)))
    if dataclasses.is_dataclass(cls):
        return _attributes(value, (field.name for field in dataclasses.fields(cls)))
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        fields = zip(cls.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return tag | {name: item for name, item in fields if item is not msgspec.UNSET}
    if hasattr(cls, "model_dump"):
        return value.model_dump()
    if hasattr(cls, "tolist"):  # arrays, whose printed form leaves items out
        return value.tolist()
    if hasattr(cls, "keys") and hasattr(cls, "__getitem__"):  # database rows
        return dict(value)
    return _printed(value)


def _attributes(value: object, names: Iterable[str]) -> dict[str, object]:
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _in_order(item: Json) -> tuple[bool, Any]:
    return (False, item) if isinstance(item, int | float) else (True, str(item))


def _printed(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"

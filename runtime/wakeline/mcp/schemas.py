"""Rewrites a server's schema into one that providers take, since one bad tool fails a request.

What cannot be said is left out. The server checks the arguments against the real schema.
"""

import json
import re
from collections.abc import Callable
from typing import TypeAlias
from urllib.parse import unquote

from wakeline.mcp.names import NOT_IN_PARAMETER, valid_names
from wakeline.tools.schema.schemas import DEFS, any_of
from wakeline_journal.records import Json

Schema: TypeAlias = dict[str, Json]

_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")


def _is_pattern(value: Json) -> bool:
    try:
        return bool(re.compile(value))
    except (re.error, TypeError, OverflowError):
        return False


_PLAIN: dict[str, Callable[[Json], bool]] = {
    **dict.fromkeys(("const", "default"), lambda value: True),
    **dict.fromkeys(("description", "format"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("enum", "examples"), lambda value: isinstance(value, list) and bool(value)),
    **dict.fromkeys(("uniqueItems", "deprecated"), lambda value: isinstance(value, bool)),
    **dict.fromkeys(_BOUNDS, lambda value: type(value) in (int, float)),
    **dict.fromkeys(_SIZES, lambda value: type(value) is int and value >= 0),
    "multipleOf": lambda value: type(value) in (int, float) and value > 0,
    "pattern": _is_pattern,
}
"""The keywords that hold no schema, each with what JSON Schema 2020-12 asks of its value."""


def portable(original: Schema) -> tuple[Schema, dict[str, str]]:
    """The schema for the model, and the server's name for each parameter that was renamed."""
    rewriter = _SchemaRewriter(original)
    root = rewriter.as_object(rewriter.rewrite(original))
    names = valid_names([*root["properties"], *root["required"]], NOT_IN_PARAMETER)
    schema = root | {
        "properties": {names[name]: value for name, value in root["properties"].items()},
        "required": [names[name] for name in root["required"]],
        "$defs": rewriter.definitions_for(root),
    }
    kept = {k: v for k, v in schema.items() if v or k not in ("required", "$defs")}
    return kept, {new: name for name, new in names.items() if new != name}


class _SchemaRewriter:
    """Rewrites one tool's schema, and collects the targets of its references for `$defs`."""

    def __init__(self, root: Schema) -> None:
        self._definitions: dict[str, Schema] = {}
        self._root = root
        self._names: dict[str, str] = {}
        self._merged: set[str] = set()

    def rewrite(self, schema: Json) -> Schema:
        if not isinstance(schema, dict):
            return {}
        result: Schema = {}
        for keyword, value in schema.items():
            result |= self._keyword(keyword, value)
        if "array" in _listed(result.get("type")):
            result.setdefault("items", {})  # OpenAI and Gemini insist
        if "prefixItems" in schema and "items" in result:
            result["items"] = {}  # it spoke only of the items after those
        if "patternProperties" in schema:
            result.pop("additionalProperties", None)
        return result

    def as_object(self, schema: Schema) -> Schema:
        """Merge in a schema's references and alternatives, which providers refuse at the root."""
        parts = [self.as_object(part) for part in self._parts(schema)]
        options = [self.as_object(option) for option in schema.get("anyOf", [])]
        properties = _merged([schema, *parts, *options])
        required = [name for part in [schema, *parts] for name in part.get("required", [])]
        if options:
            required += [
                n for n in options[0]["required"] if all(n in o["required"] for o in options)
            ]
        kept = ["description"] if parts or options else ["description", "additionalProperties"]
        return {
            "type": "object",
            "properties": properties,
            "required": list(dict.fromkeys(required)),
            **{keyword: schema[keyword] for keyword in kept if keyword in schema},
        }

    def definitions_for(self, root: Schema) -> dict[str, Schema]:
        """The `$defs` of `root`, without those that were merged into it and have no other use."""
        text = json.dumps([root, self._definitions])
        spent = {name for name in self._merged if f'"{DEFS}{name}"' not in text}
        return {name: value for name, value in self._definitions.items() if name not in spent}

    def _parts(self, schema: Schema) -> list[Schema]:
        parts = list(schema.get("allOf", []))
        if (name := schema.get("$ref", "").removeprefix(DEFS)) and name not in self._merged:
            self._merged.add(name)
            parts.append(self._definitions[name])
        return parts

    def _keyword(self, keyword: str, value: Json) -> Schema:
        match keyword, value:
            case "type", _ if (kinds := _listed(value)) and all(kind in _TYPES for kind in kinds):
                return {"type": value if isinstance(value, str) else list(dict.fromkeys(kinds))}
            case "required", list():
                return {"required": list(dict.fromkeys(n for n in value if isinstance(n, str)))}
            case "properties", dict():
                return {"properties": {name: self.rewrite(each) for name, each in value.items()}}
            case (("items" | "additionalProperties"), dict()):
                return {keyword: self.rewrite(value)}
            case "additionalProperties", bool():
                return {keyword: value}
            case (("anyOf" | "oneOf"), [_, *_]):
                return {"anyOf": [self.rewrite(each) for each in value]}
            case (("allOf" | "prefixItems"), [_, *_]):
                return {keyword: [self.rewrite(each) for each in value]}
            case "items", [_, *_]:  # a tuple, before 2020-12
                return {"prefixItems": [self.rewrite(each) for each in value]}
            case "$ref", str() if isinstance(target := _follow(self._root, value), dict):
                return {"$ref": DEFS + self._define(value, target)}
        return {keyword: value} if keyword in _PLAIN and _PLAIN[keyword](value) else {}

    def _define(self, pointer: str, target: Schema) -> str:
        """Moves a reference's target into `$defs`, as its old place may not survive."""
        if pointer not in self._names:
            name = NOT_IN_PARAMETER.sub("_", pointer.rpartition("/")[2])
            while name in self._definitions:
                name += f"_{len(self._definitions)}"
            self._names[pointer], self._definitions[name] = name, {}
            self._definitions[name] = self.rewrite(target)
        return self._names[pointer]


def _follow(root: Schema, pointer: str) -> Json:
    """Resolve a JSON pointer, or give None if it points outside the schema.

    Nothing is ever fetched.
    """
    start, *steps = unquote(pointer).split("/")
    found: Json = root if start == "#" else None
    for step in steps:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        key = step.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _merged(schemas: list[Schema]) -> dict[str, Schema]:
    found: dict[str, list[Schema]] = {}
    for schema in schemas:
        for name, value in schema.get("properties", {}).items():
            found.setdefault(name, []).append(value)
    own = schemas[0].get("properties", {})
    return {name: own.get(name) or any_of(values) for name, values in found.items()}


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]

"""Brings a JSON Schema into the small, plain form that every provider takes."""

from collections.abc import Callable, Iterable, Mapping

from wakeline.tools.schema.type_codec import Schema
from wakeline_journal.records import Json

DEFS = "#/$defs/"
_HOLD_ONE = {"items", "additionalProperties", "propertyNames", "not", "contains", "contentSchema"}
_HOLD_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLD_NAMED = {"properties", "patternProperties"}


def any_of(schemas: Iterable[Schema]) -> Schema:
    options: list[Schema] = []
    for schema in schemas:
        for option in schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]:
            if option not in options:
                options.append(option)
    if not options or {} in options:
        return {}
    return options[0] if len(options) == 1 else {"anyOf": options}


def renamed(schema: Schema, names: Mapping[str, str]) -> Schema:
    """With its references to definitions changed."""
    schema = _map_children(schema, lambda child: renamed(child, names))
    name = _referred(schema)
    return schema | {"$ref": DEFS + names[name]} if name in names else schema


def compact(root: Schema, definitions: Mapping[str, Schema]) -> Schema:
    """One schema with no titles, and with references only where a type contains itself."""
    uses = {name: _references(schema) for name, schema in definitions.items()}
    recursive = [name for name in definitions if name in _reachable(uses[name], uses)]

    def inline(schema: Schema, *, top: bool = False) -> Schema:
        name = _referred(schema)
        if name in definitions and (top or name not in recursive):
            return inline(definitions[name] | {k: v for k, v in schema.items() if k != "$ref"})
        return _plain(_map_children(schema, inline))

    schema = inline(root, top=True)
    if recursive:
        schema["$defs"] = {name: inline(definitions[name]) for name in recursive}
    return schema


def _plain(schema: Schema) -> Schema:
    # A discriminator is OpenAPI's, and names definitions that are now inlined.
    schema = {k: v for k, v in schema.items() if k not in ("title", "discriminator")}
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if schema.get("type") == "array" and "items" not in schema:
        # OpenAI and Gemini refuse an array without `items`, even a tuple.
        places = schema.get("prefixItems", [])
        schema["items"] = any_of(places)
        if all(place == schema["items"] for place in places):
            schema.pop("prefixItems", None)
    return schema


def _map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to each subschema.

    It finds them by keyword, since a property or a default may well be called `title` or `$ref`.
    """

    def visit(child: Json) -> Json:
        return change(child) if isinstance(child, dict) else child

    result = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_ONE:
            result[keyword] = visit(value)
        elif keyword in _HOLD_LIST:
            result[keyword] = [visit(child) for child in value]
        elif keyword in _HOLD_NAMED:
            result[keyword] = {name: visit(child) for name, child in value.items()}
    return result


def _referred(schema: Schema) -> str:
    return str(schema.get("$ref", "")).removeprefix(DEFS)


def _references(schema: Schema) -> set[str]:
    found = set()

    def visit(child: Schema) -> Schema:
        found.add(_referred(child))
        return _map_children(child, visit)

    visit(schema)
    return found


def _reachable(start: set[str], uses: Mapping[str, set[str]]) -> set[str]:
    seen: set[str] = set()
    while start := start - seen:
        seen |= start
        start = {used for name in start for used in uses.get(name, ())}
    return seen

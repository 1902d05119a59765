"""Narrows an output schema to the subset that providers can enforce.

Every object is closed and all its properties are required. Bounds and patterns are left out:
the session checks the answer against the real schema anyway.
"""

from wakeline_actors.model.protocol import Preamble
from wakeline_journal.records import Json, Target

_MAX_DEPTH = 10
_MAX_SIZE = 1000
"""Subschemas and enum values, after references are written out."""
_MAX_CHARS = 15_000
"""Of property names and enum values."""

_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_FORMATS = ("date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid")


class _Unenforceable(Exception):
    pass


def enforced_schema(target: Target, preamble: Preamble) -> dict[str, Json] | None:
    """None if no schema is wanted, or if the subset cannot say it: words then ask for it."""
    if preamble.output is None or not target.settings.native_output:
        return None
    try:
        schema = _Narrowing(preamble.output).narrow(preamble.output, 0)
    except _Unenforceable:
        return None
    return schema if schema.get("type") == "object" else None


class _Narrowing:
    def __init__(self, root: dict[str, Json]) -> None:
        self._definitions = {
            f"#/{section}/{name}": definition
            for section in ("$defs", "definitions")
            for name, definition in root.get(section, {}).items()
        }
        self._size = self._chars = 0

    def narrow(self, schema: Json, depth: int) -> dict[str, Json]:
        schema = self._resolve(schema)
        self._count([""])
        if depth > _MAX_DEPTH or "allOf" in schema:  # a recursive schema ends here too
            raise _Unenforceable
        described = {"description": schema["description"]} if "description" in schema else {}
        return self._by_kind(schema, depth + 1) | described

    def _resolve(self, schema: Json) -> dict[str, Json]:
        for _ in range(_MAX_DEPTH):
            if not isinstance(schema, dict):
                break
            if "$ref" not in schema:
                return schema
            definition = self._definitions.get(schema["$ref"])
            beside = {name: value for name, value in schema.items() if name != "$ref"}
            schema = definition | beside if isinstance(definition, dict) else None
        raise _Unenforceable

    def _by_kind(self, schema: dict[str, Json], depth: int) -> dict[str, Json]:
        match schema:
            case {"const": value}:
                return self._choice([value])
            case {"enum": [_, *_] as values}:
                return self._choice(values)
            case {"anyOf": [*options]} | {"oneOf": [*options]} if "properties" not in schema:
                return {"anyOf": [self.narrow(option, depth) for option in options]}
            case {"type": [*kinds]}:
                return {"anyOf": [self.narrow(schema | {"type": kind}, depth) for kind in kinds]}
            case {"type": "object", "properties": dict()}:
                return self._closed(schema, depth)
            case {"type": "array", "items": items} if "prefixItems" not in schema:
                return {"type": "array", "items": self.narrow(items, depth)}
            case {"type": "string", "format": name} if name in _FORMATS:
                return {"type": "string", "format": name}
            case {"type": kind} if kind in _SCALARS.values():
                return {"type": kind}
        raise _Unenforceable

    def _choice(self, values: list[Json]) -> dict[str, Json]:
        self._count(values)
        groups: dict[str, list[Json]] = {}
        for value in values:
            if type(value) not in _SCALARS:
                raise _Unenforceable
            groups.setdefault(_SCALARS[type(value)], []).append(value)
        options = [{"type": kind, "enum": group} for kind, group in groups.items()]
        return options[0] if len(options) == 1 else {"anyOf": options}

    def _closed(self, schema: dict[str, Json], depth: int) -> dict[str, Json]:
        properties = schema["properties"]
        # Closing an object that is meant to take other keys would forbid good answers.
        is_open = schema.get("additionalProperties", not properties) is not False
        if is_open or schema.keys() & {"patternProperties", "anyOf", "oneOf"}:
            raise _Unenforceable
        self._count(list(properties))
        return {
            "type": "object",
            "properties": {name: self.narrow(value, depth) for name, value in properties.items()},
            "required": list(properties),
            "additionalProperties": False,
        }

    def _count(self, values: list[Json]) -> None:
        self._size += len(values)
        self._chars += sum(len(str(value)) for value in values)
        if self._size > _MAX_SIZE or self._chars > _MAX_CHARS:
            raise _Unenforceable

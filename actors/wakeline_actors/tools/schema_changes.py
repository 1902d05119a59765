"""Tells whether a call's arguments mean under a tool's new schema what they meant under its old.

Descriptions and ranges may change, and optional parameters and alternatives may be added. A
parameter may not go, nor change its type or format. Nor may the default of one that was left out.
"""

from collections.abc import Iterator

import attrs

from wakeline_actors.sanitize import MAX_DEPTH
from wakeline_journal.records import Json

_NUMBERS = {"integer", "number"}
_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: _NUMBERS,
    float: _NUMBERS,
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}
_MAX_FORMS = 1000


def means_the_same(arguments: Json, old: dict[str, Json], new: dict[str, Json]) -> bool:
    return _Change(old, new).keeps(dict(arguments), old, new)


@attrs.frozen
class _Change:
    """A tool's old and new schemas, which are kept whole to resolve `$ref`."""

    old_root: dict[str, Json]
    new_root: dict[str, Json]

    def keeps(self, value: Json, old: Json, new: Json) -> bool:
        """Each way in which the old schema could take the value must still be there."""
        before, after = _forms(old, self.old_root), _forms(new, self.new_root)
        fitting = [form for form in before if _may_hold(form, value)] or before
        return all(any(self._keeps_form(value, was, now) for now in after) for was in fitting)

    def _keeps_form(self, value: Json, was: dict[str, Json], now: dict[str, Json]) -> bool:
        if (was.get("type"), was.get("format")) != (now.get("type"), now.get("format")):
            return False
        if isinstance(value, list):
            return all(self.keeps(v, _item(was, at), _item(now, at)) for at, v in enumerate(value))
        return not isinstance(value, dict) or self._keeps_members(value, was, now)

    def _keeps_members(
        self, value: dict[str, Json], was: dict[str, Json], now: dict[str, Json]
    ) -> bool:
        before, after = was.get("properties", {}), now.get("properties", {})
        if before.keys() - after.keys():
            return False
        if any(_default(before[name]) != _default(after[name]) for name in before.keys() - value):
            return False
        others = was.get("additionalProperties"), now.get("additionalProperties")
        return all(
            self.keeps(member, before.get(name, others[0]), after.get(name, others[1]))
            for name, member in value.items()
        )


def _forms(schema: Json, root: dict[str, Json]) -> list[dict[str, Json]]:
    """The alternatives of a schema, each with one type and no reference."""
    found, unseen = list[dict[str, Json]](), [(schema, 0)]
    while unseen and len(found) + len(unseen) < _MAX_FORMS:
        each, depth = unseen.pop()
        each = each if isinstance(each, dict) else {}
        parts = list(_parts(each, root)) if depth < MAX_DEPTH else []
        unseen += [(part, depth + 1) for part in parts]
        found += [] if parts else [each]
    return found + [each for each, _ in unseen if isinstance(each, dict)]


def _parts(schema: dict[str, Json], root: dict[str, Json]) -> Iterator[Json]:
    if isinstance(reference := schema.get("$ref"), str):
        target: Json = root
        for name in reference.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        yield target
    elif isinstance(types := schema.get("type"), list):
        yield from (schema | {"type": name} for name in types)
    elif "properties" not in schema:
        for keyword in "anyOf", "oneOf", "allOf":
            yield from schema.get(keyword, ())


def _may_hold(form: dict[str, Json], value: Json) -> bool:
    if isinstance(value, dict) and not value.keys() >= set(form.get("required", ())):
        return False
    return "type" not in form or form["type"] in _TYPES[type(value)]


def _item(form: dict[str, Json], at: int) -> Json:
    first = form.get("prefixItems", ())
    return first[at] if at < len(first) else form.get("items")


def _default(schema: Json) -> Json:
    return schema.get("default") if isinstance(schema, dict) else None

from typing import Annotated, Any, Literal

import msgspec
import pytest

from tests.runtime.providers.histories import CITY, body, objects_in, target_of
from tests.runtime.providers.streams import SPECS
from wakeline_actors.model.protocol import Preamble


class Item(msgspec.Struct):
    size: Literal["S", "M"]
    count: Annotated[int, msgspec.Meta(ge=1, description="How many")] = 1


class Order(msgspec.Struct):
    items: list[Item]
    note: str | None = None


class Tree(msgspec.Struct):
    children: list["Tree"]


def closed(**properties):
    fixed = {"type": "object", "required": list(properties), "additionalProperties": False}
    return fixed | {"properties": properties}


def enforced(spec, schema, **settings):
    sent = body(target_of(spec, **settings), preamble=Preamble(output=schema))
    return next((it["schema"] for it in objects_in(sent) if "schema" in it), None)


@pytest.mark.parametrize("spec", SPECS.values())
def test_a_schema_is_narrowed_to_the_strict_subset(spec):
    schema = msgspec.json.schema(Order)
    item = closed(
        size={"type": "string", "enum": ["M", "S"]},
        count={"type": "integer", "description": "How many"},
    )
    assert enforced(spec, schema, native_output=True) == closed(
        items={"type": "array", "items": item},
        note={"anyOf": [{"type": "string"}, {"type": "null"}]},
    )
    assert schema == msgspec.json.schema(Order)


def holding(shape):
    return msgspec.json.schema(msgspec.defstruct("Holder", [("value", shape)]))


UNENFORCEABLE = {
    "a list at the root": msgspec.json.schema(list[int]),
    "recursion": msgspec.json.schema(Tree),
    "a mapping": holding(dict[str, int]),
    "anything": holding(Any),
    "a tuple": holding(tuple[int, str]),
    "a huge enum": closed(value={"enum": list(range(1001))}),
    "a reference to itself": {"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}},
}


@pytest.mark.parametrize("schema", UNENFORCEABLE.values(), ids=UNENFORCEABLE)
def test_a_schema_outside_the_subset_is_not_sent(schema):
    assert enforced("openai:gpt-5", schema, native_output=True) is None


@pytest.mark.parametrize(
    ("spec", "settings", "expected"),
    [
        ("openai:gpt-5", {}, True),
        ("openai-chat:gpt-4o-mini", {}, True),
        ("openai:gpt-5", {"native_output": False}, False),
        ("openai-chat:gpt-4-turbo", {}, False),
        ("openai-chat:gpt-4o", {"base_url": "http://127.0.0.1:1/v1"}, False),
        ("anthropic:claude", {}, False),
        ("ollama:m", {}, False),
    ],
)
def test_enforcement_is_the_default_only_where_it_is_sure_to_be_accepted(spec, settings, expected):
    assert (enforced(spec, CITY, **settings) is not None) is expected

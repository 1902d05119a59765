"""Tools from a JSON Schema."""

import socket

import pytest

from tests.runtime.tools.calls import refusal, text_of
from wakeline.tools import Tool
from wakeline_actors.tools.protocol import ToolContext
from wakeline_journal.errors import InvalidInput

SCHEMA = {
    "type": "object",
    "properties": {"from": {"type": "string"}, "seats": {"items": {"$ref": "#/$defs/seat"}}},
    "required": ["from"],
    "$defs": {"seat": {"type": "integer"}},
}


async def book(context: ToolContext, **arguments):
    return [context.idempotency_key, arguments]


async def test_the_function_gets_the_arguments_as_keywords_and_the_context():
    made = Tool("book", "Book.", SCHEMA, book, idempotent=True)
    assert (made.name, made.spec.schema, made.idempotent) == ("book", SCHEMA, True)
    assert await text_of(made, **{"from": "OSL"}) == '["key",{"from":"OSL"}]'


async def test_each_mistake_is_named_with_its_place():
    message = await refusal(Tool("book", "", SCHEMA, book), {"seats": [1, "x" * 5000]})
    assert "`seats[1]`: the value is not of type 'integer'" in message
    assert "'from' is a required property" in message


async def test_what_the_schema_allows_and_the_function_cannot_take_is_refused():
    made = Tool("echo", "", {"properties": {"text": {}}}, lambda text: text)
    assert "missing `text`; unknown `txet`" in await refusal(made, {"txet": "a"})
    forged = {"from": "OSL", "context": 1}
    assert "cannot be used" in await refusal(Tool("book", "", SCHEMA, book), forged)


def test_an_empty_schema_becomes_an_object():
    assert Tool("ping", "", {}, book).spec.schema == {"type": "object", "properties": {}}


async def test_an_older_draft_is_read_by_its_own_rules():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"pair": {"items": [{"type": "string"}]}},
    }
    assert "`pair[0]`" in await refusal(Tool("old", "", schema, book), {"pair": [1]})


def test_a_remote_reference_is_refused_and_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/seat.json"
        with pytest.raises(InvalidInput, match="which it does not contain"):
            Tool("book", "", {"properties": {"seat": {"$ref": url}}}, book)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "array"}, "the type 'object'"),
        ('{"type": "object"}', "must be a dict"),
        ({"properties": {"text": {"type": "str"}}}, r"invalid at \$.properties.text.type"),
        ({"properties": {"text": {"pattern": "("}}}, "invalid at"),
        ({"properties": {"text": {"default": {1}}}}, "is not JSON"),
        ({"properties": {"text": {"$ref": "#/$defs/gone"}}}, "does not contain"),
        ({"properties": {"other": {}}}, "no free parameter for the schema's property 'other'"),
    ],
)
def test_a_schema_that_cannot_work_is_refused_at_definition(schema, message):
    with pytest.raises(InvalidInput, match=message):
        Tool("echo", "", schema, lambda text: text)

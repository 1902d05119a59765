"""Settings, names, schemas and results, with no server."""

import base64
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcp import types

from wakeline import InvalidInput
from wakeline.mcp import MCPServer
from wakeline.mcp.names import NOT_IN_TOOL, valid_names
from wakeline.mcp.results import to_output
from wakeline.mcp.schemas import portable
from wakeline_actors.sanitize import Secrets

URL = "http://127.0.0.1:1/mcp"  # nothing here connects
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
quickly = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "either command"),
        ({"command": "a", "url": URL}, "either command"),
        ({"command": "a", "headers": {"A": "b"}}, "either command"),
        ({"command": ["a", "b"]}, "one program"),
        ({"command": "a", "args": "--hunter2"}, "a list of strings"),
        ({"command": "a", "args": None}, "a list of strings"),
        ({"command": "a", "env": {"TOKEN": None}}, r"env\['TOKEN'\] must be text"),
        ({"url": "ftp://me:hunter2@127.0.0.1"}, "url must be"),
        ({"url": "http://127.0.0.1:hunter2"}, "url must be"),
        ({"url": URL, "headers": {"A": "hunter2\r\nB: c"}}, "one line"),
        ({"url": URL, "prefix": "a."}, "prefix must be"),
        ({"url": URL, "approval": "refund"}, "approval must be a list"),
        ({"url": URL, "trust_hints": "no"}, "True or False"),
        ({"url": URL, "timeout": 0}, "above 0"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is(options, complaint):
    with pytest.raises(InvalidInput, match=f"MCP server 'shop': .*{complaint}") as caught:
        MCPServer("shop", **options)
    assert "hunter2" not in str(caught.value)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(InvalidInput, match=r"pip install 'wakeline\[mcp\]'"):
        MCPServer("shop", url=URL)


def test_credentials_are_secret_and_plain_settings_are_not():
    env = {
        "NODE_ENV": "production",
        "ROOT": "/srv/a/long/path/to/the/data",
        "PROJECT": "a-long-name-of-a-project",
        "DB_PASS": "pass-one",
        "STRIPE": "0123456789abcdef",
        "DATABASE": "postgresql://me:pass%40two@127.0.0.1/db",
    }
    child = MCPServer("a", command="run", args=["x://me:pass-three@h"], env=env, public=["PROJECT"])
    assert set(child.secrets) == {
        *("pass-one", "0123456789abcdef", "pass%40two", "pass@two", "pass-three")
    }
    assert repr(child) == "<MCPServer 'a' at run>"

    headers = {"Authorization": "Bearer token-one", "X-Tenant": "acme-corp"}
    web = MCPServer("a", url="http://me:pass-four@127.0.0.1/p?key=token-two", headers=headers)
    assert set(web.secrets) == {"Bearer token-one", "token-one", "token-two", "pass-four"}
    assert repr(web) == "<MCPServer 'a' at http://127.0.0.1>"


@quickly
@given(st.lists(st.text("a._/é", max_size=3) | st.text("ab", min_size=62, max_size=66)))
def test_names_are_valid_and_unique_in_any_order(names):
    made = valid_names(names, NOT_IN_TOOL)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in made.values())
    assert len(set(made.values())) == len(set(names))
    assert made == valid_names(reversed(names), NOT_IN_TOOL)
    assert all(made[name] == name for name in names if re.fullmatch(r"[ab_]{1,64}", name))


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        ({"$schema": "draft-07", "title": "A"}, {"properties": {}}),
        (
            {
                "anyOf": [
                    {"properties": {"id": STRING, "to": STRING}, "required": ["id", "to"]},
                    {"properties": {"id": INTEGER}, "required": ["id"]},
                ]
            },
            {"properties": {"id": {"anyOf": [STRING, INTEGER]}, "to": STRING}, "required": ["id"]},
        ),
        (
            {"$ref": "#/definitions/A", "definitions": {"A": {"properties": {"a": STRING}}}},
            {"properties": {"a": STRING}},
        ),
        (
            {"properties": {"a[]": STRING, "b": {"$ref": "#/properties/a[]"}}, "required": ["a[]"]},
            {
                "properties": {"a__": STRING, "b": {"$ref": "#/$defs/a__"}},
                "required": ["a__"],
                "$defs": {"a__": STRING},
            },
        ),
        (
            {"properties": {"title": {"type": "array"}, "b": {"type": "array", "items": [STRING]}}},
            {
                "properties": {
                    "title": {"type": "array", "items": {}},
                    "b": {"type": "array", "prefixItems": [STRING], "items": {}},
                }
            },
        ),
        (
            {
                "properties": {
                    "a": {"type": "file", "required": True, "exclusiveMinimum": True, "minimum": 0},
                    "b": {"$ref": "other.json", "pattern": r"\p{L}", "description": "B."},
                }
            },
            {"properties": {"a": {"minimum": 0}, "b": {"description": "B."}}},
        ),
    ],
    ids=["empty", "alternatives", "root reference", "odd name", "arrays", "invalid keywords"],
)
def test_a_schema_is_put_in_the_form_that_providers_take(original, expected):
    assert portable({"type": "object"} | original)[0] == {"type": "object"} | expected


def test_a_recursive_schema_still_checks_its_depths():
    tree = {"type": "object", "properties": {"n": INTEGER, "next": {"$ref": "#"}}}
    validator = Draft202012Validator(portable(tree)[0])
    assert validator.is_valid({"next": {"next": {"n": 1}}})
    assert not validator.is_valid({"next": {"next": {"n": "one"}}})


_KEYWORDS = "type properties required items prefixItems anyOf oneOf allOf not $ref enum a".split()  # noqa: SIM905
_LEAVES = st.sampled_from([None, True, 1, "array", "a", "#", "#/properties/a", "#/anyOf/0", "#/"])
_JUNK = st.recursive(
    _LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYWORDS), inner),
    max_leaves=12,
)


@quickly
@given(st.dictionaries(st.sampled_from(_KEYWORDS), _JUNK))
def test_any_junk_becomes_a_valid_schema_of_an_object(junk):
    schema, _ = portable(junk)
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not", "$ref"}


def output(*content, **fields):
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    return to_output(types.CallToolResult.model_validate({"content": blocks, **fields}), Secrets())


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize(
    ("texts", "structured", "expected"),
    [
        ([], {"a": 1}, '{"a":1}'),
        (['{ "a": 1 }'], {"a": 1}, '{ "a": 1 }'),
        (["5"], {"result": "5"}, "5"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        (["Found one."], {"ids": [7]}, 'Found one.\n{"ids":[7]}'),
    ],
)
def test_structured_content_is_shown_unless_the_text_repeats_it(texts, structured, expected):
    assert output(*texts, structuredContent=structured).text == expected


def test_resources_become_text_or_attachments_and_the_rest_is_named():
    def resource(uri, **fields):
        return {"type": "resource", "resource": {"uri": uri, **fields}}

    result = output(
        resource("file:///a.txt", text="one"),
        resource("file:///b.csv", blob=encoded(b"two"), mimeType="text/csv"),
        resource("file:///c.pdf", blob=encoded(b"%PDF-1.7")),
        {"type": "resource_link", "uri": "file:///d", "name": "d"},
        {"type": "audio", "data": encoded(b"RIFF"), "mimeType": "audio/wav"},
        {"type": "image", "data": "not base64!", "mimeType": "image/png"},
    )
    *shown, audio, image = result.text.splitlines()
    assert shown == [
        *("[resource file:///a.txt]", "one", "[resource file:///b.csv]", "two"),
        "[link to d: file:///d]",
    ]
    assert audio.startswith("[audio/wav is left out") and image.startswith("[image/png is left out")
    assert [(a.name, a.media_type) for a in result.attachments] == [
        ("file:///c.pdf", "application/pdf")
    ]

"""`@tool` on each kind of callable, with annotations left as strings."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import inspect
import subprocess
import sys
import threading
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

import pydantic
import pytest
import trio

from tests.runtime.tools.calls import call, refusal, text_of
from wakeline.tools import Tool, tool
from wakeline_journal.errors import InvalidInput

if TYPE_CHECKING:
    from sqlite3 import Connection

    from wakeline_actors.tools.protocol import ToolContext


@tool
async def add(a: int, b: int = 2) -> int:
    """Add two numbers."""
    return a + b


async def test_a_tool_is_described_by_its_function_and_still_callable():
    assert isinstance(add, Tool)
    assert (add.name, add.spec.name, add.spec.description) == ("add", "add", "Add two numbers.")
    assert add.spec.schema == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 2}},
        "required": ["a"],
        "additionalProperties": False,
    }
    assert (add.readonly, add.idempotent, add.approval, add.pinned) == (False,) * 4
    assert add.timeout is None
    assert await add(1, b=3) == 4
    assert await text_of(add, a=1) == "3"
    assert list(inspect.signature(add).parameters) == ["a", "b"]


def test_options_are_kept():
    made = tool(name="sum-2", description="Sum.", readonly=True, approval=bool, timeout=1.5)(
        add.function
    )
    assert (made.name, made.spec.description) == ("sum-2", "Sum.")
    assert (made.readonly, made.approval, made.timeout) == (True, bool, 1.5)


async def test_missing_and_unknown_arguments_are_named_together():
    assert await refusal(add, {"c": 1}) == (
        "Invalid arguments for add: missing `a`; unknown `c` (it takes `a`, `b`)"
    )


GOOGLE = """Find a city.

    Args:
        name (str): What it is
            called.

        limit: At most this many.

    Note:
        Slow.
    """
NUMPY = """Find a city.

    Parameters
    ----------
    name : str
        What it is
        called.
    limit : int, optional
        At most this many.

    Notes
    -----
    Slow.
    """
SPHINX = """Find a city.

    :param name: What it is
        called.
    :type name: str
    :param int limit: At most this many.
    :returns: Slow.
    """


@pytest.mark.parametrize(
    ("docstring", "rest"),
    [(GOOGLE, "Note:\n    Slow."), (NUMPY, "Notes\n-----\nSlow."), (SPHINX, ":returns: Slow.")],
)
def test_notes_on_parameters_move_into_the_schema_and_the_rest_stays(docstring, rest):
    def find(name: str, limit: int): ...

    find.__doc__ = docstring
    spec = tool(find).spec
    assert spec.description == f"Find a city.\n\n{rest}"
    notes = [field["description"] for field in spec.schema["properties"].values()]
    assert notes == ["What it is called.", "At most this many."]


def test_a_section_that_cannot_be_parsed_stays_in_the_description():
    def find(name: str):
        """Find.

        Args:
            just the name
        """

    assert tool(find).spec.description == "Find.\n\nArgs:\n    just the name"


async def test_the_context_is_injected_and_cannot_be_forged():
    @tool
    async def who(context: ToolContext | None = None, **others: int) -> Connection:
        return [context.session, others]

    assert who.spec.schema["properties"] == {}
    assert await text_of(who, n="1") == '["session",{"n":1}]'
    assert "`context`: this name cannot be used" in await refusal(who, {"context": 1})


async def test_local_classes_are_found_by_name():
    class Options(TypedDict):
        deep: NotRequired[bool]

    @dataclasses.dataclass
    class Node:
        options: Options
        next: Node | None = None

    @tool
    def walk(node: Node):
        return isinstance(node.next, Node)

    assert await text_of(walk, node={"options": {}, "next": {"options": {}}}) == "true"


async def test_a_partial_hides_what_it_fixed():
    async def query(db: Connection, text: str, tenant: str):
        """Ask."""
        return [db, text, tenant]

    made = tool(functools.partial(query, "db", tenant="acme"))
    assert (made.name, made.spec.description) == ("query", "Ask.")
    assert list(made.spec.schema["properties"]) == ["text"]
    assert await text_of(made, text="a") == '["db","a","acme"]'
    assert "unknown `tenant`" in await refusal(made, {"text": "a", "tenant": "other"})


@dataclasses.dataclass
class Counter:
    count: int

    async def __call__(self, by: int):
        """Count on."""
        return self.count + by

    def plain(self, by: int):
        return self.count + by

    @tool(readonly=True)
    async def decorated(self, by: int):
        return self.count + by


async def test_methods_and_callable_objects_keep_their_instance():
    tools = [
        tool(Counter(10)),
        tool(Counter(20).plain),
        Counter(30).decorated,
        Counter(40).decorated,
    ]
    assert [made.name for made in tools] == ["Counter", "plain", "decorated", "decorated"]
    assert [await text_of(made, by=1) for made in tools] == ["11", "21", "31", "41"]
    assert tools[0].spec.description == "Count on."
    assert await tools[2](2) == 32


async def test_a_wrapped_function_is_read_through_and_called_by_its_wrapper():
    @functools.wraps(add.function)
    async def doubled(*args, **kwargs):
        return 2 * await add(*args, **kwargs)

    assert await text_of(tool(doubled), a=1) == "6"


async def test_positional_only_parameters_are_filled():
    @tool
    def span(start: int = 0, end: int = 9, /):
        return [start, end]

    assert await text_of(span, end=3) == "[0,3]"


async def test_a_pydantic_field_gives_its_default():
    @tool
    def page(
        query: str = pydantic.Field(description="Words"),
        size: int = pydantic.Field(5, le=9),
        *,
        tags: Annotated[list[str], pydantic.Field(default_factory=list)],
    ):
        return [query, size, tags]

    assert page.spec.schema["required"] == ["query"]
    assert page.spec.schema["properties"]["size"] == {"type": "integer", "maximum": 9, "default": 5}
    assert await text_of(page, query="q") == '["q",5,[]]'


async def test_a_tool_cannot_change_the_arguments_of_its_call():
    @tool
    def spoil(data: dict):
        data["items"].clear()

    arguments = {"data": {"items": [1]}}
    await call(spoil, arguments)
    assert arguments == {"data": {"items": [1]}}


async def test_a_plain_function_runs_in_a_thread_that_a_cancel_abandons():
    variable = contextvars.ContextVar("variable")
    variable.set("carried")
    release, seen = threading.Event(), []

    @tool
    def block():
        seen.append(variable.get())
        trio.from_thread.run_sync(scope.cancel)
        release.wait()

    with trio.CancelScope() as scope:
        await call(block)
    release.set()
    assert scope.cancelled_caught
    assert seen == ["carried"]


def spread(*names: str): ...


def stream():
    yield


async def async_stream():
    yield


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (spread, {}, r"spread: parameter '\*names'"),
        (stream, {}, "stream: it is a generator"),
        (async_stream, {}, "async_stream: it is a generator"),
        (lambda: None, {}, "refuse the name '<lambda>'"),
        (add.function, {"name": "a.b"}, "add: providers refuse the name 'a.b'"),
        (add.function, {"name": "a\n"}, "refuse the name"),
        (add.function, {"name": "a" * 65}, "refuse the name"),
        (add.function, {"timeout": 0}, "timeout must be"),
        (add.function, {"timeout": float("nan")}, "timeout must be"),
        (add.function, {"timeout": "5"}, "timeout must be"),
        (add.function, {"readonly": "no"}, "readonly must be True or False"),
        (add.function, {"aproval": True}, "no option 'aproval'"),
        (Counter.decorated, {}, "the method of an instance"),
        (add, {}, "a tool already"),
        ("lookup", {}, "options go by keyword"),
    ],
)
def test_what_cannot_work_is_refused_at_definition(function, options, message):
    with pytest.raises(InvalidInput, match=message):
        tool(function, **options)


def test_a_simple_tool_imports_no_heavy_library():
    script = """
import sys, wakeline.tools
@wakeline.tools.tool
def lookup(key: str):
    "Look up a key."
print(*{"pydantic", "jsonschema", "docstring_parser", "annotated_types"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""

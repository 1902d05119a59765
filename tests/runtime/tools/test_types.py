"""Each kind of type: its schema, the values it takes and the values it refuses."""

import dataclasses
import datetime as dt
import enum
import json
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID

import annotated_types as at
import attrs
import jsonschema
import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typing_extensions import TypeAliasType

from wakeline.tools import output_type, tool
from wakeline_actors.tools.protocol import ToolContext, ToolError
from wakeline_journal.errors import InvalidInput

T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@attrs.define
class Account:
    _number: int = attrs.field(validator=attrs.validators.gt(0))
    tags: list[str] = attrs.Factory(list)
    kind: str = attrs.field(default="a", validator=attrs.validators.in_(["a", "b"]))
    cache: object = attrs.field(init=False, default=None)


@dataclasses.dataclass
class Line:
    """A line of an order.

    Attributes:
        title: What was bought.
    """

    title: str
    count: int = 1


class Cat(msgspec.Struct, tag=True, rename="camel"):
    lives_left: int = 9
    name: str | msgspec.UnsetType = msgspec.UNSET


class Dog(msgspec.Struct, tag=True, kw_only=True):
    good: bool = True
    name: str


class Filter(TypedDict, total=False):
    since: dt.date


class Point(NamedTuple):
    x: float
    y: float = 0


@dataclasses.dataclass
class Page(Generic[T]):
    items: list[T]


@dataclasses.dataclass
class Colours(Page[Colour]):
    pass


@dataclasses.dataclass
class Tree:
    line: Line
    children: "list[Tree]" = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Add:
    terms: "list[Add | Multiply | int]"
    op: Literal["add"]


@dataclasses.dataclass
class Multiply:
    terms: "list[Add | Multiply | int]"
    op: Literal["multiply"]


class Stay(pydantic.BaseModel, strict=True):
    title: str = "stay"
    day: dt.date
    colour: Colour = Colour.RED
    place: tuple[int, int] = (0, 0)


class Thread(pydantic.BaseModel):
    replies: "list[Thread]" = []


class Card(pydantic.BaseModel):
    kind: Literal["card"]


class Cash(pydantic.BaseModel):
    kind: Literal["cash"]


class Payment(pydantic.BaseModel):
    by: Card | Cash = pydantic.Field(discriminator="kind")


Nested = int | list["Nested"]
Count = TypeAliasType("Count", int)
ID = "12345678-1234-5678-1234-567812345678"

EXACT = [
    (int, 10**30, 10**30),
    (float, 3, 3.0),
    (float | int, 2**53 + 1, 2**53 + 1),
    (int | str, "3", "3"),
    (list[int] | list[str], ["3"], ["3"]),
    (int | None, None, None),
    (Any, {"a": [1]}, {"a": [1]}),
    (Literal[1, True, "1"], True, True),
    (Literal[Colour.RED], "red", Colour.RED),
    (Colour, "blue", Colour.BLUE),
    (NewType("Id", int), 4, 4),
    (Decimal, "0.10", Decimal("0.10")),
    (Decimal, 0.1, Decimal("0.1")),
    (UUID, ID, UUID(ID)),
    (Path, "a/b", Path("a/b")),
    (bytes, "aGk=", b"hi"),
    (dt.datetime, "2030-01-02T03:04:05Z", dt.datetime(2030, 1, 2, 3, 4, 5, tzinfo=dt.UTC)),
    (dt.time, "03:04:05", dt.time(3, 4, 5)),
    (dt.timedelta, "PT90M", dt.timedelta(minutes=90)),
    (list, [1, "a"], [1, "a"]),
    (Sequence[Colour], ["red"], [Colour.RED]),
    (frozenset[int], [1, 2], frozenset({1, 2})),
    (tuple[int, ...], [1, 2], (1, 2)),
    (tuple[int, str], [1, "a"], (1, "a")),
    (dict[int, Colour], {"1": "red"}, {1: Colour.RED}),
    (Mapping[Colour, int], {"red": 1}, {Colour.RED: 1}),
    (Account, {"number": 7}, Account(7)),
    (Line | Account, {"number": 7}, Account(7)),
    (Cat | Dog, {"type": "Cat", "livesLeft": 3}, Cat(3)),
    (Cat | Dog, {"type": "Dog", "name": "Rex"}, Dog(name="Rex")),
    (Filter, {"since": "2030-01-02"}, {"since": dt.date(2030, 1, 2)}),
    (Point, {"x": 1}, Point(1.0)),
    (Page[Line], {"items": [{"title": "a"}]}, Page([Line("a")])),
    (Colours, {"items": ["red"]}, Colours([Colour.RED])),
    (
        Tree,
        {"line": {"title": "a"}, "children": [{"line": {"title": "b"}}]},
        Tree(Line("a"), [Tree(Line("b"))]),
    ),
    (Nested, [1, [2, [3]]], [1, [2, [3]]]),
    (list[Stay], [{"day": "2030-01-02"}], [Stay(day=dt.date(2030, 1, 2))]),
    (Thread | None, {"replies": [{}]}, Thread(replies=[Thread()])),
    (Payment, {"by": {"kind": "cash"}}, Payment(by=Cash(kind="cash"))),
    (pydantic.HttpUrl, "https://example.com/", pydantic.HttpUrl("https://example.com/")),
    (Annotated[str, pydantic.AfterValidator(str.upper)], "a", "A"),
    (Annotated[str, pydantic.StringConstraints(strip_whitespace=True)], " a ", "a"),
    (Annotated[list[Account], pydantic.Field(min_length=1)], [{"number": 1}], [Account(1)]),
    (Annotated[int | None, at.Ge(1)], None, None),
    (Annotated[Count, at.Ge(1)], 1, 1),
]
LENIENT = [
    (int, "-3", -3),
    (int, 3.0, 3),
    (float, "1.5", 1.5),
    (bool, "false", False),
    (Literal[1, 2], "2", 2),
    (int | list[int], ["3"], [3]),
    (Line, {"title": "a", "count": None}, Line("a")),
]
REFUSED = [
    (int, 3.5, "`value`: expected an integer, got 3.5"),
    (int, True, "expected an integer, got true"),
    (int, "007", "expected an integer"),
    (int, 1e300, "expected an integer"),
    (int, None, "expected an integer, got null"),
    (float, "nan", "expected a number"),
    (float, 10**400, "too large"),
    (Decimal, "NaN", "expected a decimal number"),
    (bool, 1, "expected true or false, got 1"),
    (str, 5, "expected a string, got 5"),
    (int, "x" * 10_000, "got a string of 10,000 characters"),
    (Literal[1], True, "expected 1, got true"),
    (Colour, "green", 'expected "red" or "blue", got "green"'),
    (dt.date, "tomorrow", "a date such as 2030-01-31"),
    (int | list[int], {}, "expected an integer or an array, got an object"),
    (list[str], "abc", "expected an array"),
    (set[Any], [[1]], "a set cannot hold"),
    (tuple[int, str], [1], "expected an array of 2, got an array of 1"),
    (list[Line], [{"title": "a"}, {"title": 1}], "`value[1].title`: expected a string"),
    (Line, {"titel": "a"}, "missing `title`; unknown `titel` (it takes `title`, `count`)"),
    (Account, {"number": 0}, "must be > 0"),
    (Account, {"number": 1, "kind": "c"}, "`value`: 'kind' must be in ['a', 'b'] (got 'c')"),
    (Cat | Dog, {"type": "Dog", "name": 1}, "`name`: expected a string"),
    (list[Stay], [{"day": 1}], "`value[0].day`: Input should be a valid date"),
    (Annotated[int, msgspec.Meta(ge=1)], 0, "must be at least 1"),
    (Annotated[int | None, at.Interval(gt=0, lt=5)], 5, "must be below 5"),
    (Annotated[float, at.MultipleOf(0.1)], 0.35, "must be a multiple of 0.1"),
    (Annotated[str, pydantic.Field(pattern="^a")], "b", "must match ^a"),
    (Annotated[str, at.Predicate(str.islower)], "A", "must satisfy islower"),
    (Annotated[list[int], at.Len(1, 2)], [], "length of at least 1"),
    (Annotated[dt.datetime, msgspec.Meta(tz=True)], "2030-01-02T03:04:05", "a time zone"),
    (pydantic.PositiveInt, 0, "must be above 0"),
    (pydantic.StrictInt, "1", "valid integer"),
]


def taking(annotation):
    received = []

    async def function(value):
        received.append(value)

    function.__annotations__["value"] = annotation
    return tool(function), received


def schema_of(annotation):
    return taking(annotation)[0].spec.schema["properties"]["value"]


@pytest.mark.parametrize(("annotation", "sent", "expected"), EXACT + LENIENT)
async def test_an_argument_arrives_as_its_type(annotation, sent, expected):
    made, received = taking(annotation)
    await made.bind({"value": sent})(ToolContext("s", 1, "k"))
    assert received == [expected]
    assert type(received[0]) is type(expected)


@pytest.mark.parametrize(("annotation", "sent", "expected"), EXACT)
def test_the_schema_is_valid_plain_and_admits_the_argument(annotation, sent, expected):
    schema = taking(annotation)[0].spec.schema
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.validate({"value": sent}, schema)
    text = json.dumps(schema)
    assert schema["type"] == "object"
    assert '"title": "' not in text
    assert "oneOf" not in text and "discriminator" not in text
    assert text.count('"type": "array"') <= text.count('"items": ')
    assert ("$ref" in text) == (annotation in (Tree, Nested, Thread | None))


@pytest.mark.parametrize(("annotation", "sent", "message"), REFUSED, ids=lambda v: str(v)[:30])
def test_a_wrong_argument_is_refused_with_its_place_and_the_reason(annotation, sent, message):
    with pytest.raises(ToolError) as caught:
        taking(annotation)[0].bind({"value": sent})
    assert message in str(caught.value)


KEYS = st.sampled_from(["number", "title", "type", "items", "line", "day", "x", "1", "red"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | KEYS | st.text()
JSON = st.recursive(
    LEAVES, lambda s: st.lists(s, max_size=3) | st.dictionaries(KEYS, s, max_size=3)
)
TOOLS = [taking(row[0])[0] for row in EXACT + REFUSED]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(JSON)
def test_any_json_is_taken_or_refused_by_a_tool_error(value):
    for made in TOOLS:
        try:
            assert callable(made.bind({"value": value}))
        except ToolError as error:
            assert "`value" in str(error)


def test_a_class_is_inlined_with_its_descriptions_and_defaults():
    assert schema_of(Line) == {
        "type": "object",
        "description": "A line of an order.",
        "properties": {
            "title": {"type": "string", "description": "What was bought."},
            "count": {"type": "integer", "default": 1},
        },
        "required": ["title"],
        "additionalProperties": False,
    }


def test_a_field_of_a_pydantic_model_may_be_called_title():
    assert schema_of(Stay)["properties"]["title"] == {"type": "string", "default": "stay"}


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[int, "How many", at.Ge(1)],
        Annotated[int, msgspec.Meta(description="How many", ge=1, title="N")],
        Annotated[int, pydantic.Field(description="How many", ge=1)],
    ],
)
def test_marks_describe_and_constrain(annotation):
    assert schema_of(annotation) == {"type": "integer", "minimum": 1, "description": "How many"}


def test_only_the_recursive_class_is_a_definition():
    schema = output_type(Tree).schema
    assert schema["type"] == "object"
    assert list(schema["$defs"]) == ["Tree"]
    assert schema["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"}


def test_two_classes_of_one_name_keep_their_own_schemas():
    other = dataclasses.make_dataclass("Line", [("length", float)])
    first, second = schema_of(tuple[Line, other])["prefixItems"]
    assert (first["required"], second["required"]) == (["title"], ["length"])


def test_a_mistake_deep_in_a_tagged_union_is_found_without_trying_every_path():
    value = "x"
    for _ in range(45):
        value = {"terms": [value], "op": "multiply"}
    with pytest.raises(ToolError, match=r"(\.terms\[0\]){45}`: expected an object or an integer"):
        taking(Add | Multiply)[0].bind({"value": value})


@dataclasses.dataclass
class Job:
    run: Callable[[], None]


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (complex, "the type complex"),
        (list[Job], "Job's field 'run'"),
        (list[ToolContext], "the type ToolContext"),
        (dict[Point, int], "the keys of a mapping"),
        (Literal[b"a"], "the choice b'a'"),
        (Annotated[int, at.MinLen(1)], "min_length=1 does not apply"),
        (Annotated[str, pydantic.Field(pattern="(")], "cannot read the pattern"),
        ("Missing", "name 'Missing' is not defined"),
    ],
)
def test_a_type_that_no_model_can_supply_is_refused_at_definition(annotation, message):
    with pytest.raises(InvalidInput, match=r"taking\.<locals>\.function: parameter 'value'") as e:
        taking(annotation)
    assert message in str(e.value)

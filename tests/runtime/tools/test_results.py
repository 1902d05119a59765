"""What the model gets for each kind of return value."""

import dataclasses
import datetime as dt
import enum
import math
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import attrs
import msgspec
import pydantic
import pytest

from tests.runtime.tools.calls import call
from wakeline.tools import to_text, tool
from wakeline_actors.sanitize import MASK, Secrets
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.errors import InvalidInput

PICTURE = Attachment(b"\x89PNG\r\n\x1a\n", "a.png")


class Name(str):
    pass


class Size(enum.StrEnum):
    BIG = "big"


@attrs.define
class Animal:
    _id: int


@attrs.define
class Bird(Animal):
    wings: int


@dataclasses.dataclass
class Cage:
    holds: Animal


class Event(msgspec.Struct, tag="event", rename="camel"):
    made_by: Animal
    note: str | msgspec.UnsetType = msgspec.UNSET


class Reading(pydantic.BaseModel):
    values: dict
    raw: bytes
    key: pydantic.SecretStr


class Row(NamedTuple):
    id: int


class Unprintable:
    def __str__(self):
        raise RuntimeError


async def output_of(value, **context):
    return await call(tool(lambda: value, name="give"), **context)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('say "hi"\n', 'say "hi"\n'),
        (Name("a"), "a"),
        (None, "null"),
        (True, "true"),
        (10**30, "1" + "0" * 30),
        ([], "[]"),
        ({"é": [1, 2.5, (None,)]}, '{"é":[1,2.5,[null]]}'),
        ({Name("k"): [Name("v"), Size.BIG]}, '{"k":["v","big"]}'),
        (["\ud83d", "\0"], '["\ufffd","\\u0000"]'),
        ([math.nan, -math.inf], '["NaN","-Infinity"]'),
        (b"caf\xc3\xa9 \xff", "café \\xff"),
        ({10, 9}, "[9,10]"),
        ({(1, 2): 1, dt.date(2030, 1, 2): 2}, '{"[1,2]":1,"2030-01-02":2}'),
        ({1: "a", "1": "b"}, '[[1,"a"],["1","b"]]'),
        ([Decimal("1.10"), Path("a/b"), dt.timedelta(days=1)], '["1.10","a/b","P1D"]'),
        (Cage(Bird(1, 2)), '{"holds":{"_id":1,"wings":2}}'),
        (Event(Animal(1)), '{"type":"event","madeBy":{"_id":1}}'),
        ([Row(1)], '[{"id":1}]'),
        (
            [Reading(values={"a": math.nan}, raw=b"\xff", key="k")],
            '[{"values":{"a":"NaN"},"raw":"\\\\xff","key":"**********"}]',
        ),
        ({"ok": 1, "odd": Unprintable()}, '{"ok":1,"odd":"<Unprintable>"}'),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_a_result_becomes_text_that_means_the_same(value, text):
    assert await output_of(value) == ToolOutput(text)


async def test_a_result_that_contains_itself_is_still_a_success():
    value = {"sent": True}
    value["again"] = value
    output = await output_of(value)
    assert not output.error
    assert "succeeded" in output.text and "'sent': True" in output.text


async def test_attachments_are_taken_out_wherever_they_are():
    assert await output_of(PICTURE) == ToolOutput("", (PICTURE,))
    assert await output_of(["Look:", PICTURE, {"n": 1}]) == ToolOutput('Look:\n{"n":1}', (PICTURE,))
    assert await output_of({"a": PICTURE}) == ToolOutput('{"a":"[attachment 1]"}', (PICTURE,))


async def test_a_tool_output_passes_through():
    output = ToolOutput("no", error=True)
    assert await output_of(output) is output


async def test_a_secret_is_masked_before_json_escapes_it():
    secret = 'pass"word\\'
    output = await output_of({"key": secret}, secrets=Secrets([secret]))
    assert output.text == f'{{"key":"{MASK}"}}'


def test_an_answer_is_written_as_a_result_and_never_loses_an_attachment():
    assert to_text(Row(1)) == '{"id":1}'
    with pytest.raises(InvalidInput, match="cannot hold attachments"):
        to_text(["Look:", PICTURE])

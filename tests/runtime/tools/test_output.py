"""Typed final answers."""

import dataclasses
from typing import Literal

import pydantic
import pytest

from wakeline.tools import output_type
from wakeline_journal.errors import InvalidInput


@dataclasses.dataclass
class Answer:
    text: str


class Score(pydantic.BaseModel):
    points: int


@pytest.mark.parametrize(
    ("annotation", "reply", "expected"),
    [
        (Answer, ' {"text": "a"}\n', Answer("a")),
        (Answer, '```json\n{"text": "a"}\n```', Answer("a")),
        (Answer, '```json\r\n{"text": "a"}\r\n```\r\n', Answer("a")),
        (Answer, '```{"text": "a"}```', Answer("a")),
        (Answer, 'Here:\n```\n{"text": "```py\\nx\\n```"}\n```\nDone.', Answer("```py\nx\n```")),
        (Answer, '{"text": "\\ud83d"}', Answer("\ufffd")),
        (list[Score], '[{"points": 1}]', [Score(points=1)]),
        (int, "42", 42),
        (int, "```42```", 42),
        (bool | None, "null", None),
        (str, '"a"', "a"),
        (str, "42", "42"),
        (Literal["yes", "no"], "yes", "yes"),
        ({"type": "array", "items": {"type": "integer"}}, "[1]", [1]),
    ],
)
def test_a_reply_is_read_as_the_type(annotation, reply, expected):
    assert output_type(annotation).parse(reply) == expected


@pytest.mark.parametrize(
    ("annotation", "reply", "message"),
    [
        (Answer, " ", "empty"),
        (Answer, "It is a.", "not valid JSON"),
        (Answer, '{"text": "a', "not valid JSON"),
        (Answer, '```\n{"text": "a"}\n```\n```\n{"text": "b"}\n```', "not valid JSON"),
        (Answer, "{}", "does not fit the schema: missing `text`"),
        (list[Score], '[{"points": "many"}]', r"`\[0\].points`"),
        (float, "NaN", "not valid JSON"),
        pytest.param(list, "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_reply_that_does_not_fit_is_explained(annotation, reply, message):
    with pytest.raises(ValueError, match=message):
        output_type(annotation).parse(reply)


def test_the_schema_of_a_list_is_an_array():
    assert output_type(list[int]).schema == {"type": "array", "items": {"type": "integer"}}


def test_a_type_that_no_model_can_supply_is_refused():
    with pytest.raises(InvalidInput, match="as output: a model cannot supply the type complex"):
        output_type(complex)

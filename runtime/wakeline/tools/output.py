"""The type of an agent's final answer: its schema, and how to read it from a reply."""

import json
import re
from collections.abc import Mapping
from typing import Any

from wakeline.tools.schema.compiler import Compiler
from wakeline.tools.schema.type_codec import Mismatch, TypeCodec, Unsupported
from wakeline.tools.validation import schema_codec
from wakeline_actors.sanitize import NO_SECRETS
from wakeline_actors.tools.protocol import OutputType
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Json

_FENCE = re.compile(
    r"^[ \t]*`{3,}(?:[\w-]+(?=[ \t]*\r?$)|json)?|(?<!`)`{3,}[ \t]*\r?$", re.MULTILINE
)


def output_type(annotation: Any) -> OutputType:
    """From any type that a tool's parameter may have, or from a JSON Schema."""
    try:
        if isinstance(annotation, Mapping):
            return _OutputParser(schema_codec(annotation))
        compiler = Compiler(annotation)
        return _OutputParser(compiler.finish(compiler.compile(annotation)))
    except Unsupported as error:
        raise InvalidInput(f"cannot use {annotation!r} as output: {error}") from error.__cause__


class _OutputParser:
    """Parses a model's final reply as the agent's output type."""

    def __init__(self, codec: TypeCodec) -> None:
        self.schema: dict[str, Json] = NO_SECRETS.clean_json(codec.schema)
        self._read = codec.read

    def parse(self, text: str) -> Any:
        text = text.strip()
        if not text:
            raise ValueError("The reply is empty. Reply with one JSON value that fits the schema.")
        try:
            return self._read(self._value(text), True)
        except Mismatch as mismatch:
            raise ValueError(f"The reply does not fit the schema: {mismatch}") from None
        except RecursionError:
            raise ValueError("The reply is nested too deeply.") from None

    def _value(self, text: str) -> Json:
        body = _unfenced(text)
        if self.schema.get("type") == "string":
            return _string(body if text.startswith("```") and text.endswith("```") else text)
        try:
            return NO_SECRETS.clean_json(json.loads(body))
        except ValueError as error:
            raise ValueError(
                f"The reply is not valid JSON ({error}). Reply with the JSON value alone."
            ) from None


def _unfenced(text: str) -> str:
    """What is in the reply's one code fence; with none or several, the reply."""
    pieces = _FENCE.split(text, maxsplit=3)
    return pieces[1].strip() if len(pieces) == 3 else text


def _string(text: str) -> str:
    """Where only a string will do, its quotes may be left out."""
    try:
        return NO_SECRETS.clean(json.loads(text) if text.startswith('"') else text)
    except ValueError:
        return NO_SECRETS.clean(text)

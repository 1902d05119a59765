"""Reads the values that are more than a word: texts, files and JSON."""

import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec
from cyclopts import validators

from wakeline.api.mail import MAX_MESSAGE_CHARS
from wakeline_actors.tools.attachment import Attachment
from wakeline_journal.errors import InputTooLarge, InvalidInput
from wakeline_journal.records import Json

POSITIVE = validators.Number(gt=0, lt=2**53)
NATURAL = validators.Number(gte=0, lt=2**53)


def text(argument: str) -> str:
    """The argument itself or, for `-`, all of stdin."""
    if argument != "-":
        return argument
    try:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stdin:
            piped = stdin.read(MAX_MESSAGE_CHARS + 1)
    except UnicodeDecodeError as error:
        raise InvalidInput(f"stdin is not UTF-8 text: {error}") from None
    if len(piped) > MAX_MESSAGE_CHARS:
        raise InputTooLarge(f"stdin is over the limit of {MAX_MESSAGE_CHARS:,} characters")
    return piped


def attachments(paths: Iterable[Path]) -> list[Attachment]:
    try:
        return [Attachment.from_path(path) for path in paths]
    except OSError as error:
        raise InvalidInput(f"cannot attach {error.filename}: {error.strerror}") from None


def context(argument: str | None) -> dict[str, Json] | None:
    try:
        return None if argument is None else msgspec.json.decode(argument, type=dict[str, Json])
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        example = """'{"tenant": "acme"}'"""
        raise InvalidInput(f"--context takes a JSON object, such as {example}: {error}") from None


def where(conditions: Iterable[str]) -> dict[str, Json]:
    """Parse `key=value` conditions. A value is JSON if it parses as JSON, and text otherwise."""
    wanted: dict[str, Json] = {}
    for condition in conditions:
        key, equals, value = condition.partition("=")
        if not equals or key in wanted:
            raise InvalidInput(f"--where takes key=value, once for each key; got {condition!r}")
        try:
            wanted[key] = msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            wanted[key] = value
    return wanted

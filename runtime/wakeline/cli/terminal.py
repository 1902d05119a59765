"""All output goes through here, so that no text from a journal or a model can drive a terminal."""

import functools
import io
import logging
import os
import re
import shutil
import sys
from collections.abc import Sequence
from typing import TextIO, TypeAlias

from wakeline.keeping.lines import json_line
from wakeline_journal.records import codec

Span: TypeAlias = str | tuple[str, str]
"""Text, or text and the name of a rich style."""

# Controls but for tab and line feed, the Unicode line separators, and the bidi controls.
_ACTIVE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """The text, with whatever a terminal would act on spelled out as an escape."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int) -> str:
    """The start of a text, on one line of at most `limit` characters."""
    head = inert(" ".join(text[: 4 * limit].split()))
    return head if len(head) <= limit and len(text) <= 4 * limit else head[: limit - 1] + "…"


def name(text: str) -> str:
    """A name in full, on one line, with every invisible character spelled out."""
    return "".join([char if char.isprintable() else ascii(char)[1:-1] for char in text])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def branch(depth: int) -> str:
    """What goes before a name, at this depth of a tree."""
    return "  " * (depth - 1) + "└ " if depth else ""


def width() -> int:
    return shutil.get_terminal_size((100, 0)).columns


def prepare() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def out(*spans: Span, end: str = "\n") -> None:
    _write(sys.stdout, spans, end)


def err(*spans: Span, end: str = "\n") -> None:
    _write(sys.stderr, spans, end)


def complain(message: str) -> None:
    err(("error: ", "bold red"), message)


def out_json(value: object) -> None:
    out_bytes(json_line(codec.encode(value)))


def out_bytes(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def out_table(heading: Sequence[str], rows: Sequence[Sequence[Span]]) -> None:
    """Aligned columns. Only the last is ever cut, so that ids can be copied."""
    from rich.cells import cell_len

    table = [[(title, "bold") for title in heading], *[list(map(_styled, row)) for row in rows]]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*table, strict=True)]
    room = max(30, width() - sum(widths[:-1]) - 2 * len(widths[:-1]))
    for *cells, (last, last_style) in table:
        padded = [
            (text + " " * (wide + 2 - cell_len(text)), style)
            for (text, style), wide in zip(cells, widths, strict=False)
        ]
        ending = [padded[-1], (one_line(last, room), last_style)] if last else cells[-1:]
        out(*padded[:-1], *ending)


class LogHandler(logging.Handler):
    """A logging handler that prints to stderr, with terminal controls escaped."""

    def emit(self, record: logging.LogRecord) -> None:
        err((f"{record.levelname.lower()}: ", "yellow"), self.format(record))


def _styled(span: Span) -> tuple[str, str]:
    return (span, "") if isinstance(span, str) else span


def _write(stream: TextIO, spans: Sequence[Span], end: str) -> None:
    pieces = [_paint(stream, inert(text), style) for text, style in map(_styled, spans)]
    stream.write("".join(pieces) + end)
    stream.flush()


def _paint(stream: TextIO, text: str, style: str) -> str:
    if not (style and _takes_colour(stream)):
        return text
    from rich.style import Style

    return Style.parse(style).render(text)


@functools.cache
def _takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

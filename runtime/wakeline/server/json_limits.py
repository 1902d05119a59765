"""Refuses JSON that is too wide or too deep before it is decoded, without holding up the loop.

Decoding and checking cost by the value, not by the byte: 30 MB may be one string, or fifteen
million numbers. So the text is scanned in pieces, for the punctuation outside its strings.
"""

import itertools
from array import array
from collections.abc import Iterator

import anyio.lowlevel

from wakeline import InputTooLarge
from wakeline.api.mail import MAX_MESSAGE_CHARS
from wakeline_actors.sanitize import MAX_DEPTH

MAX_VALUES = 250_000
"""The most values in a body, counting keys.

It leaves room for a history of nearly 50,000 plain messages.
"""
MAX_ANSWER_VALUES = MAX_MESSAGE_CHARS // 2 + 10
"""The most values in an answer or a verdict. Each takes two of the characters allowed."""
MAX_COSTLY_VALUES = 1_000_000
"""Arrays, objects and keys, which cost several times as much to decode as other values."""

_PIECE_BYTES = 256_000
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},:'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
"""As signed bytes, 1 for a bracket that opens and -1 for one that closes."""


async def check_json(what: str, data: bytes, max_values: int) -> None:
    """Raises InputTooLarge. Whether the text is JSON at all is for the decoder to say."""
    if len(data) <= MAX_DEPTH:
        return
    values = costly = depth = 0
    for number, marks in enumerate(_punctuation(data)):
        if number:
            await anyio.lowlevel.checkpoint()
        steps = marks.translate(_DEPTH_STEPS, b",:")
        opened = steps.count(1)
        # A value or a key follows each comma, each colon and each bracket that opens.
        values += len(marks) - len(steps) + opened
        costly += opened + marks.count(b":")
        if values > max_values:
            raise InputTooLarge(f"{what} is over the limit of {max_values:,} JSON values and keys")
        if costly > MAX_COSTLY_VALUES:
            raise InputTooLarge(
                f"{what} is over the limit of {MAX_COSTLY_VALUES:,} arrays, objects and keys"
            )
        # The body's own object is one level more than the values in it have.
        if max(itertools.accumulate(array("b", steps), initial=depth)) > MAX_DEPTH + 1:
            raise InputTooLarge(f"{what} is nested over {MAX_DEPTH} levels deep")
        depth += 2 * opened - len(steps)


def _punctuation(data: bytes) -> Iterator[bytes]:
    """The brackets, commas and colons outside strings, for each piece of the text."""
    is_in_string = is_escaped = False
    for start in range(0, len(data), _PIECE_BYTES):
        piece = data[start + is_escaped : start + _PIECE_BYTES].replace(b"\\\\", b"")
        is_escaped = piece.endswith(b"\\")
        parts = piece.replace(b'\\"', b"").translate(None, _NOT_PUNCTUATION).split(b'"')
        yield b"".join(parts[is_in_string::2])
        is_in_string ^= len(parts) % 2 == 0

"""Replies as a series of writes, with one piece of text or of a tool's arguments in each.

A tool call takes 14 writes: its opening, 12 pieces and its ending. An answer takes one for each
piece and one for its ending. So a turn of S takes 14 + 14 + 201 = 229.
"""

import itertools
from collections.abc import Iterator

from bench.conversation import arguments, words
from bench.mock.dialects import Chat
from bench.mock.pacer import Writes
from bench.mock.replies import new_id
from bench.workloads import Pacing

ARGUMENT_EVENTS = 12


def reply(pacing: Pacing, is_answer: bool) -> Writes:
    id = new_id()
    if is_answer:
        text = words(id, pacing.answer_events * pacing.piece_chars)
        pieces = _split(text, pacing.answer_events)
    else:
        pieces = (each.replace('"', r"\"") for each in _split(arguments(id), ARGUMENT_EVENTS))
    writer = Chat(id, is_answer)
    first = writer.piece(next(pieces)) if is_answer else b""
    yield writer.opening() + first, False
    for piece in pieces:
        yield writer.piece(piece), False
    yield writer.ending(), True


def _split(text: str, count: int) -> Iterator[str]:
    cuts = (len(text) * number // count for number in range(count + 1))
    return (text[start:end] for start, end in itertools.pairwise(cuts))

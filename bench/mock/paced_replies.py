"""Replies as a series of writes, with one piece of text or of a tool's arguments in each.

A tool call takes 14 writes: its opening, 12 pieces and its ending. An answer takes one for each
piece and one for its ending. So a turn of S takes 14 + 14 + 201 = 229.
"""

import itertools
import time
from collections.abc import Iterator

from bench.conversation import arguments, stamp, words
from bench.mock.dialects import WRITERS
from bench.mock.pacer import Writes
from bench.mock.replies import new_id
from bench.workloads import Pacing

ARGUMENT_EVENTS = 12


def reply(pacing: Pacing, is_answer: bool) -> Writes:
    id = new_id()
    writer = WRITERS[pacing.dialect](id, is_answer)
    pieces = _text(pacing, id) if is_answer else _split(arguments(id), ARGUMENT_EVENTS)
    # A first token whose delay is measured comes after the headers, as a provider's does.
    first = writer.piece(next(pieces)) if is_answer and not pacing.stamped else b""
    yield writer.opening() + first, False
    for piece in pieces:
        yield writer.piece(piece), False
    yield writer.ending(), True


def _text(pacing: Pacing, seed: str) -> Iterator[str]:
    if pacing.stamped:
        return (stamp(time.monotonic()) for _ in range(pacing.answer_events))
    return _split(words(seed, pacing.answer_events * pacing.piece_chars), pacing.answer_events)


def _split(text: str, count: int) -> Iterator[str]:
    cuts = (len(text) * number // count for number in range(count + 1))
    return (text[start:end] for start, end in itertools.pairwise(cuts))

"""A unified diff that stays short and quick, however long the texts or their lines are."""

import difflib
import itertools
from collections.abc import Iterator, Sequence

_CONTEXT = 2
_COMPARED_LINES = 500
_SHOWN_LINES = 60
_LINE_CHARS = 160
_LEAD_CHARS = 40
"""What a long line keeps before its first difference."""


def diff(old: str, new: str) -> str:
    """Empty if they are the same."""
    was, now = (text.split("\n") if text else [] for text in (old, new))
    skipped = max(0, _shared(was, now) - _CONTEXT)
    was, now = was[skipped:], now[skipped:]
    tail = max(0, _shared(was[_CONTEXT:][::-1], now[_CONTEXT:][::-1]) - _CONTEXT)
    was, now = was[: len(was) - tail], now[: len(now) - tail]
    hunks = _hunks(was[:_COMPARED_LINES], now[:_COMPARED_LINES], skipped)
    lines = list(itertools.islice(hunks, _SHOWN_LINES + 1))
    if len(lines) > _SHOWN_LINES or max(len(was), len(now)) > _COMPARED_LINES:
        lines[_SHOWN_LINES:] = ["[there are more differences]"]
    return "\n".join(lines)


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How long a start they have in common."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _hunks(was: list[str], now: list[str], skipped: int) -> Iterator[str]:
    for hunk in difflib.SequenceMatcher(None, was, now).get_grouped_opcodes(_CONTEXT):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        yield f"@@ -{_span(old_start, old_end, skipped)} +{_span(new_start, new_end, skipped)} @@"
        for action, a, b, c, d in hunk:
            if action == "equal":
                yield from (" " + _clip(line) for line in was[a:b])
            else:
                yield from _marked("-", was[a:b], now[c:d])
                yield from _marked("+", now[c:d], was[a:b])


def _span(start: int, end: int, skipped: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"


def _marked(sign: str, lines: list[str], others: list[str]) -> Iterator[str]:
    for line, other in zip(lines, itertools.chain(others, itertools.repeat("")), strict=False):
        is_long = max(len(line), len(other)) > _LINE_CHARS
        yield sign + _clip(line, max(0, _shared(line, other) - _LEAD_CHARS) if is_long else 0)


def _clip(line: str, start: int = 0) -> str:
    end = start + _LINE_CHARS
    return ("…" if start > 0 else "") + line[start:end] + ("…" if len(line) > end else "")

"""The cap on how much of a tool's result the model sees."""

from wakeline_actors.core.compaction.budget import ASSUMED_WINDOW, policy_of, window_of
from wakeline_actors.core.state import SessionState
from wakeline_journal.records import Digest, codec

RESULT_CAP = 30_000
"""In characters, unless the agent has its own."""
MAX_RESULT_CHARS = 200_000_000
_MIN_CAP = 500


def result_cap(state: SessionState, most: int) -> int:
    """In characters. A result takes at most an eighth of the window, and a step's a quarter."""
    window = window_of(state, state.target) or ASSUMED_WINDOW
    window = min(window, policy_of(state).max_tokens or window)
    return min(most, max(_MIN_CAP, window // max(2, len(state.calls))))


def cap(text: str, limit: int, seq: int, *, recall: bool) -> str:
    """The head and the tail of a long text, with how to read the rest from record `seq`."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    tail = limit - head
    handle = f"; recall(record={seq}, offset={head}) reads on" if recall else ""
    return f"{text[:head]}\n[{len(text) - limit:,} characters left out{handle}]\n{text[-tail:]}"


def keep_whole(text: str, blobs: dict[Digest, bytes]) -> Digest:
    if len(text) > MAX_RESULT_CHARS:
        text = f"{text[:MAX_RESULT_CHARS]}\n[cut at the limit of {MAX_RESULT_CHARS:,} characters]"
    data = text.encode()
    blobs[address := codec.digest(data)] = data
    return address

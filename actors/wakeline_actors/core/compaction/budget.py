"""How a window is shared out. All sizes are in tokens."""

import functools

import attrs

from wakeline_actors.core.state import SessionState
from wakeline_journal.records import CompactionPolicy

ASSUMED_WINDOW = 128_000
DEFAULT_POLICY = CompactionPolicy()
_HEADROOM = 8_000
_FULL_SIZE = 128_000
"""In less room than this, the reserve shrinks in proportion."""


@attrs.frozen
class Budget:
    """The share of a model's context window that each part of a request gets, in tokens."""

    window: int
    assumed: bool
    fixed: int
    """The prompt and the tools, which no compaction frees."""
    summary: int
    tail: int
    headroom: int
    """For the reply, and for work in flight."""
    limit: int
    """The window minus its reserve. The session stays below this for as long as it can compact."""
    max_bytes: int | None

    @property
    def room(self) -> int:
        return max(0, self.limit - self.fixed)


def policy_of(state: SessionState) -> CompactionPolicy:
    """The session's policy. If compaction is off, a manual compaction uses the default policy."""
    return (state.definition and state.definition.compaction) or DEFAULT_POLICY


def window_of(state: SessionState, index: int) -> int | None:
    assert state.definition
    target = state.definition.targets[index]
    windows = state.compacting.windows
    learned_window = windows.get(target.identity) if windows else None
    learned = learned_window.tokens if learned_window else None
    return min(learned, target.window) if learned and target.window else learned or target.window


def budget_of(state: SessionState) -> Budget:
    assert state.definition
    target, learned_max_bytes = state.definition.targets[state.target], state.compacting.max_bytes
    return share_out(
        policy_of(state),
        window_of(state, state.target),
        state.conversation.estimate(state.conversation.fixed),
        target.settings.max_tokens or 0,
        (learned_max_bytes and learned_max_bytes.get(target.identity)) or target.max_bytes,
    )


@functools.lru_cache(maxsize=1024)
def share_out(
    policy: CompactionPolicy, known: int | None, fixed: int, reply: int, max_bytes: int | None
) -> Budget:
    window = known or ASSUMED_WINDOW
    free = max(0, window - fixed)
    working = min(free, policy.max_tokens - fixed) if policy.max_tokens else free
    scale = min(1.0, max(0, working) / _FULL_SIZE)
    # A summary needs some length to be of use at all, and more for a very long range.
    least = min(free // 12, policy.summary_tokens * 3 // 8)
    summary = max(int(policy.summary_tokens * scale), least, min(free // 64, 16_000))
    tail = min(int(policy.tail_tokens * scale), free // 3)
    headroom = max(int(_HEADROOM * min(1.0, free / _FULL_SIZE)), min(reply, free // 3))
    limit = window - summary - tail - headroom
    if policy.max_tokens:
        limit = min(limit, policy.max_tokens)
    return Budget(
        window=window,
        assumed=known is None,
        fixed=fixed,
        summary=summary,
        tail=tail,
        headroom=headroom,
        limit=limit,
        max_bytes=max_bytes,
    )

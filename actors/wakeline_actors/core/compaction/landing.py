"""Makes the record with which a finished compaction enters the context."""

from wakeline_actors.core.compaction.planner import size_after
from wakeline_actors.core.state import SessionState
from wakeline_journal.records import (
    CompactionDeclined,
    CompactionReady,
    Dropped,
    Summarized,
)
from wakeline_journal.records import Record


def land(state: SessionState, ready: CompactionReady, now: float) -> Record:
    conversation, compacting, cut = state.conversation, state.compacting, ready.cut
    if cut.generation != conversation.generation:
        return CompactionDeclined("stale", "the context was rewritten meanwhile")
    assert compacting.request
    after = conversation.estimate(conversation.fixed + size_after(state, cut, ready.summary)[0])
    facts = compacting.request.trigger, conversation.tokens, after, round(now - compacting.since, 1)
    if ready.summary is None:
        return Dropped(cut, ready.author, *facts)
    return Summarized(cut, ready.author, ready.summary, *facts)

"""Where a context is cut, from its records alone."""

import pytest

from tests.actors.core.rig import PureSession
from wakeline_actors.core.compaction.planner import plan
from wakeline_journal import records as kinds


def after_steps(count):
    session = PureSession(compaction=kinds.CompactionPolicy())
    session.say("The task")
    for step in range(1, count + 1):
        session.step(f"{step} " + "x" * 2000, tokens=500 * step)
    return session


@pytest.mark.parametrize("summary", ["So far.", None])
def test_a_cut_keeps_the_task_and_the_last_steps_whole(summary):
    session = after_steps(14)
    before, tokens = list(session.state.conversation.messages), session.state.conversation.tokens
    cut = plan(session.state, kinds.Trigger.LIMIT, summary=bool(summary))
    session.add(kinds.CompactionRequested(kinds.Trigger.LIMIT))
    session.add(kinds.CompactionReady(cut, "test", summary))
    session.next()

    after, tail = session.state.conversation, before[cut.messages :]
    assert tail[0].role == "assistant" and after.messages[-len(tail) :] == tail
    assert any("The task" in message.text for message in after.messages)
    assert after.tokens < tokens / 2
    assert session.last(kinds.Compacted).kind == ("summarized" if summary else "dropped")


def test_a_short_conversation_is_left_alone():
    declined = plan(after_steps(1).state, kinds.Trigger.BACKGROUND, summary=True)
    assert isinstance(declined, kinds.CompactionDeclined)

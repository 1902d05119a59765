"""The breaker's times, and the shares that subagents get."""

import pytest

from tests.actors.core.rig import PureSession
from wakeline_actors.core import breaker
from wakeline_actors.core.limits import OverBudget, subagent_limits, within_allowance
from wakeline_journal.records import Limits


def test_a_breaker_opens_at_the_third_failure_and_doubles_its_wait_up_to_a_cap():
    state, waits = breaker.CLOSED, []
    for _ in range(8):
        state = breaker.after_failure(state, 0, "down")
        waits.append(state.until)
    assert waits == [None, None, 60, 120, 240, 480, 900, 900]
    assert (breaker.allows(state, 899), breaker.allows(state, 900)) == (False, True)


def test_subagents_share_equally_what_the_run_has_left():
    session = PureSession(limits=Limits(tokens=1000, depth=2))
    session.say("first")
    session.reply("agent", "agent", "agent", tokens=100)
    share = subagent_limits(session.state, ways=3)
    assert (share.tokens, share.depth) == (300, 1)
    own = within_allowance(Limits(tokens=5000, depth=0, steps=7), share)
    assert (own.tokens, own.depth, own.steps) == (300, 0, 7)


@pytest.mark.parametrize("limits", [Limits(tokens=100), Limits(depth=0), Limits(children=0)])
def test_no_subagent_starts_when_there_is_nothing_to_share(limits):
    session = PureSession(limits=limits)
    session.say("first")
    session.reply("agent", tokens=100)
    with pytest.raises(OverBudget):
        subagent_limits(session.state, ways=1)

import os
from unittest import mock

import pytest

from tests.simulator.stories import tell
from wakeline_actors.session.appender import Appender
from wakeline_journal.storage.writes import Transaction

SEEDS = int(os.environ.get("WAKELINE_SEEDS", "200"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_promises_hold(seed):
    tell(seed)


def test_a_seed_tells_the_same_story_twice():
    one, two = tell(7), tell(7)
    assert one.effects
    assert (one.effects, one.acknowledged) == (two.effects, two.acknowledged)


def without_the_commit_before_a_tool():
    commit = Appender.commit

    async def unless_a_tool_starts(self):
        if not (self._entries and self._entries[-1].record.kind == "tool_started"):
            await commit(self)

    return mock.patch.object(Appender, "commit", unless_a_tool_starts)


def without_the_epoch_check():
    append = Transaction.append

    def at_any_epoch(self, batch):
        if row := self._rows.get(batch.claim.session):
            batch.claim.epoch = row.epoch
        return append(self, batch)

    return mock.patch.object(Transaction, "append", at_any_epoch)


def without_the_pairing_rule():
    """A cut may then fall between a call and its result."""
    return mock.patch("wakeline_actors.compactor.planner._may_begin_tail", lambda message: True)


@pytest.mark.parametrize(
    ("mutation", "complaint"),
    [
        (without_the_commit_before_a_tool, "before its start was durable"),
        (without_the_epoch_check, "a stale owner appended"),
        (without_the_pairing_rule, "a provider refused"),
    ],
)
def test_it_notices_a_missing_safeguard(mutation, complaint):
    def complains(seed):
        try:
            tell(seed)
        except ExceptionGroup as failure:
            return complaint in repr(failure)

    with mutation():
        assert any(map(complains, range(300)))

import functools
import os
from unittest import mock

import attrs
import pytest

from tests.simulator import stories
from tests.simulator.stories import tell
from wakeline_actors.core.compaction import inputs
from wakeline_actors.session.appender import Appender
from wakeline_actors.tools.recall import Recall
from wakeline_journal.records import KINDS, Decision, Fault, Need, Outcome, Stop, Trigger
from wakeline_journal.storage.writes import Transaction

USUAL_SEEDS = 200
SEEDS = int(os.environ.get("WAKELINE_SEEDS", USUAL_SEEDS))
VARIETIES = {
    "kind": set(KINDS),
    "trigger": set(Trigger),
    "fault": set(Fault),
    "stop": set(Stop),
    "need": set(Need),
    "decision": set(Decision),
    "outcome": set(Outcome) - {Outcome.WAITING},
    "rejects_output": {True, False},
}


@functools.cache
def varieties_in(seed):
    """Two tests ask, and the story is told once."""
    records = [record for journal in tell(seed).journals.values() for record in journal]
    return {(name, getattr(r, name)) for name in VARIETIES for r in records if hasattr(r, name)}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_promises_hold(seed):
    varieties_in(seed)  # it raises if a promise is broken


def test_the_usual_seeds_write_every_kind_of_record_in_every_variety():
    missing = {(name, value) for name, values in VARIETIES.items() for value in values}
    for seed in range(USUAL_SEEDS):
        if missing:
            missing -= varieties_in(seed)
    assert not missing


def test_a_seed_tells_the_same_story_twice():
    one, two = tell(7), tell(7)
    assert one.effects
    assert (one.effects, one.journals) == (two.effects, two.journals)


def test_a_survey_goes_on_after_failures_and_gives_a_line_for_each(monkeypatch, capsys):
    def fail_if_odd(seed):
        if seed % 2:
            try:
                raise ValueError("two\nlines")
            except ValueError as error:
                raise ExceptionGroup("in a nursery", [error]) from None

    monkeypatch.setattr(stories, "tell", fail_if_odd)
    monkeypatch.setattr(stories, "PROGRESS_SECONDS", 0)
    assert stories.main(["1", "4"]) == 1
    out, err = capsys.readouterr()
    first, second, total = out.splitlines()
    assert first.startswith("seed 1: ValueError: two lines (test_simulator.py:")
    assert second.startswith("seed 3: ")
    assert total.startswith("2 of 4 failed")
    assert "3 of 4, 2 failed" in err
    assert stories.main(["2"]) == 0


def test_a_survey_gives_up_on_a_story_that_hangs(monkeypatch, capsys):
    def spin(*_):
        while True:
            pass

    monkeypatch.setattr("wakeline_actors.session.actor.decide", spin)
    monkeypatch.setattr(stories, "HUNG_SECONDS", 0.05)
    assert stories.main(["1", "2"]) == 1
    assert capsys.readouterr().out.count("still running") == 2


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
    return mock.patch(
        "wakeline_actors.core.compaction.planner._may_begin_tail", lambda message: True
    )


def without_the_users_words():
    """The summary alone then stands for them."""
    return mock.patch("wakeline_actors.core.compaction.rewrite.inputs_of", lambda messages: [])


def without_the_room_for_inputs():
    def in_a_corner(said, current, room):
        return inputs.fit_inputs(said, current, attrs.evolve(room, share=room.share // 8))

    return mock.patch("wakeline_actors.core.compaction.planner.fit_inputs", in_a_corner)


def without_the_whole_of_a_long_result():
    said = Recall._author_and_text

    async def as_it_was_shown(self, record):
        return (
            ("tool result", record.text) if hasattr(record, "whole") else await said(self, record)
        )

    return mock.patch.object(Recall, "_author_and_text", as_it_was_shown)


def without_the_limits_on_spending():
    return mock.patch("wakeline_actors.core.limits.spending_limit", lambda state, run: None)


def without_the_policies():
    async def by_the_tool_alone(policies, approval, call):
        return approval

    return mock.patch("wakeline_actors.session.effects.checks.needs_approval", by_the_tool_alone)


@pytest.mark.parametrize(
    ("mutation", "complaint"),
    [
        (without_the_commit_before_a_tool, "before its start was durable"),
        (without_the_epoch_check, "a stale owner appended"),
        (without_the_pairing_rule, "a provider refused"),
        (without_the_users_words, "inputs that fit were cut"),
        (without_the_room_for_inputs, "inputs that fit were cut"),
        (without_the_whole_of_a_long_result, "recall does not read it"),
        (without_the_limits_on_spending, "past the limit"),
        (without_the_policies, "got past its guards"),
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

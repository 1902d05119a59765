"""What must hold when a story is over, whatever happened in it."""

import collections
import itertools
import re

from tests.rig import of_kind
from wakeline.debugging import replay
from wakeline.keeping import verify
from wakeline_actors.session.fold import apply
from wakeline_actors.session.loading import load
from wakeline_actors.session.state import SessionState


async def check(world, runtime):
    assert not world.violations, world.violations[0]
    assert max(world.effects.values(), default=0) <= 1, "a side effect repeated"
    refusals = [reason for model in world.models for reason in model.refusals]
    invalid = [r for r in refusals if not re.search("too long|context (window|length)", r)]
    assert not invalid, f"a provider refused a request: {invalid[0]}"
    assert not [found async for found in verify(runtime.journal) if found.problem]
    infos = await runtime.sessions(limit=1000)
    journals = {info.id: await runtime.session(info.id).records() for info in infos}
    for name, records in journals.items():
        own = records[max([0, *(r.seq for r in of_kind(records, "forked"))]) :]
        runs_end_once_and_never_interleave(records)
        every_call_has_one_result(records)
        every_attempt_is_accounted_for_once(own)
        every_compaction_ends_between_steps(records)
        children_are_started_once(own, name, infos)
        only_approved_calls_ran(world, name, records)
        await caches_agree_with_the_records(runtime, name, records)
        assert (await replay(runtime.journal, name)).exact, "a request cannot be rebuilt"
        if name not in world.deleted:
            no_message_is_lost_or_doubled(own, world.acknowledged[name])
    for follower in (each for each in world.followed if each.session not in world.deleted):
        records = journals.get(follower.session, [])
        assert follower.seen == (records if follower.is_live else records[: len(follower.seen)])
    assert {name for name, ids in world.acknowledged.items() if ids} <= {*journals, *world.deleted}


def no_message_is_lost_or_doubled(records, acknowledged):
    arrived = collections.Counter(r.id for r in of_kind(records, "input_received", "input_refused"))
    assert all(arrived[id] == 1 for id in [*acknowledged, *arrived]), "a message: lost or doubled"
    assert all(acknowledged.get(r.id, r.text) == r.text for r in of_kind(records, "input_received"))
    admitted = [record.input for record in of_kind(records, "run_started", "steered")]
    assert sorted(admitted) == [
        r.seq for r in of_kind(records, "input_received", "retry_requested")
    ]


def runs_end_once_and_never_interleave(records):
    kinds = [record.kind for record in of_kind(records, "run_started", "run_ended")]
    assert kinds == ["run_started", "run_ended"] * (len(kinds) // 2)


def every_call_has_one_result(records):
    replies = [r for r in of_kind(records, "model_returned") if r.purpose == "reply"]
    calls = [part.id for reply in replies for part in reply.parts if hasattr(part, "arguments")]
    assert calls == list(range(1, len(calls) + 1))
    assert sorted(record.call for record in of_kind(records, "tool_returned")) == calls


def every_attempt_is_accounted_for_once(records):
    attempts = [record.seq for record in of_kind(records, "model_called")]
    for kinds in ("model_returned", "model_failed"), ("rent",), ("shape",):
        assert sorted(record.attempt for record in of_kind(records, *kinds)) == attempts, kinds
    noted = collections.Counter(record.about for record in of_kind(records, "note"))
    wanted = of_kind(records, "run_ended", "tool_returned")
    closing = itertools.takewhile(lambda r: r.kind in ("tool_returned", "run_ended"), records)
    by_the_fork = {record.seq for record in closing}
    assert noted == {record.seq: 1 for record in wanted if record.seq not in by_the_fork}


def every_compaction_ends_between_steps(records):
    state = SessionState()
    for record in records:
        if record.kind in ("summarized", "dropped"):
            assert not (state.attempt or state.calls), "a compaction landed in mid-step"
        apply(state, record)
    assert state.compacting.request is None


def children_are_started_once(records, name, infos):
    started = [record.session for record in of_kind(records, "child_started")]
    assert len(set(started)) == len(started)
    assert {info.id for info in infos if info.parent == name} <= set(started)


def only_approved_calls_ran(world, name, records):
    nonce = of_kind(records, "session_opened", "forked")[-1].nonce
    approved = {r.request for r in of_kind(records, "decided") if r.decision == "approved"}
    allowed = {r.call for r in of_kind(records, "decision_requested") if r.seq in approved}
    assert {call for _, key, call in world.guarded_runs if key.startswith(nonce)} <= allowed


async def caches_agree_with_the_records(runtime, name, records):
    state = SessionState()
    for record in records:
        apply(state, record)
    assert await load(runtime.journal, name) == state, "a snapshot differs from the fold"
    assert (await runtime.session(name).info()).overview.tally == state.tally

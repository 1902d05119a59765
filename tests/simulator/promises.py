"""What must hold when a story is over, whatever happened in it."""

import collections
import hashlib
import itertools
import re

from tests.rig import of_kind
from tests.simulator import spending, words
from tests.simulator.guards import REFUSED, redacted
from tests.simulator.model import OUTPUTS
from tests.simulator.plot import PRIVATE, SECRET
from wakeline.debugging import replay
from wakeline.keeping import verify
from wakeline_actors.core.fold import apply
from wakeline_actors.core.state import SessionState
from wakeline_actors.sanitize import MASK
from wakeline_actors.session.replay import load
from wakeline_journal.records import codec

UNFORESEEABLE = re.compile(
    "too long|context (window|length)|Too much media|Too many images|does not support image"
)
"""The refusals by which a runtime learns what it was not told of a model."""


async def check(world, runtime):
    assert not world.violations, world.violations[0]
    repeated = [effects for effects in world.effects.values() if len(effects) > 1]
    assert not any("once" in effects for effects in repeated), "a side effect repeated"
    refusals = [reason for model in world.models for reason in model.refusals]
    invalid = [reason for reason in refusals if not UNFORESEEABLE.search(reason)]
    assert not invalid, f"a provider refused a request: {invalid[0]}"
    problems = [found.problem async for found in verify(runtime.journal) if found.problem]
    assert not problems, problems[0]
    infos = await runtime.sessions(limit=1000)
    world.journals = {info.id: await runtime.session(info.id).records() for info in infos}
    for info in infos:
        try:
            await check_session(world, runtime.journal, info, infos)
        except AssertionError as broken:
            broken.add_note(f"session {info.id}")
            raise
    for follower in (each for each in world.followed if each.session not in world.deleted):
        records = world.journals.get(follower.session, [])
        assert follower.seen == (records if follower.is_live else records[: len(follower.seen)])
    written_to = {name for name, ids in world.acknowledged.items() if ids}
    assert written_to <= {*world.journals, *world.deleted}, "a session was lost"


async def check_session(world, journal, info, infos):
    name, records = info.id, world.journals[info.id]
    own = records[max([0, *(r.seq for r in of_kind(records, "forked"))]) :]
    runs_end_once_and_never_interleave(records)
    every_call_has_one_result(records)
    every_attempt_is_accounted_for_once(own)
    every_record_is_noted_once(own, world.subscribers)
    children_are_started_once(own, name, infos)
    only_approved_calls_ran(world, records)
    only_fitting_answers_complete_a_run(records)
    spending.costs_are_exact_or_unknown(own)
    spending.runs_keep_to_their_limits(records)
    state = fold_through_compactions(records)
    words.handles_lead_to_their_records(records)
    await words.all_that_left_can_be_recalled(journal, info, records, state)
    await nothing_masked_is_stored(journal, records)
    assert await load(journal, info.incarnation) == state, "a snapshot differs from the fold"
    assert info.overview.tally == state.tally, "the listed totals differ from the fold"
    assert (await replay(journal, name)).exact, "a request cannot be rebuilt"
    if name not in world.deleted:
        no_message_is_lost_or_doubled(own, world.acknowledged[name])
        messages_arrive_as_the_hooks_leave_them(own, world.acknowledged[name])


def no_message_is_lost_or_doubled(records, acknowledged):
    arrived = collections.Counter(r.id for r in of_kind(records, "input_received", "input_refused"))
    assert all(arrived[id] == 1 for id in [*acknowledged, *arrived]), "a message: lost or doubled"
    admitted = [record.input for record in of_kind(records, "run_started", "steered")]
    assert sorted(admitted) == [
        r.seq for r in of_kind(records, "input_received", "retry_requested")
    ]


def messages_arrive_as_the_hooks_leave_them(records, acknowledged):
    for record in of_kind(records, "input_received", "input_refused"):
        if not (sent := acknowledged.get(record.id)):
            continue
        is_refused = record.kind == "input_refused"
        if is_refused and "cancelled while held" in record.reason:
            assert record.id in {each.run for each in of_kind(records, "cancel_requested")}
            continue
        assert is_refused == sent["text"].startswith(REFUSED), "a hook was not obeyed"
        if not is_refused:
            assert record.text == redacted(sent["text"].replace(SECRET, MASK))
            assert (record.source, record.pinned) == (sent["source"], sent["pinned"])
            digests = [hashlib.sha256(each.data).hexdigest() for each in sent["attachments"]]
            assert [item.blob for item in record.media] == digests, "an attachment was lost"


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


def every_record_is_noted_once(records, subscribers):
    closing = itertools.takewhile(lambda r: r.kind in ("tool_returned", "run_ended"), records)
    since_the_fork = records[len(list(closing)) :]
    wanted = [
        (each.name, r.seq) for each in subscribers for r in of_kind(since_the_fork, *each.kinds)
    ]
    assert sorted((note.by, note.about) for note in of_kind(records, "note")) == sorted(wanted)


def fold_through_compactions(records):
    """Each one ends, lands between steps, and keeps the user's words."""
    state, watcher = SessionState(), words.Words(records)
    for record in records:
        if record.kind in ("summarized", "dropped"):
            assert not (state.attempt or state.calls), "a compaction landed in mid-step"
        watcher.before(state, record)
        apply(state, record)
        watcher.after(state, record)
    assert state.compacting.request is None, "a compaction never ended"
    return state


def children_are_started_once(records, name, infos):
    started = [record.session for record in of_kind(records, "child_started")]
    assert len(set(started)) == len(started)
    assert {info.id for info in infos if info.parent == name} <= set(started)


def only_approved_calls_ran(world, records):
    nonce = of_kind(records, "session_opened", "forked")[-1].nonce
    approved = {r.request for r in of_kind(records, "decided") if r.decision == "approved"}
    allowed = {r.call for r in of_kind(records, "decision_requested") if r.seq in approved}
    ran = {call for key, call in world.guarded_runs if key.startswith(nonce)}
    assert ran <= allowed, "a call ran without its approval"


def only_fitting_answers_complete_a_run(records):
    """One that does not fit is sent back exactly as often as the limit says."""
    for record in of_kind(records, "agent_defined", "run_started", "prompted", "run_ended"):
        match record.kind:
            case "agent_defined":
                definition = record.definition
            case "run_started":
                rejections = 0
            case "prompted" if record.rejects_output:
                rejections += 1
                assert rejections <= definition.limits.output_retries, "too many output retries"
            case "run_ended" if "did not fit the output type" in record.reason:
                assert rejections == definition.limits.output_retries, "too few output retries"
            case "run_ended" if record.outcome == "completed" and definition.output:
                answer = "".join(getattr(p, "text", "") for p in records[record.reply - 1].parts)
                assert answer in OUTPUTS, f"a run completed on an answer that is unfit: {answer!r}"


async def nothing_masked_is_stored(journal, records):
    wholes = {record.whole for record in of_kind(records, "tool_returned") if record.whole}
    stored = b"".join([codec.encode(records), *[await journal.blob(each) for each in wholes]])
    assert SECRET.encode() not in stored, "a secret was stored"
    assert PRIVATE.encode() not in stored, "what a hook took out was stored"

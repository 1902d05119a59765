"""What a session does next, from its records alone."""

import subprocess
import sys

import msgspec
import pytest

from tests.actors.core.rig import PureSession
from wakeline_actors.core import decide as actions
from wakeline_actors.core.builders import MAY_HAVE_RUN
from wakeline_actors.core.fold import apply
from wakeline_actors.core.state import SessionState
from wakeline_journal import records as kinds
from wakeline_journal.records import Decision, Limits, Need, Outcome


def asked(**definition):
    session = PureSession(**definition)
    session.say("first")
    return session


def test_the_core_loads_without_a_loop_or_a_database():
    program = "import sys; from wakeline_actors.core import decide, fold; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"trio", "asyncio", "apsw", "psycopg"} & set(loaded)


def test_a_turn_goes_from_rest_through_a_call_to_its_answer():
    session = PureSession()
    assert session.next() == actions.Rest()
    session.say("first")
    assert session.next() == actions.CallModel()
    [call] = session.reply("pay")
    assert isinstance(session.next(), actions.CheckCall)
    session.add(kinds.CallChecked(call))
    assert session.next() == actions.RunCalls()
    session.add(kinds.ToolStarted(call, "pay"))
    session.add(kinds.ToolReturned(call, "paid"))
    assert session.next() == actions.CallModel()
    session.reply(text="Done.")
    assert session.next().answer.text == "Done."


def test_an_attempt_that_has_no_end_was_cut_off_and_is_made_again():
    session = asked()
    called = session.call_model()
    assert session.next() == actions.CallModel()
    failed = session.last(kinds.ModelFailed)
    assert (failed.attempt, failed.fault) == (called.seq, kinds.Fault.INTERRUPTED)


def test_a_started_call_is_recovered_before_any_other_runs():
    session = asked()
    first, second = session.reply("pay", "mail")
    session.add(kinds.CallChecked(first))
    session.add(kinds.CallChecked(second))
    session.add(kinds.ToolStarted(first, "pay"))
    assert session.next() == actions.RecoverCalls([session.state.calls[0]])


@pytest.mark.parametrize(
    ("readonly", "together"),
    [("rrw", [1, 2]), ("wrr", [1]), ("rwr", [1]), ("rrr", [1, 2, 3])],
)
def test_only_a_row_of_readonly_calls_runs_together(readonly, together):
    session = asked()
    for call, mode in zip(session.reply(*readonly), readonly, strict=True):
        session.add(kinds.CallChecked(call, readonly=mode == "r"))
    assert [each.call.id for each in actions.runnable(session.state.calls)] == together


def test_a_wait_is_announced_once_and_ends_at_its_expiry():
    session = asked()
    [call] = session.reply("pay")
    request = session.add(
        kinds.DecisionRequested(call=call, need=Need.APPROVAL, tool="pay", arguments={}, expires=60)
    )
    assert session.next() == actions.Rest(until=60)
    session.now = 59
    assert session.next() == actions.Rest(until=60)
    assert session.records[request.seq :] == [session.last(kinds.RunWaiting)]
    session.now = 60
    assert session.next().decided.decision is Decision.EXPIRED


def test_a_cancel_says_of_each_call_whether_it_may_have_run():
    session = asked()
    first, _ = session.reply("pay", "mail")
    session.add(kinds.CallChecked(first))
    session.add(kinds.ToolStarted(first, "pay"))
    session.add(kinds.CancelRequested("first"))
    assert session.next() == actions.EndRun(Outcome.CANCELLED)
    started, unstarted = (record.text for record in session.records[-2:])
    assert started.endswith(MAY_HAVE_RUN) and unstarted.endswith("It was not run.")


def test_a_steer_waits_for_the_step_and_a_message_for_the_run():
    session = asked()
    [call] = session.reply("read")
    session.say("later")
    session.say("steer", lane=kinds.Lane.NEXT_STEP)
    assert isinstance(session.next(), actions.CheckCall)
    session.add(kinds.ToolReturned(call, "result"))
    session.next()
    *_, step, steer = session.state.conversation.messages
    assert (step.results[0].text, steer.text) == ("result", "steer")
    assert [each.id for each in session.state.queued] == ["later"]


@pytest.mark.parametrize(
    ("limits", "steps", "reason"),
    [(Limits(steps=3), 3, "3 steps"), (Limits(tokens=150), 2, "200 tokens")],
)
def test_a_limit_is_checked_before_spending(limits, steps, reason):
    session = asked(limits=limits)
    for number in range(steps):
        assert session.next() == actions.CallModel()
        session.step(str(number))
    ending = session.next()
    assert ending.outcome is Outcome.LIMIT and reason in ending.reason


def test_a_money_limit_waits_for_the_last_cost():
    session = asked(limits=Limits(cost=1))
    session.step()
    assert session.next() == actions.AwaitMeter()
    attempt = session.last(kinds.ModelCalled).seq
    session.add(kinds.Rent(attempt, "model", cost=kinds.Money(1)))
    assert session.next().outcome is Outcome.LIMIT


@pytest.mark.parametrize(
    ("stop", "outcome"), [(kinds.Stop.LENGTH, Outcome.LIMIT), (kinds.Stop.REFUSAL, Outcome.FAILED)]
)
def test_a_reply_that_did_not_end_well_is_no_answer(stop, outcome):
    session = asked()
    session.reply(text="Half", stop=stop)
    assert session.next().outcome is outcome


def test_a_full_window_asks_the_compactor_and_waits_for_it():
    session = asked(compaction=kinds.CompactionPolicy())
    while session.next() == actions.CallModel():
        steps = session.state.run.steps + 1
        session.step(f"{steps} " + "x" * 4000, tokens=1000 * steps)
    assert session.next() == actions.AwaitCompactor()
    assert 5000 < session.last(kinds.CompactionRequested).tokens <= 10_000


def test_a_snapshot_at_any_record_leads_to_the_same_state():
    session = asked()
    session.step()
    session.say("steer", lane=kinds.Lane.NEXT_STEP)
    session.reply("pay", "mail")
    state = SessionState()
    for record in session.records:
        state = msgspec.json.decode(msgspec.json.encode(state), type=SessionState)
        apply(state, record)
    assert state == session.state

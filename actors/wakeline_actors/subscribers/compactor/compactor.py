"""The subscriber that answers each `compaction_requested`, beside the session's own work.

A summary is all or nothing. Each failure counts against the session's breaker; while that is
open and the window is full, the same cut is made with no summary.
"""

import trio

from wakeline_actors.callbacks import native
from wakeline_actors.core import breaker
from wakeline_actors.core.builders import interrupted
from wakeline_actors.core.compaction.budget import budget_of, policy_of
from wakeline_actors.core.compaction.planner import URGENT, frees_enough, plan, size_after
from wakeline_actors.core.compaction.summary import Rejected
from wakeline_actors.core.compaction.triggers import COMPACTOR
from wakeline_actors.core.state import SessionState
from wakeline_actors.subscribers.compactor.port import CompactorPort
from wakeline_actors.subscribers.compactor.strategies import Span
from wakeline_actors.subscribers.compactor.summarizer import CannotAsk, Summarizer
from wakeline_journal.records import (
    BreakerChanged,
    CompactionDeclined,
    CompactionReady,
    CompactionRequested,
    Cut,
    Record,
    SummaryRejected,
    Trigger,
)

_CUSTOM_SECONDS = 600


class Compactor:
    """Makes the cut that the core plans, and gets a summary for it."""

    name = COMPACTOR
    kinds = (CompactionRequested,)

    @native
    async def react(self, session: CompactorPort, record: Record) -> Record | None:
        compacting = session.state.compacting
        if compacting.attempt:  # a crash cut it off
            session.append(interrupted(compacting.attempt.called))
        request = compacting.request
        if request is None or request.seq != record.seq or compacting.ready:
            return None
        if session.state.definition:
            await session.follow_models()
        return await _compact(session, request.trigger)


async def _compact(session: CompactorPort, trigger: Trigger) -> Record:
    state = session.state
    strategy, health = policy_of(state).strategy, state.breakers.get(COMPACTOR, breaker.CLOSED)
    if strategy in ("sliding_window", "token_budget"):
        return _drop(session, trigger, strategy)
    if trigger is not Trigger.MANUAL and not breaker.allows(health, session.now()):
        return _drop(session, trigger, "the last resort: summaries are failing")
    cut = plan(state, trigger, summary=True)
    if isinstance(cut, CompactionDeclined) and trigger not in URGENT:
        return cut
    if isinstance(cut, CompactionDeclined) or cut.messages <= state.conversation.past.messages:
        return _drop(session, trigger, "the last resort: no summary would help")
    try:
        ready = await _summarize(session, cut, trigger, health.failures)
    except CannotAsk as obstacle:
        if obstacle.args[0] == "no_model" and trigger in URGENT and _must_drop(session, trigger):
            return _drop(session, trigger, "the last resort: no model can be reached")
        if obstacle.args[0] == "limit" and trigger in URGENT and state.run and not state.run.steps:
            return _drop(session, trigger, "the last resort: no run can afford a summary")
        return CompactionDeclined(*obstacle.args)
    except Rejected as rejection:
        reason = session.mask(str(rejection))
        failed = breaker.after_failure(health, session.now(), reason)
        session.append(BreakerChanged(COMPACTOR, failed))
        return SummaryRejected(reason)
    if health.failures:
        session.append(BreakerChanged(COMPACTOR, breaker.CLOSED))
    return ready


def _must_drop(session: CompactorPort, trigger: Trigger) -> bool:
    """If it is the session's own model that is down, the history can wait for a summary."""
    return trigger is Trigger.OVERFLOW or policy_of(session.state).own_model


def _drop(session: CompactorPort, trigger: Trigger, author: str) -> Record:
    cut = plan(session.state, trigger, summary=False)
    return cut if isinstance(cut, CompactionDeclined) else CompactionReady(cut, author)


async def _summarize(
    session: CompactorPort, cut: Cut, trigger: Trigger, failures: int
) -> CompactionReady:
    state = session.state
    author, most = policy_of(state).strategy, _longest_summary(state, cut)
    if author.startswith("custom:"):
        text = await _custom(session, cut)
    else:
        summarizer = Summarizer(session, cut, most * 3 // 2)
        text = await summarizer.write(failures)
        author = summarizer.author
    if state.conversation.generation != cut.generation:
        raise CannotAsk("stale")
    if len(text) <= most and frees_enough(state, cut, text):
        return CompactionReady(cut, author, text)
    if len(text) <= most and trigger is Trigger.BACKGROUND:
        raise CannotAsk("too_early", "a summary of this length needs more history to replace")
    raise Rejected(f"it frees too little, at {len(text):,} characters")


def _longest_summary(state: SessionState, cut: Cut) -> int:
    """In characters: twice what is asked for, or half of the room that the cut leaves."""
    budget, per_token = budget_of(state), state.conversation.chars_per_token
    rest = size_after(state, cut, "")[0]
    return int(max(budget.summary * 2 * per_token, (budget.room * per_token - rest) / 2))


async def _custom(session: CompactorPort, cut: Cut) -> str:
    conversation = session.state.conversation
    messages = conversation.messages[conversation.past.messages : cut.messages]
    span = Span(
        session=session.id,
        messages=messages,
        earlier=conversation.past.summary,
        tokens=budget_of(session.state).summary,
    )
    try:
        with trio.fail_after(_CUSTOM_SECONDS):
            text = await session.ask_strategy(span)
    except Exception as error:
        raise Rejected(f"the strategy raised {type(error).__name__}: {error}") from error
    if not isinstance(text, str) or not text.strip():
        raise Rejected("it was empty")
    return session.mask(text)

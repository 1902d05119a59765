"""Plays a session's conversation again, on the real fold and planner, with made-up attempts."""

import math

import attrs
import msgspec

from wakeline.debugging.cache_model import CacheModel, Prefix
from wakeline_actors.core.compaction import summary
from wakeline_actors.core.compaction.budget import ASSUMED_WINDOW
from wakeline_actors.core.compaction.budget import budget_of
from wakeline_actors.core.compaction.budget import policy_of
from wakeline_actors.core.compaction.budget import window_of
from wakeline_actors.core.compaction.landing import land
from wakeline_actors.core.compaction.planner import URGENT
from wakeline_actors.core.compaction.planner import plan
from wakeline_actors.core.compaction.triggers import due_trigger
from wakeline_actors.subscribers.meter.meter import Meter
from wakeline_actors.subscribers.meter.prices import Pricing
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.core.conversation import CHARS_PER_TOKEN
from wakeline_actors.core.conversation import weight
from wakeline_actors.session.fold import apply
from wakeline_actors.core.state import Attempt
from wakeline_actors.core.state import SessionState
from wakeline_actors.tools.results import cap
from wakeline_actors.subscribers.tracer.misses import explain_miss
from wakeline_actors.subscribers.tracer.misses import what_moved
from wakeline_journal.records import accounts, compaction
from wakeline_journal.records import (
    BreakerChanged,
    Measure,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
)
from wakeline_journal.records import ToolReturned
from wakeline_journal.records import (
    CompactionDeclined,
    CompactionReady,
    CompactionRequested,
    Cut,
    Trigger,
)
from wakeline_journal.records import Fault, Usage
from wakeline_journal.records import CompactionPolicy, Definition, Target
from wakeline_journal.records import Record
from wakeline_journal.records import AgentDefined, Forked

replace = msgspec.structs.replace

_MADE_AFRESH = (
    ModelCalled,
    BreakerChanged,
    accounts.Rent,
    accounts.Shape,
    compaction.CompactionRequested,
    compaction.CompactionReady,
    compaction.CompactionDeclined,
    compaction.SummaryRejected,
    compaction.Dropped,
    compaction.Summarized,
)


@attrs.frozen
class Scenario:
    """How a session might have been set up. What is left out stays as it was."""

    target: Target | None = None
    window: int | None = None
    policy: CompactionPolicy | None = None
    compacts: bool = True

    def define(self, was: Definition) -> Definition:
        policy = (self.policy or was.compaction) if self.compacts else None
        own_model = bool(policy and policy.own_model)
        chain = [self.target] if self.target else [was.targets[index] for index in was.chain]
        chain = [replace(each, window=self.window or each.window) for each in chain]
        targets = *chain, *was.targets[-1:] * own_model
        envelopes = was.envelopes[:1] * len(targets)
        return replace(was, targets=targets, envelopes=envelopes, compaction=policy)


class Simulation:
    """It is also the meter's view of the session. Its own records share the seq of a real one."""

    def __init__(
        self, id: str, real: SessionState, scenario: Scenario, pricing: Pricing, summary_chars: int
    ) -> None:
        self.id, self.state, self.context = id, SessionState(), real.context
        self.compactions = self.overflows = self.peak = 0
        self._real = real
        self._scenario = scenario
        self._pricing = pricing
        self._cache = CacheModel()
        self._per_char = 1 / CHARS_PER_TOKEN
        self._summary_chars = summary_chars
        self._by_hand = False
        self._time = 0.0

    def take(self, record: Record) -> None:
        """`real` is as it was just before the record."""
        match record:
            case AgentDefined():
                apply(
                    self.state, replace(record, definition=self._scenario.define(record.definition))
                )
            case ModelReturned() | ModelFailed():
                if record.purpose == "reply" and self._real.attempt:
                    self._attempt(self._real.attempt, record)
            case ModelSwitched() if self._scenario.target:
                pass
            case ToolReturned():
                apply(self.state, self._capped(record))
            case CompactionRequested(trigger=Trigger.MANUAL):
                self._by_hand = self._scenario.compacts and self._scenario.policy is None
            case Forked():
                self.compactions = self.overflows = self.peak = 0
                apply(self.state, record)
            case _ if not isinstance(record, _MADE_AFRESH):
                apply(self.state, record)

    def _write(self, record: Record) -> None:
        apply(self.state, replace(record, seq=self.state.seq, time=self._time))

    def _capped(self, result: ToolReturned) -> ToolReturned:
        """A smaller window leaves less room for each result."""
        window, was = (window_of(s, s.target) or ASSUMED_WINDOW for s in (self.state, self._real))
        if window >= was:
            return result
        limit = max(500, window // max(2, len(self.state.calls)))
        return replace(result, text=cap(result.text, limit, result.seq, recall=True))

    def _attempt(self, real: Attempt, ended: ModelReturned | ModelFailed) -> None:
        usage, self._time = ended.usage, real.called.time
        if isinstance(ended, ModelFailed) and not (usage and usage.total):
            return
        if not (self._scenario.target or self._scenario.window):
            self.state.compacting.windows = dict(self._real.compacting.windows)
        if usage and self._missed_for_no_reason(real, ended):
            self._cache.shorten(usage.cache_read)
        self._make_room()
        if usage and usage.input:
            self._per_char = usage.input / max(1, real.chars)
        if isinstance(ended, ModelReturned):
            guess = math.ceil(weight(AssistantMessage(0, ended.parts)) / CHARS_PER_TOKEN)
            ended = replace(ended, context=None, bill=None, tier=None)
        else:
            guess, ended = 0, replace(ended, fault=Fault.RETRYABLE)
        self.state.seq = ended.attempt
        self._send(ended, self.state.target, self._tokens(), usage.output if usage else guess)

    def _missed_for_no_reason(self, real: Attempt, ended: ModelReturned | ModelFailed) -> bool:
        """No rule would predict such a miss, and no other setup is known to avoid it."""
        if not (real.baseline and isinstance(ended, ModelReturned)):
            return False
        moved = what_moved(real.baseline, real, self._real.conversation.messages)
        counted = attrs.evolve(real, counted=ended.context or (ended.usage or Usage()).input)
        miss = explain_miss(real.baseline, counted, ended, moved, self._pricing)
        return miss is not None and miss.cause is accounts.Cause.PREFIX_UNCHANGED

    def _tokens(self, chars: int | None = None) -> int:
        conversation = self.state.conversation
        chars = conversation.fixed + conversation.chars if chars is None else chars
        return round(chars * self._per_char)

    def _send(
        self,
        ended: ModelReturned | ModelFailed,
        index: int,
        tokens: int,
        output: int,
        *,
        alone: bool = False,
    ) -> None:
        state = self.state
        assert state.definition
        target, purpose = state.definition.targets[index], ended.purpose
        usage = Usage(tokens) if alone else self._cache.serve(target, self._prefix(), tokens)
        sizes = 0, tokens, Measure(0, ""), state.conversation.generation
        self._write(ModelCalled(target.label, "", "", *sizes, index, purpose=purpose, alone=alone))
        ended = replace(ended, attempt=state.seq, usage=replace(usage, output=output))
        apply(state, replace(ended, seq=ended.seq or state.seq))
        rent = Meter(self._pricing).react(self, ended)
        assert rent
        self._write(rent)
        state.untraced.clear()
        self.peak = max(self.peak, tokens)
        self.overflows += tokens > (window_of(state, index) or math.inf)

    def _prefix(self) -> Prefix:
        conversation, definition = self.state.conversation, self.state.definition
        head = definition and definition.blobs
        fixed = self._tokens(conversation.fixed)
        return Prefix(self._time, head, fixed, conversation.generation, self._tokens())

    def _make_room(self) -> None:
        state, run = self.state, self.state.run
        policy = state.definition and state.definition.compaction
        if self._by_hand:
            self._by_hand = False
            self._compact(Trigger.MANUAL)
        if (
            policy
            and run
            and (trigger := due_trigger(state, run, policy, budget_of(state), self._time))
        ):
            self._compact(trigger)

    def _compact(self, trigger: Trigger) -> None:
        state = self.state
        self._write(CompactionRequested(trigger))
        summarizes = policy_of(state).strategy not in ("sliding_window", "token_budget")
        cut = plan(state, trigger, summary=summarizes)
        if summarizes and isinstance(cut, CompactionDeclined) and trigger in URGENT:
            cut, summarizes = plan(state, trigger, summary=False), False
        if isinstance(cut, CompactionDeclined):
            return self._write(cut)
        ready = CompactionReady(cut, "", self._summarize(cut) if summarizes else None)
        self._write(land(state, ready, self._time))
        self.compactions += 1

    def _summarize(self, cut: Cut) -> str:
        state, budget, policy = self.state, budget_of(self.state), policy_of(self.state)
        assert state.definition
        allowed = int(budget.summary * state.conversation.chars_per_token)
        text = "x" * max(1, min(self._summary_chars or allowed // 2, allowed))
        if policy.strategy.startswith("custom:"):
            return text
        asked = len(summary.instruction(policy.sections or summary.SECTIONS, budget.summary))
        tokens = self._tokens() + self._tokens(asked)
        fits = tokens + max(budget.summary, budget.headroom) <= budget.window
        alone = policy.own_model or bool(state.definition.output) or not fits
        if alone:
            covered = state.conversation.messages[state.conversation.past.messages : cut.messages]
            flat = sum(map(len, summary.pieces(covered, 2**62)))
            tokens = self._tokens(flat + asked + len(state.conversation.past.summary))
        index = len(state.definition.targets) - 1 if policy.own_model else state.target
        returned = ModelReturned(0, (), purpose="summary")
        self._send(returned, index, tokens, self._tokens(len(text)), alone=alone)
        return text

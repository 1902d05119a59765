"""Plays a session's conversation again, on the real fold and compactor, with made-up attempts."""

import math
from collections.abc import Iterable

import attrs
import msgspec

from wakeline.debugging.cache_model import CachedPrefix, CacheModel
from wakeline_actors.core.compaction import summary
from wakeline_actors.core.compaction.budget import budget_of, policy_of, window_of
from wakeline_actors.core.compaction.planner import land
from wakeline_actors.core.conversation import CHARS_PER_TOKEN, weight
from wakeline_actors.core.decide import Write, make_room
from wakeline_actors.core.fold import apply
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.core.results import RESULT_CAP, cap, result_cap
from wakeline_actors.core.state import Attempt, SessionState
from wakeline_actors.model.requests import Ask
from wakeline_actors.subscribers.compactor.compactor import Compactor
from wakeline_actors.subscribers.compactor.port import NextAttempt
from wakeline_actors.subscribers.compactor.strategies import Span
from wakeline_actors.subscribers.meter.meter import Meter
from wakeline_actors.subscribers.meter.prices import Pricing
from wakeline_actors.subscribers.tracer.misses import explain_miss, what_moved
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    AccountRecord,
    AgentDefined,
    AttemptEnded,
    BreakerChanged,
    Cause,
    CompactionPolicy,
    CompactionReady,
    CompactionRecord,
    CompactionRequested,
    Definition,
    Fault,
    Forked,
    Measure,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
    Record,
    Target,
    Text,
    ToolReturned,
    Trigger,
    Usage,
)
from wakeline_journal.session_info import Incarnation

replace = msgspec.structs.replace

_MADE_AFRESH = ModelCalled | BreakerChanged | AccountRecord | CompactionRecord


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
        targets = (*chain, *was.targets[-1:]) if own_model else tuple(chain)
        envelopes = was.envelopes[:1] * len(targets)
        return replace(was, targets=targets, envelopes=envelopes, compaction=policy)


@attrs.define(kw_only=True)
class Simulation:
    """Simulates a session under one scenario.

    It serves as the port of the real meter and the real compactor.

    Records refer to each other by seq, so one that it makes up shares the seq of a real one.
    """

    _journal: Journal
    _session: Incarnation
    _real: SessionState
    _scenario: Scenario
    _pricing: Pricing
    _summary_chars: int
    state: SessionState = attrs.field(factory=SessionState)
    compactions: int = 0
    overflows: int = 0
    peak: int = 0
    _cache: CacheModel = attrs.field(factory=CacheModel)
    _per_char: float = 1 / CHARS_PER_TOKEN
    _by_hand: bool = False
    _time: float = 0.0

    async def take(self, record: Record) -> None:
        """Apply one recorded record. The real state must be as it was just before that record."""
        match record:
            case AgentDefined():
                apply(
                    self.state, replace(record, definition=self._scenario.define(record.definition))
                )
            case ModelReturned() | ModelFailed():
                if record.purpose == "reply" and self._real.attempt:
                    await self._attempt(self._real.attempt, record)
            case ModelSwitched() if self._scenario.target:
                pass
            case ToolReturned():
                apply(self.state, await self._capped(record))
            case CompactionRequested(trigger=Trigger.MANUAL):
                self._by_hand = self._scenario.compacts and self._scenario.policy is None
            case Forked():
                self.compactions = self.overflows = self.peak = 0
                apply(self.state, record)
            case _ if not isinstance(record, _MADE_AFRESH):
                apply(self.state, record)

    async def _capped(self, result: ToolReturned) -> ToolReturned:
        """Cap a result again, since the window and the policy decide how much of it fits."""
        most = max(RESULT_CAP, len(result.text))
        limit, was = result_cap(self.state, most), result_cap(self._real, most)
        text = result.text
        if limit > was and result.whole and len(text) >= was:
            text = (await self._journal.blob(result.whole, self._session)).decode()
        elif limit >= was:
            return result
        return replace(result, text=cap(text, limit, result.seq, recall=self.state.can_recall))

    async def _attempt(self, real: Attempt, ended: AttemptEnded) -> None:
        usage, self._time = ended.usage, real.called.time
        if isinstance(ended, ModelFailed) and not (usage and usage.total):
            return
        if not (self._scenario.target or self._scenario.window):
            self.state.compacting.windows = dict(self._real.compacting.windows)
        if usage and self._missed_for_no_reason(real, ended):
            self._cache.shorten(usage.cache_read)
        await self._make_room()
        if usage and usage.input:
            self._per_char = usage.input / max(1, real.chars)
        if isinstance(ended, ModelReturned):
            guess = math.ceil(weight(AssistantMessage(0, ended.parts)) / CHARS_PER_TOKEN)
            ended = replace(ended, context=None, bill=None, tier=None)
        else:
            guess, ended = 0, replace(ended, fault=Fault.RETRYABLE)
        self.state.seq = ended.attempt
        self._send(ended, self.state.target, self._tokens(), usage.output if usage else guess)

    def _missed_for_no_reason(self, real: Attempt, ended: AttemptEnded) -> bool:
        """Whether the recorded attempt missed the cache although its prefix was unchanged.

        No rule would predict such a miss, and no other setup is known to avoid it.
        """
        if not (real.baseline and isinstance(ended, ModelReturned)):
            return False
        moved = what_moved(real.baseline, real, self._real.conversation.messages)
        counted = attrs.evolve(real, counted=ended.context or (ended.usage or Usage()).input)
        miss = explain_miss(real.baseline, counted, ended, moved, self._pricing)
        return miss is not None and miss.cause is Cause.PREFIX_UNCHANGED

    def _tokens(self, chars: int | None = None) -> int:
        conversation = self.state.conversation
        chars = conversation.fixed + conversation.chars if chars is None else chars
        return round(chars * self._per_char)

    def _send(
        self,
        ended: AttemptEnded,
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
        called = ModelCalled(
            model=target.label,
            encoder="",
            sha256="",
            size=0,
            estimate=tokens,
            conversation=Measure(0, ""),
            generation=state.conversation.generation,
            target=index,
            purpose=purpose,
            alone=alone,
        )
        self.append(called)
        ended = replace(ended, attempt=state.seq, usage=replace(usage, output=output))
        apply(state, replace(ended, seq=ended.seq or state.seq))
        rent = Meter(self._pricing).react(self, ended)
        assert rent
        self.append(rent)
        state.untraced.clear()
        self.peak = max(self.peak, tokens)
        self.overflows += tokens > (window_of(state, index) or math.inf)

    def _prefix(self) -> CachedPrefix:
        conversation, definition = self.state.conversation, self.state.definition
        head = definition and definition.blobs
        fixed = self._tokens(conversation.fixed)
        return CachedPrefix(
            time=self._time,
            head=head,
            head_tokens=fixed,
            generation=conversation.generation,
            tokens=self._tokens(),
        )

    async def _make_room(self) -> None:
        state = self.state
        if self._by_hand:
            self._by_hand = False
            await self._compact(CompactionRequested(Trigger.MANUAL))
        while state.run and isinstance(due := make_room(state, state.run, self._time), Write):
            await self._compact(due.record)

    async def _compact(self, request: Record) -> None:
        self.append(request)
        assert self.state.compacting.request
        outcome = await Compactor().react(self, self.state.compacting.request)
        if isinstance(outcome, CompactionReady):
            outcome = land(self.state, outcome, self._time)
            self.compactions += 1
        assert outcome
        self.append(outcome)

    # The compactor's port

    @property
    def id(self) -> str:
        return self._session.id

    def now(self) -> float:
        return self._time

    def append(self, record: Record) -> None:
        apply(self.state, replace(record, seq=self.state.seq, time=self._time))

    def mask(self, text: str) -> str:
        return text

    async def follow_models(self) -> None:
        """The scenario's models are in its definition already."""

    async def back_off(self, failures: int) -> None:
        """No time passes in an estimate."""

    def ask_models(self, targets: Iterable[int], ask: Ask) -> NextAttempt:
        index = self.state.target if self.state.target in targets else min(targets)

        async def next_attempt() -> tuple[ModelReturned, str]:
            text = self._summary()
            tokens = self._tokens(len(ask.text)) + (0 if ask.alone else self._tokens())
            returned = ModelReturned(0, (Text(text),), purpose="summary")
            self._send(returned, index, tokens, self._tokens(len(text)), alone=ask.alone)
            return returned, ""

        return next_attempt

    async def ask_strategy(self, span: Span) -> str:
        return self._summary()

    def _summary(self) -> str:
        """Make up a summary of the usual length, with the headings that the compactor looks for."""
        allowed = int(budget_of(self.state).summary * self.state.conversation.chars_per_token)
        sections = policy_of(self.state).sections or summary.SECTIONS
        headings = "\n".join(f"## {section}\nx" for section in sections[-2:])
        return headings.ljust(min(self._summary_chars or allowed // 2, allowed), "x")

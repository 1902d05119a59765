"""Puts together the parts that act for one session, and gives each only what it uses."""

from collections.abc import Iterable

import trio

from wakeline_actors.callbacks import call_user
from wakeline_actors.live.channel import Channel
from wakeline_actors.model.requests import Ask
from wakeline_actors.session.admission import Admission
from wakeline_actors.session.appender import Log
from wakeline_actors.session.bound_agent import BoundAgent, CachedState
from wakeline_actors.session.effects.attempts import ModelCaller
from wakeline_actors.session.effects.calls import CallRunner
from wakeline_actors.session.effects.checks import CallChecker
from wakeline_actors.session.effects.definitions import Definer
from wakeline_actors.session.effects.results import ResultWriter
from wakeline_actors.session.effects.subagents import Subagents
from wakeline_actors.session.services import Services, Supervision
from wakeline_actors.session.signals import Signals
from wakeline_actors.subscribers.compactor.port import NextAttempt
from wakeline_actors.subscribers.compactor.strategies import Span
from wakeline_journal.records import AttemptEnded, Record


class OwnedSession:
    """The effects of one session. It implements the ports of the built-in subscribers."""

    def __init__(
        self,
        *,
        agent: BoundAgent,
        log: Log,
        cached: CachedState,
        channel: Channel,
        services: Services,
        supervisor: Supervision,
    ) -> None:
        journal, secrets = services.journal, services.secrets
        self.id, self.state, self.agent = agent.session.id, log.state, agent
        self.now, self.mask = log.now, secrets.clean
        self.signals = signals = Signals()
        self.admission = Admission(
            agent=agent, blueprints=supervisor.blueprints, journal=journal, secrets=secrets
        )
        self.definer = Definer(log=log, agent=agent)
        self.models = ModelCaller(
            log=log,
            agent=agent,
            gates=services.gates,
            transcripts=cached.transcripts,
            channel=channel,
            secrets=secrets,
        )
        self.results = results = ResultWriter(log=log, agent=agent, secrets=secrets)
        self.checker = CallChecker(log=log, agent=agent, results=results, secrets=secrets)
        self.subagents = Subagents(
            log=log,
            agent=agent,
            results=results,
            signals=signals,
            supervisor=supervisor,
            journal=journal,
        )
        self.calls = CallRunner(
            log=log,
            agent=agent,
            results=results,
            checker=self.checker,
            subagents=self.subagents,
            signals=signals,
            channel=channel,
            journal=journal,
            secrets=secrets,
            resumed_at=log.state.seq,
        )
        self._log = log

    # The compactor's port

    def append(self, record: Record) -> None:
        self._log.append(record)

    async def follow_models(self) -> None:
        await self.definer.follow_models()

    async def back_off(self, failures: int) -> None:
        await trio.sleep(self.agent.blueprint.retry.delay * min(failures, 2))

    def ask_models(self, targets: Iterable[int], ask: Ask) -> NextAttempt:
        route = self.models.open_route(targets, spare=True)

        async def next_attempt() -> tuple[AttemptEnded, str]:
            ended = await self.models.attempt(route, ask)
            assert isinstance(ended, AttemptEnded), "a summary switches no target"
            return ended, route.label

        return next_attempt

    async def ask_strategy(self, span: Span) -> object:
        strategy = self.agent.blueprint.strategy
        assert strategy, "the policy follows the agent as it is today"
        return await call_user(strategy.summarize, span)

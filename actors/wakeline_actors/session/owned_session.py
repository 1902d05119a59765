"""A session while this runtime owns it: what the parts of its actor share."""

import contextlib
import contextvars
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import trio

from wakeline_actors.sanitize import Secrets
from wakeline_actors.live.channel import Channel
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.model.requests import Transcript
from wakeline_actors.session.appender import Appender, Watcher
from wakeline_actors.session.blueprint import Blueprint, read_preamble
from wakeline_actors.core.state import SessionState
from wakeline_actors.model.gate import Gate
from wakeline_actors.supervisor.health import Counters
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Json
from wakeline_journal.records import Definition
from wakeline_journal.records import Record
from wakeline_journal.write_types import Claim

if TYPE_CHECKING:
    from wakeline_actors.supervisor.supervisor import Supervisor


@attrs.define
class Services:
    """What all sessions of a runtime share."""

    journal: Journal
    secrets: Secrets
    deps: Any
    clock: Callable[[], float]
    gates: Mapping[str, Gate]
    """By the identity of their targets."""
    context: contextvars.Context = attrs.field(factory=contextvars.copy_context)
    """The context variables of whoever opened the runtime."""
    counters: Counters = attrs.field(factory=Counters)
    supervisor: "Supervisor" = attrs.field(init=False)


@attrs.define
class CachedState:
    """What is worth keeping for a moment after a run, in case another follows."""

    state: SessionState
    hash: bytes = b""
    preamble: tuple[Definition, Preamble] | None = None
    transcripts: dict[int, Transcript] = attrs.field(factory=dict)


class OwnedSession:
    nursery: trio.Nursery

    def __init__(
        self,
        services: Services,
        blueprint: Blueprint,
        claim: Claim,
        memory: CachedState,
        channel: Channel,
        watcher: Watcher,
    ) -> None:
        self.id = claim.session
        self.services = services
        self.journal = services.journal
        self.secrets = services.secrets
        self.clock = services.clock
        self.blueprint = blueprint
        self.claim = claim
        self.memory = memory
        self.state = memory.state
        self.channel = channel
        self.log = Appender(services.journal, claim, memory.state, services.clock, watcher)
        self.stopping = False
        self._waits: list[trio.CancelScope] = []
        self._stirred = trio.lowlevel.ParkingLot()

    @property
    def context(self) -> Mapping[str, Json]:
        """A copy, since users' code gets it."""
        return copy.deepcopy(self.state.context) if self.state.context else {}

    @property
    def definition(self) -> Definition:
        assert self.state.definition, "a run is defined before it does anything"
        return self.state.definition

    async def preamble(self) -> Preamble:
        """The journalled one, which outlives a deploy."""
        definition, known = self.definition, self.memory.preamble
        if known and known[0] is definition:
            return known[1]
        latest = self.blueprint.latest
        if latest and latest.definition.blobs == definition.blobs:
            preamble = latest.preamble
        else:
            preamble = await read_preamble(self.log.blob, definition)
        preamble = attrs.evolve(preamble, cache_key=self.state.nonce)
        self.memory.preamble = definition, preamble
        return preamble

    async def durable_after(self, seq: int) -> list[Record]:
        """At least one record, given that one has been appended after `seq`."""
        if self.log.durable <= seq:
            await self.log.commit()
        if found := self.channel.after(seq):
            return found
        return [entry.record for entry in await self.journal.read(self.claim.incarnation, seq)]

    def variables_of(self, delivery: str) -> contextvars.Context:
        """Its sender's context variables, if they are known here. Never another caller's."""
        return self.channel.contexts.get(delivery, self.services.context)

    def stop(self) -> None:
        self.stopping = True
        for scope in self._waits:
            scope.cancel()
        self.notify()

    @contextlib.contextmanager
    def until_stopped(self) -> Iterator[None]:
        """For work that a shutdown cuts off at once, since nothing is lost by doing it again."""
        with trio.CancelScope() as scope, self.cut_off_by_stop(scope):
            yield

    @contextlib.contextmanager
    def cut_off_by_stop(self, scope: trio.CancelScope) -> Iterator[None]:
        """The same, in a scope that the caller has entered already."""
        if self.stopping:
            scope.cancel()
        self._waits.append(scope)
        try:
            yield
        finally:
            self._waits.remove(scope)

    def notify(self) -> None:
        """Have the parts that wait look at the state again."""
        if self._stirred:
            self._stirred.unpark_all()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._stirred.park()

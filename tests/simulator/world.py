"""One seeded story: machines, callers and faults on a virtual clock, and then a calm."""

import collections
import contextlib
import gc
import random

import apsw
import trio

import wakeline
from tests.rig import virtual_now
from tests.simulator.callers import EXPECTED, Callers
from tests.simulator.cast import Auditor, Clerk, make_agent
from tests.simulator.machine import Machine
from tests.simulator.plot import PRICE, Plot

CONTEXT = {"tenant": "acme"}
EVENTS = {
    "send": 8,
    "run": 3,
    "steer": 3,
    "resend": 0.5,
    "decide": 8,
    "cancel": 1.5,
    "retry": 1,
    "compact": 0.7,
    "hide": 0.7,
    "fork": 0.5,
    "delete": 0.3,
    "follow": 0.7,
    "crash": 1.5,
    "leave": 0.7,
    "freeze": 0.7,
    "collect": 0.4,
}


class World:
    def __init__(self, seed, path):
        self.rng = rng = random.Random(seed)
        self.path = path
        self.plot = Plot.draw(rng)
        self.is_stormy = True
        self.is_over = False
        self.machines = []
        self.models = []
        self.subscribers = [Auditor(self), *[Clerk(self)] * (rng.random() < 0.3)]
        self.names = ["a", "b"][: rng.choice([1, 2])]
        self.acknowledged = collections.defaultdict(dict)
        self.deleted = set()
        self.effects = collections.defaultdict(list)
        self.busy = collections.Counter()
        self.guarded_runs = set()
        self.followed = []
        self.violations = []
        self.journals = {}
        """Each session's records, once the story is over."""
        self.unsure_until = self.deleting_until = 0.0
        self._callers = Callers(self)
        self._calling = []
        self._witness = None

    # What the machines and the cast ask

    def broken(self, promise):
        self.violations.append(promise)

    def strikes(self, fault):
        return self.is_stormy and self.rng.random() < self.plot.weather[fault]

    def price(self, target, time, tier=None):
        """Whoever asks may crash here: the meter, the tracer, or a session that plans by cost."""
        if self.strikes("meter"):
            raise OSError("simulated: there are no prices")
        return PRICE

    def commit_fault(self):
        if self.strikes("commit"):
            return self.rng.choice(["failed", "lost"])

    def taken_from(self, owner):
        """The worst time for a frozen owner to wake is before the new one has written anything."""
        for machine in self.machines:
            if machine.token == owner and machine.is_frozen and self.rng.random() < 0.5:
                machine.thaw()

    def is_durable(self, text, session=None):
        """By a connection of its own. What was deleted cannot be checked."""
        self._witness = self._witness or apsw.Connection(str(self.path))
        found = self._witness.execute(
            "SELECT 1 FROM sessions CROSS JOIN records ON number = session"
            " WHERE id = coalesce(?, id) AND instr(body, ?)"
            " ORDER BY number DESC, records.seq DESC LIMIT 1",
            (session, text.encode()),
        )
        is_near_a_deletion = trio.current_time() < self.deleting_until
        return bool(found.fetchall()) or (is_near_a_deletion and session not in self._spared)

    @property
    def _spared(self):
        return set(self.names) - self.deleted

    def close(self):
        if self._witness:
            self._witness.close()

    # The story

    async def live(self, check, events=35):
        async with trio.open_nursery() as self.nursery:
            for _ in range(self.rng.choice([1, 2])):
                await self._boot()
            for name in self.rng.choices(list(EVENTS), list(EVENTS.values()), k=events):
                await trio.sleep(self.rng.expovariate(1.2))
                await self._happen(name, self.rng.choice([m for m in self.machines if m.runtime]))
            self.is_stormy = False
            runtime = next(m.runtime for m in self.machines if m.runtime)
            await self._calm(runtime)
            self.is_over = True
            await check(self, runtime)
            for machine in self.machines:
                machine.crash()

    async def _boot(self):
        self.machines.append(machine := Machine(self, [make_agent(self)], self.subscribers))
        was, self.is_stormy = self.is_stormy, False
        await self.nursery.start(machine.run)
        self.is_stormy = was

    async def _happen(self, name, machine):
        if name in ("crash", "leave", "freeze", "collect"):
            await getattr(self, name)(machine)
        else:
            session = machine.runtime.session(self.rng.choice(self.names), "agent", CONTEXT)
            machine.nursery.start_soon(self._try, name, machine, session)

    async def _try(self, name, machine, session):
        self._calling.append(name)
        try:
            with contextlib.suppress(*EXPECTED):
                if machine.runtime:
                    await getattr(self._callers, name)(machine.runtime, session)
        except wakeline.SessionCrashed as crash:
            assert "simulated" in str(crash), crash
        finally:
            self._calling.remove(name)

    async def _calm(self, runtime):
        with trio.move_on_after(4000) as patience:
            await self._settle(runtime)
            for info in await runtime.sessions(roots=True):
                await self._go_on(runtime.session(info.id))
            await self._settle(runtime)
        if patience.cancelled_caught:
            infos = await runtime.sessions(limit=1000)
            busy = {info.id: str(info.status) for info in infos if is_unfinished(info)}
            raise AssertionError(f"it never settles: sessions {busy}, callers {self._calling}")
        if any(follower.is_live for follower in self.followed):
            await trio.sleep(10)  # it may be on another machine

    async def _settle(self, runtime):
        """Decide everything, until no session is unfinished and no caller is left waiting."""
        await trio.sleep(1)
        while True:
            for pending in await runtime.pending():
                with contextlib.suppress(*EXPECTED):
                    await self._callers.decide_on(runtime, pending)
            callers = set(self._calling) - {"follow"}
            infos = await runtime.sessions(limit=1000)
            for info in infos:  # a hook that always fails on an answer leaves only this way out
                if (held := info.overview.held) and held.id.startswith("decision"):
                    with contextlib.suppress(*EXPECTED):
                        await runtime.session(info.id).cancel()
            if not (callers or any(map(is_unfinished, infos))):
                return
            due = min((info.due for info in infos if info.due is not None), default=0)
            waits = any(info.overview.pending for info in infos)
            await trio.sleep(1 if waits else max(1, due - virtual_now()))

    async def _go_on(self, session):
        """No session is stuck. A breaker that is still open is the one excuse, for a while."""
        for _ in range(4):
            try:
                result = await session.run("And now?")
            except wakeline.RunFailed as failure:
                cause = failure
                await trio.sleep(40)
                continue
            assert result.outcome == "completed", f"a run in the calm is {result.outcome}"
            if "agent" in self.plot.typed:
                assert result.output.total in (3, 4), "the output is not what the model said"
            return
        self.broken(f"a session is stuck: {cause}")

    # Faults

    async def crash(self, machine):
        machine.crash()
        await self._boot()

    async def leave(self, machine):
        machine.leave()
        await self._boot()

    async def freeze(self, machine):
        machine.freeze(seconds := self.rng.uniform(1, 6))
        self.unsure_until = max(self.unsure_until, trio.current_time() + seconds + 5)
        if len([each for each in self.machines if each.runtime]) < 2:
            await self._boot()

    async def collect(self, machine):
        gc.collect(1)  # the young generations, which hold what the story has made


def is_unfinished(info):
    return info.due is not None or info.status in ("running", "waiting")

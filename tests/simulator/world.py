"""One seeded story: machines, callers and faults on a virtual clock, and then a calm."""

import collections
import contextlib
import dataclasses
import random
from decimal import Decimal

import apsw
import trio

import wakeline
from tests.rig import virtual_now
from tests.simulator.cast import Auditor, make_agent
from tests.simulator.machine import Machine
from wakeline_actors.meter.prices import Price, Rates

ONE = Decimal(1)
EXPECTED = (
    wakeline.StorageFailed,
    wakeline.RuntimeClosed,
    wakeline.RunFailed,
    wakeline.MessageRefused,
    wakeline.UnknownSession,
    wakeline.NotPending,
    wakeline.DeliveryConflict,
    wakeline.InvalidInput,
    wakeline.NoOutput,
)
PRICE = Price((Rates(input=ONE, output=ONE, cache_read=ONE, cache_write=ONE),), "USD", "sim")
EVENTS = {
    "send": 8,
    "run": 3,
    "steer": 3,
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
}


@dataclasses.dataclass
class Follower:
    session: str
    seen: list = dataclasses.field(default_factory=list)
    is_live: bool = True


class World:
    def __init__(self, seed, path):
        self.rng = rng = random.Random(seed)
        self.path = path
        self.is_stormy = True
        faults = {"model": 0.3, "summary": 0.9, "subscriber": 0.6, "meter": 0.5, "commit": 0.04}
        self.weather = {name: rng.choice([0, most / 4, most]) for name, most in faults.items()}
        self.machines = []
        self.models = []
        self.names = ["a", "b"][: rng.choice([1, 2])]
        self.acknowledged = collections.defaultdict(dict)
        self.deleted = set()
        self.effects = collections.Counter()
        self.busy = collections.Counter()
        self.guarded_runs = set()
        self.followed = []
        self.violations = []
        self._unsure_until = self._deleting_until = 0.0
        self._count = 0
        self._callers = []
        self._witness = None

    # What the machines and the cast ask

    def broken(self, promise):
        self.violations.append(promise)

    def price(self, target, time, tier=None):
        """Both the meter and the tracer ask, so both may crash here."""
        if self.is_stormy and self.rng.random() < self.weather["meter"]:
            raise OSError("simulated: there are no prices")
        return PRICE

    def commit_fault(self):
        if self.is_stormy and self.rng.random() < self.weather["commit"]:
            return self.rng.choice(["failed", "lost"])

    def is_durable(self, text, session=None):
        """By a connection of its own. What was deleted cannot be checked."""
        self._witness = self._witness or apsw.Connection(str(self.path))
        found = self._witness.execute(
            "SELECT 1 FROM records JOIN sessions ON number = session"
            " WHERE id = coalesce(?, id) AND instr(body, ?) LIMIT 1",
            (session, text.encode()),
        )
        is_near_a_deletion = trio.current_time() < self._deleting_until
        return bool(found.fetchall()) or (is_near_a_deletion and session not in self._spared)

    @property
    def _spared(self):
        return set(self.names) - self.deleted

    # The story

    async def live(self, check, events=35):
        async with trio.open_nursery() as self.nursery:
            for _ in range(self.rng.choice([1, 2])):
                await self._boot()
            for name in self.rng.choices(list(EVENTS), list(EVENTS.values()), k=events):
                await trio.sleep(self.rng.expovariate(1.2))
                machine = self.rng.choice([m for m in self.machines if m.runtime])
                session = machine.runtime.session(self.rng.choice(self.names), "agent")
                if name in ("crash", "leave", "freeze"):
                    await getattr(self, name)(machine)
                else:
                    machine.nursery.start_soon(self._try, getattr(self, name), machine, session)
            self.is_stormy = False
            runtime = next(m.runtime for m in self.machines if m.runtime)
            await self._settle(runtime)
            for info in await runtime.sessions(roots=True):
                await self._go_on(runtime.session(info.id))
            await self._settle(runtime)
            await trio.sleep(10)  # for followers on other machines
            await check(self, runtime)
            for machine in self.machines:
                machine.crash()
        if self._witness:
            self._witness.close()

    async def _boot(self):
        self.machines.append(machine := Machine(self, [make_agent(self)], [Auditor(self)]))
        was, self.is_stormy = self.is_stormy, False
        await self.nursery.start(machine.run)
        self.is_stormy = was

    async def _try(self, event, machine, session):
        self._callers.append(event.__name__)
        try:
            with contextlib.suppress(*EXPECTED):
                await event(machine.runtime, session) if machine.runtime else None
        finally:
            self._callers.remove(event.__name__)

    async def _settle(self, runtime):
        """Decide everything, until no session is unfinished and no caller is left waiting."""
        await trio.sleep(1)
        with trio.fail_after(2000):
            while True:
                for pending in await runtime.pending():
                    with contextlib.suppress(*EXPECTED):
                        await self._decide(runtime, pending)
                callers = set(self._callers) - {"follow"}
                infos = await runtime.sessions(limit=1000)
                dues = [info.due for info in infos if info.due is not None]
                if not (dues or callers or {i.status for i in infos} & {"running", "waiting"}):
                    return
                waits = any(info.overview.pending for info in infos)
                await trio.sleep(1 if waits else max(1, min(dues, default=0) - virtual_now()))

    async def _go_on(self, session):
        """No session is stuck. A breaker that is still open is the one excuse, for a while."""
        for _ in range(4):
            try:
                assert (await session.run("And now?")).outcome == "completed"
                return
            except wakeline.RunFailed as failure:
                cause = failure
            await trio.sleep(40)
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
        self._unsure_until = max(self._unsure_until, trio.current_time() + seconds + 5)
        if len([each for each in self.machines if each.runtime]) < 2:
            await self._boot()

    # Callers

    async def send(self, runtime, session, lane="next_turn"):
        self._count += 1
        id, word = f"m{self._count}", self.rng.choice(["message"] * 15 + ["forbidden"])
        text = f"{word} {id} " + "w" * self.rng.choice([0, 0, 0, 300, 12_000])
        for _ in range(3):
            with contextlib.suppress(wakeline.StorageFailed):
                try:
                    await session.send(text, lane, id)
                except (wakeline.DeliveryConflict, wakeline.InvalidInput) as refusal:
                    self.broken(f"a sound message was refused: {refusal}")
                self.acknowledged[session.id][id] = text
                return text, id
        raise wakeline.StorageFailed("the caller gives up")

    async def steer(self, runtime, session):
        await self.send(runtime, session, "next_step")

    async def run(self, runtime, session):
        text, id = await self.send(runtime, session)
        async with session.stream(text, id) as events:
            kinds = [event.kind async for event in events]
        if kinds[-1] not in ("run_ended", "run_waiting"):
            self.broken(f"a stream ended on {kinds[-1]}")

    async def decide(self, runtime, session):
        if pending := await runtime.pending():
            await self._decide(runtime, self.rng.choice(pending))

    async def _decide(self, runtime, pending):
        session = runtime.session(pending.session)
        if pending.kind == "answer":
            await session.answer(pending.id, "an answer")
        elif pending.kind == "approval":
            await (session.approve if self.rng.random() < 0.7 else session.deny)(pending.id)
        else:
            await session.resolve(pending.id, await self._verdict(runtime, pending))

    async def _verdict(self, runtime, pending):
        """The truth, where it can be known."""
        records = await runtime.session(pending.session).records()
        if (
            len(records) < int(pending.id)
            or records[int(pending.id) - 1].kind != "decision_requested"
        ):
            raise wakeline.NotPending
        asked = records[int(pending.id) - 1]
        if asked.via:
            records = await runtime.session(asked.via[0]).records()
            asked = records[asked.via[1] - 1]
        nonce = [r.nonce for r in records if r.kind in ("session_opened", "forked")][-1]
        key = f"{nonce}-{asked.call}"
        if self.effects[key]:
            return "applied"
        unsure = self.busy[key] or trio.current_time() < self._unsure_until or self.deleted
        return "unknown" if unsure else "not_applied"

    async def cancel(self, runtime, session):
        await session.cancel()

    async def retry(self, runtime, session):
        await session.retry()

    async def compact(self, runtime, session):
        await session.compact()

    async def hide(self, runtime, session):
        kinds = "input_received", "model_returned", "tool_returned", "summarized"
        if items := [record.seq for record in await session.records() if record.kind in kinds]:
            await session.hide(self.rng.choice(items[-6:]))

    async def fork(self, runtime, session):
        self._count += 1
        name = f"fork{self._count}"
        await session.fork(self.rng.randint(1, (await session.info()).seq), id=name)
        self.names.append(name)

    async def delete(self, runtime, session):
        await session.info()
        self.deleted.add(session.id)
        self._deleting_until = trio.current_time() + 20
        await runtime.delete(session.id)

    async def follow(self, runtime, session):
        self.followed.append(follower := Follower(session.id))
        try:
            async for event in session.follow():
                if isinstance(event, wakeline.Record):
                    follower.seen.append(event)
        finally:
            follower.is_live = False

"""A simulated process: a real runtime on real SQLite, behind a disk that is slow and unreliable."""

import contextlib
import functools

import trio

import wakeline
from tests.rig import virtual_now
from tests.simulator.plot import SECRET
from wakeline_journal.errors import StorageFailed
from wakeline_journal.sqlite.database import SqliteDatabase
from wakeline_journal.storage.journal import open_sql_journal


class Disk(SqliteDatabase):
    """A frozen owner counts as dead, as it would once its lease had run out."""

    def __init__(self, machine):
        self.machine = None
        super().__init__(machine.world.path)
        self.machine = machine
        with self._connections.writer() as connection:
            connection.pragma("synchronous", "off")  # a simulated crash loses no committed page
        machine.token = self.owner

    def is_alive(self, sql, owner):
        frozen = {each.token for each in self.machine.world.machines if each.is_frozen}
        return owner not in frozen and super().is_alive(sql, owner)

    def writing(self, *args):
        return self._watched(*args) if self.machine else super().writing(*args)

    @contextlib.contextmanager
    def _watched(self, *args):
        world, heads = self.machine.world, "SELECT number, seq, owner FROM sessions"
        fault = world.commit_fault()
        with super().writing(*args) as sql:
            before = {number: (seq, owner) for number, seq, owner in sql.execute(heads)}
            yield sql
            for number, seq, owner in sql.execute(heads):
                old_seq, old_owner = before.get(number, (seq, owner))
                if seq > old_seq and owner not in (self.owner, None):
                    world.broken("a stale owner appended to a session that another holds")
                if owner != old_owner:
                    world.taken_from(old_owner)
            if fault == "failed":
                raise StorageFailed("simulated: the commit failed")
        if fault == "lost":
            raise StorageFailed("simulated: the commit's answer was lost")


class Machine:
    def __init__(self, world, agents, subscribers):
        self.world = world
        self.token = None
        self.runtime = None
        self.nursery = None
        self.is_dead = False
        self._agents = agents
        self._subscribers = subscribers
        self._thaw = 0.0
        self._naps = []
        self._scope = trio.CancelScope()
        self._leave = trio.Event()

    @property
    def is_frozen(self):
        return trio.current_time() < self._thaw

    async def run(self, task_status):
        rng = self.world.rng
        options = {"max_active": rng.choice([None, None, 1, 2]), "grace": rng.choice([0, 5])}
        with self._scope:
            async with (
                open_sql_journal(functools.partial(Disk, self), self._offload) as journal,
                wakeline.open_runtime(
                    *self._agents,
                    journal=journal,
                    subscribers=self._subscribers,
                    clock=virtual_now,
                    deps=self,
                    secrets=[SECRET],
                    **options,
                ) as runtime,
                trio.open_nursery() as self.nursery,
            ):
                self.runtime = runtime
                self.nursery.start_soon(self._work)
                task_status.started()
                await self._leave.wait()
                self.nursery.cancel_scope.cancel()
        self.world.machines.remove(self)

    def crash(self):
        """From this instant it writes nothing and does nothing."""
        self.is_dead, self.runtime = True, None
        self._scope.cancel()

    def leave(self):
        self.runtime = None
        self._leave.set()

    def freeze(self, seconds):
        self._thaw = trio.current_time() + seconds

    def thaw(self):
        self._thaw = trio.current_time()
        for nap in self._naps:
            nap.cancel()

    async def _work(self):
        await self.runtime.work()

    async def _offload(self, work, *args, limiter, abandon_on_cancel=False):
        """Like a thread, it lets other tasks run and cannot be cancelled. The checks go at once."""
        if self.world.is_over and not self.is_dead:
            return work(*args)
        await take_turn(limiter)
        try:
            if until := self._delay():
                await self._nap(until)
            if self.is_dead and getattr(work, "__name__", "") != "close":
                raise StorageFailed("simulated: the process is dead")
            result = work(*args)
            if until := self._delay():
                await self._nap(until)
            return result
        finally:
            limiter.release()

    def _delay(self):
        """When the disk will go on, if not at once."""
        if self.is_frozen and not self.is_dead:
            return self._thaw
        if self.world.rng.random() < 0.15:
            return trio.current_time() + self.world.rng.random() * 0.3

    async def _nap(self, until):
        with trio.CancelScope(deadline=until, shield=True) as nap:
            self._naps.append(nap)
            await trio.sleep_forever()
        self._naps.remove(nap)


async def take_turn(limiter):
    """A cancel scope costs as much as a query, so only a wait gets one."""
    try:
        limiter.acquire_nowait()
    except trio.WouldBlock:
        with trio.CancelScope(shield=True):
            await limiter.acquire()
    else:
        await trio.lowlevel.cancel_shielded_checkpoint()

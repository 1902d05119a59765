"""Workers in processes of their own, which are killed and frozen while the server crashes."""

import collections
import signal
import subprocess
import sys

import pytest
import trio

import wakeline
from bench.environments import CHECKOUT
from tests.journal.postgres.rig import eventually
from wakeline.keeping.verification import verify

SESSIONS = 300
_AUDIT = """
CREATE TABLE audit (session text, epoch bigint, worker text);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO audit VALUES (NEW.id, NEW.epoch, current_setting('application_name'));
    RETURN NULL;
END $$;
CREATE TRIGGER audit AFTER UPDATE ON sessions FOR EACH ROW
WHEN (NEW.epoch > OLD.epoch OR (NEW.epoch > 0 AND NEW.seq > OLD.seq)) EXECUTE FUNCTION audit();
"""
"""Who claimed each epoch, and who appended under it, as the server saw it."""


class Fleet:
    def __init__(self, url, folder):
        self.workers = {}
        self._url, self._folder = f"{url}&lease=2", folder
        (folder / "effects").touch()

    async def start(self, *names):
        for name in names:
            command = [
                sys.executable,
                "-m",
                "tests.journal.postgres.worker",
                self._url,
                self._folder,
                name,
            ]
            with (self._folder / f"log-{name}").open("w") as log:
                self.workers[name] = subprocess.Popen(command, cwd=CHECKOUT, stderr=log)
        await eventually(lambda: all((self._folder / f"ready-{n}").exists() for n in names))

    def effects(self):
        """Each order, with the worker that charged it."""
        return [tuple(line.split()) for line in (self._folder / "effects").read_text().splitlines()]

    def hold_tools(self, name, wave):
        (self._folder / f"hold-{name}-{wave}").touch()

    def freeze_after_next_start(self, name):
        (self._folder / f"freeze-{name}").touch()

    async def frozen_session(self):
        await eventually((self._folder / "frozen").exists)
        return (self._folder / "frozen").read_text()

    async def wake(self, name):
        self.workers[name].send_signal(signal.SIGCONT)
        await eventually(lambda: "lease may have lapsed" in self.log(name))

    def log(self, name):
        return (self._folder / f"log-{name}").read_text()


@pytest.fixture
def fleet(url, tmp_path):
    fleet = Fleet(url, tmp_path)
    yield fleet
    for worker in fleet.workers.values():
        worker.kill()
        worker.wait()


async def test_a_worker_frozen_after_recording_a_start_does_not_run_the_tool(fleet, url):
    async with wakeline.open_runtime(journal=url) as runtime:
        session = runtime.session("s", "shop")
        fleet.freeze_after_next_start("sleeper")
        await session.send("first")
        await fleet.start("sleeper")
        await fleet.frozen_session()
        await fleet.start("heir")
        [doubt] = (await session.wait()).pending
        await session.resolve(doubt.id, "not_applied")
        await session.wait()
        await fleet.wake("sleeper")
        fleet.workers["heir"].kill()
        await session.run("second")
    assert fleet.effects() == [("first", "heir"), ("second", "sleeper")]


async def test_nothing_is_lost_or_repeated_through_kills_a_freeze_and_a_crash(
    fleet, url, server, admin
):
    acknowledged, verdicts = collections.defaultdict(list), []

    async def send(id, order):
        await runtime.session(id, "shop").send(order, id=order)
        acknowledged[id].append(order)

    async def send_wave(wave):
        async with trio.open_nursery() as nursery:
            for number in range(SESSIONS):
                nursery.start_soon(send, f"s{number}", f"s{number}-{wave}")
                await trio.sleep(0.002)

    async def until_it_charges(name, wave):
        fleet.hold_tools(name, wave)  # so that the kill finds one in flight, however late it comes
        await eventually(lambda: any(o.endswith(wave) and n == name for o, n in fleet.effects()))

    async def kill(name, wave):
        await until_it_charges(name, wave)
        fleet.workers[name].kill()
        await fleet.start(f"{name}2")

    async def freeze(name):
        fleet.freeze_after_next_start(name)
        await eventually(runtime.session(await fleet.frozen_session()).pending)
        await fleet.wake(name)

    async def crash_and_kill(name, wave):
        await until_it_charges(name, wave)
        server.crash()
        fleet.workers[name].kill()
        await trio.to_thread.run_sync(server.start)
        await fleet.start(f"{name}2")

    async def settle():
        charged = {order for order, _ in fleet.effects()}
        for doubt in await runtime.pending(limit=SESSIONS):
            verdicts.append("applied" if doubt.arguments["order"] in charged else "not_applied")
            await runtime.session(doubt.session).resolve(doubt.id, verdicts[-1])
        return len(await runtime.sessions(status="completed", limit=SESSIONS)) == SESSIONS

    async def at_rest():
        return not await runtime.sessions(status="running", limit=1)

    async with wakeline.open_runtime(journal=url) as runtime:
        admin(_AUDIT)
        await fleet.start("a", "b", "c")
        troubles = {"x": (kill, "a", "x"), "y": (freeze, "b"), "z": (crash_and_kill, "c", "z")}
        for wave, trouble in troubles.items():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(*trouble)
                await send_wave(wave)
        await eventually(at_rest)
        await eventually(settle)

        for id, orders in acknowledged.items():
            messages = await runtime.session(id).messages()
            assert [each.text for each in messages if each.role == "user"] == orders
            assert [each.text for each in messages].count("Paid.") == len(orders) == len(troubles)
        assert [each.problem async for each in verify(runtime.journal)] == [None] * SESSIONS

    every_order = sorted(order for orders in acknowledged.values() for order in orders)
    assert sorted(order for order, _ in fleet.effects()) == every_order
    assert set(verdicts) == {"applied", "not_applied"}
    writers = "SELECT count(DISTINCT worker) FROM audit GROUP BY session, epoch"
    assert set(admin(writers)) == {(1,)}
    assert not [name for name in fleet.workers if "Traceback" in fleet.log(name)]
    assert fleet.workers["b"].poll() is None

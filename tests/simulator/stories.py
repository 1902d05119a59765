"""Runs seeds. `python -m tests.simulator.stories FIRST LAST` lists those of many that fail."""

import logging
import random
import sys
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import trio
from trio.testing import MockClock

from tests.simulator import promises
from tests.simulator.world import World


class Crashes(logging.Handler):
    """The supervisor restarts what crashes, so only the log tells."""

    def __init__(self, world):
        super().__init__(logging.WARNING)
        self.world = world

    def emit(self, record):
        text = record.getMessage()
        if "simulated" not in text and (record.levelno >= logging.ERROR or "subscriber" in text):
            self.world.broken(text)


def tell(seed):
    """The same seed tells the same story."""
    scheduler, log = trio._core._run, logging.getLogger("wakeline")
    scheduler._r.seed(seed)
    random.seed(seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
        mock.patch("secrets.token_hex", lambda size: random.randbytes(size).hex()),
        mock.patch("wakeline_journal.storage.journal.POLL_SECONDS", 0.7),
        mock.patch("wakeline_actors.supervisor.lookout.ROUND_SECONDS", 2.0),
        mock.patch("wakeline_actors.supervisor.breaker.COOLDOWN", 8.0),
        mock.patch("wakeline_actors.session.appender._SNAPSHOT_AFTER", 10),
    ):
        world = World(seed, Path(folder) / "journal.db")
        with (
            mock.patch.multiple(log, handlers=[Crashes(world)], propagate=False),
            mock.patch("wakeline.pricing.Catalog.price", world.price),
        ):
            trio.run(world.live, promises.check, clock=MockClock(autojump_threshold=0))
    return world


if __name__ == "__main__":
    failures = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        try:
            tell(seed)
        except Exception as error:
            failures += 1
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {error!r:.300} in {place.name}: {place.line}", flush=True)
    print(f"{failures} failed")
    sys.exit(bool(failures))

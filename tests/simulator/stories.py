"""Runs seeds. `python -m tests.simulator.stories FIRST LAST` lists those of many that fail.

Failures go to stdout, one line each, and progress to stderr. A single seed that fails also gives
its traceback.
"""

import argparse
import contextlib
import gc
import logging
import random
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from unittest import mock

import trio
from trio.testing import MockClock

from tests.simulator import promises
from tests.simulator.world import World

SCALED_TO_A_STORY = {
    "wakeline_journal.storage.journal.POLL_SECONDS": 0.7,
    "wakeline_actors.supervisor.journal_watcher.ROUND_SECONDS": 2.0,
    "wakeline_actors.core.breaker.COOLDOWN": 8.0,
    "wakeline_actors.session.appender._SNAPSHOT_AFTER": 10,
    "wakeline_actors.core.compaction.triggers.CHEAPEST_FLOOR": 1000,
}
HUNG_SECONDS = 60
PROGRESS_SECONDS = 10


class Crashes(logging.Handler):
    """The supervisor restarts what crashes, so only the log tells."""

    def __init__(self, world):
        super().__init__(logging.WARNING)
        self.world = world

    def emit(self, record):
        text = record.getMessage()
        if "simulated" not in text and (record.levelno >= logging.ERROR or "subscriber" in text):
            self.world.broken(text)


@contextlib.contextmanager
def without_the_collector():
    """A runtime holds its channels weakly, so garbage is collected only when the seed says."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def tell(seed):
    """The same seed tells the same story."""
    scheduler, log = trio._core._run, logging.getLogger("wakeline")
    scheduler._r.seed(seed)
    random.seed(seed)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        world = stack.enter_context(contextlib.closing(World(seed, Path(folder) / "journal.db")))
        for setting in (
            without_the_collector(),
            mock.patch.object(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
            mock.patch("secrets.token_hex", lambda size: random.randbytes(size).hex()),
            mock.patch.multiple(log, handlers=[Crashes(world)], propagate=False),
            mock.patch("wakeline.pricing.Catalog.price", world.price),
            *(mock.patch(name, value) for name, value in SCALED_TO_A_STORY.items()),
        ):
            stack.enter_context(setting)
        trio.run(world.live, promises.check, clock=MockClock(autojump_threshold=0))
    return world


class Hung(BaseException):
    """Not an Exception, which the supervisor would take for a crash to recover from."""


@contextlib.contextmanager
def watchdog():
    """For a loop or a deadlock, in which virtual time stands still."""

    def bark(*_):
        raise Hung(f"it was still running after {HUNG_SECONDS} real seconds")

    before = signal.signal(signal.SIGALRM, bark)
    timer = signal.setitimer(signal.ITIMER_REAL, HUNG_SECONDS, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, before)


def cause_of(error):
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    place = traceback.extract_tb(error.__traceback__)[-2 if isinstance(error, Hung) else -1]
    said = " ".join("".join(traceback.format_exception_only(error)).split())
    return f"{said:.300} ({Path(place.filename).name}:{place.lineno}: {place.line})"


def survey(seeds):
    """Tell them all, and give the number that fail."""
    failed, began = 0, time.monotonic()
    reported = began
    for done, seed in enumerate(seeds, 1):
        try:
            with watchdog():
                tell(seed)
        except (Exception, BaseExceptionGroup, Hung) as error:
            if isinstance(error, BaseExceptionGroup) and error.subgroup(KeyboardInterrupt):
                raise
            failed += 1
            print(f"seed {seed}: {cause_of(error)}", flush=True)
            if len(seeds) == 1:
                traceback.print_exc()
        if (now := time.monotonic()) - reported >= PROGRESS_SECONDS:
            reported, left = now, (now - began) / done * (len(seeds) - done) / 60
            print(f"{done} of {len(seeds)}, {failed} failed, {left:.0f} min left", file=sys.stderr)
    print(f"{failed} of {len(seeds)} failed in {time.monotonic() - began:.0f} s")
    return failed


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, nargs="?", help="the first, if it is left out")
    given = parser.parse_args(arguments)
    seeds = range(given.first, (given.first if given.last is None else given.last) + 1)
    if not seeds:
        parser.error(f"the last seed, {given.last}, comes before the first, {given.first}")
    return int(survey(seeds) > 0)


if __name__ == "__main__":
    gc.freeze()  # the modules need not be searched for garbage again and again
    sys.exit(main())

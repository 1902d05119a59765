import sys

import trio

from bench.environments import CHECKOUT
from wakeline.testing.conformance import notes_of


async def test_a_forked_child_works_and_leaves_its_parents_connections_and_lease(url, connect):
    command = [sys.executable, "-W", "ignore", "-m", "tests.journal.postgres.forking", url]
    done = await trio.run_process(command, cwd=CHECKOUT, capture_stderr=True, check=False)
    assert (done.returncode, done.stderr.decode()) == (0, "")  # a lost connection is logged
    async with connect() as journal:
        assert await notes_of(journal, "parent") == ["after the fork"]
        assert (await journal.info("child")).status == "completed"

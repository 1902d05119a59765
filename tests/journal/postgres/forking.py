"""A program that forks with a journal open: `python -m tests.journal.postgres.forking URL`.

Its child uses a runtime of its own, and then closes and collects what it inherited.
"""

import gc
import os
import sys

import trio

import wakeline
from wakeline.testing import ScriptedModel
from wakeline.testing.conformance import batch, begin

url = sys.argv[1]


def child(inherited):
    agent = wakeline.Agent("a", model=ScriptedModel("Done."))
    with wakeline.open_blocking_runtime(agent, journal=url) as runtime:
        runtime.session("child").run("Go.")
    for connection in inherited.readers._idle:
        connection.close()
    inherited.close()
    gc.collect()


def fork(database):
    if pid := os.fork():
        return os.waitpid(pid, 0)[1]
    try:
        child(database)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


async def main():
    async with wakeline.open_journal(f"{url}&lease=600") as journal:
        claim = await begin(journal, "parent")
        assert await trio.to_thread.run_sync(fork, journal._database) == 0
        async with wakeline.open_journal(url) as rival:
            assert await rival.claim("parent") is None
        await journal.append(batch(claim, "after the fork"))
        await journal.sessions()


trio.run(main)

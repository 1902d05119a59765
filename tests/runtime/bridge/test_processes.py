"""A runtime in a program that forks, exits without closing it, or is interrupted."""

import signal
import subprocess
import sys
import textwrap

import pytest

import wakeline

START = """
import asyncio, contextlib, os, sys, time, wakeline
from wakeline.testing import ScriptedModel, call
journal = sys.argv[1]
agent = wakeline.Agent("a", model=ScriptedModel("ok"))
"""


def start(db, program):
    command = [
        sys.executable,
        "-W",
        "ignore::DeprecationWarning",
        "-c",
        START + textwrap.dedent(program),
        db,
    ]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def test_a_forked_child_keeps_its_writes_and_cannot_use_its_parents_runtime(db):
    program = """
    opened, closed = os.pipe(), os.pipe()
    with wakeline.open_blocking_runtime(agent, journal=journal) as runtime:
        runtime.session("before").run("Hi.")
        if os.fork() == 0:
            try:
                runtime.session("wrong").run("Hi.")
            except wakeline.RuntimeClosed as error:
                print(error, flush=True)
            with wakeline.open_blocking_runtime(agent, journal=journal) as own:
                os.write(opened[1], b".")
                os.read(closed[0], 1)
                own.session("child").run("Hi.")
                os._exit(0)
        os.read(opened[0], 1)
        runtime.session("after").run("Hi.")
    os.write(closed[1], b".")
    os.wait()
    """
    out, err = start(db, program).communicate(timeout=120)
    assert "before the process forked" in out and not err
    with wakeline.open_blocking_runtime(journal=db) as runtime:
        assert [info.id for info in runtime.sessions()] == ["child", "after", "before"]


def test_a_child_that_leaves_the_block_or_outlives_its_parent_holds_nothing(db):
    program = """
    @wakeline.tool
    def work():
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print(flush=True)
        time.sleep(120)

    agent = wakeline.Agent("a", model=ScriptedModel([call("work")]), tools=[work])
    with wakeline.open_blocking_runtime(agent, journal=journal) as runtime:
        if os.fork() == 0:
            sys.exit()
        os.wait()
        runtime.session("s").run("Go.")
    """
    with start(db, program) as parent, wakeline.open_blocking_runtime(journal=db) as runtime:
        parent.stdout.readline()
        assert runtime.session("s").info().owned
        parent.kill()
        parent.wait()
        assert not runtime.session("s").info().owned


@pytest.mark.parametrize(
    "program",
    [
        """
        stack = contextlib.ExitStack()
        runtime = stack.enter_context(wakeline.open_blocking_runtime(agent, journal=journal))
        print(runtime.session("s").run("Hi.").text)
        """,
        """
        opening = wakeline.open_runtime(agent, journal=journal)
        async def main():
            runtime = await opening.__aenter__()
            print((await runtime.session("s").run("Hi.")).text)
        asyncio.run(main())
        """,
    ],
    ids=["blocking", "asyncio"],
)
def test_a_program_that_leaves_its_runtime_open_exits(db, program):
    assert start(db, program).communicate(timeout=120) == ("ok\n", "")


def test_ctrl_c_under_asyncio_lets_a_running_tool_finish(db):
    program = """
    @wakeline.tool
    async def pay():
        print(flush=True)
        while not runtime.supervisor.stopping:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        return "paid"

    async def main():
        global runtime
        agent = wakeline.Agent("a", model=ScriptedModel([call("pay"), "ok"]), tools=[pay])
        async with wakeline.open_runtime(agent, journal=journal) as runtime:
            await runtime.session("s").run("Go.")

    asyncio.run(main())
    """
    with start(db, program) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]
    with wakeline.open_blocking_runtime(journal=db) as runtime:
        assert runtime.session("s").messages()[-1].text == "paid"

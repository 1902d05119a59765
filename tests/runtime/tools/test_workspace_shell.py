"""The shell: what a command gets, what comes back, and that nothing outlives it."""

import functools
import os
import signal
import subprocess
import sys

import pytest
import trio

from tests.runtime.tools.calls import call, refusal, text_of
from wakeline.tools.workspace import shell
from wakeline_actors.sanitize import Secrets

KEY = "sk-0123456789abcdefghij"
# On Linux the second job moves to a process group of its own, as `timeout` does.
JOBS = f"""
exec 3> alive
trap '' TERM HUP
sleep 60 &
{"set -m" if sys.platform == "linux" else ""}
sleep 60 &
echo started
"""


@pytest.fixture
async def alive(root):
    """A FIFO that every process of JOBS holds open, and so ends when the last of them does."""
    os.mkfifo(root / "alive")
    async with trio.lowlevel.FdStream(os.open(root / "alive", os.O_RDONLY | os.O_NONBLOCK)) as fifo:
        yield fifo


async def all_dead(alive):
    with trio.move_on_after(20):
        return await alive.receive_some() == b""
    return False


async def test_both_outputs_come_in_order_with_the_exit_status(root, tools):
    output = await call(tools.shell, {"command": r"pwd; echo b >&2; printf 'c\377'; exit 3"})
    assert output.text == f"{root.resolve()}\nb\nc\ufffd\n[exit status 3]"
    assert output.error
    assert not (await call(tools.shell, {"command": "true"})).error
    assert "ended by signal 9" in await text_of(tools.shell, command="kill -9 $$")


async def test_a_command_has_no_input_and_no_terminal(tools):
    script = "import os; print(os.getsid(0) != os.getsid(int(os.environ['RUNTIME'])))"
    command = f'cat; RUNTIME={os.getpid()} {sys.executable} -Sc "{script}"'
    assert await text_of(tools.shell, command=command) == "True\n[exit status 0]"


async def test_a_command_gets_no_keys(tools, monkeypatch):
    hidden = {"OPENAI_API_KEY": "short", "WAKELINE_TOKEN": "t", "HEADER": f"Bearer {KEY}"}
    for name, value in (hidden | {"KEPT": "yes"}).items():
        monkeypatch.setenv(name, value)
    command = 'echo "$OPENAI_API_KEY$WAKELINE_TOKEN$HEADER$KEPT"'
    output = await call(tools.shell, {"command": command}, secrets=Secrets([KEY]))
    assert output.text == "yes\n[exit status 0]"


async def test_fifty_megabytes_come_through_whole(tools):
    text = await text_of(tools.shell, command="yes 123456789 | head -c 50000000")
    assert (len(text), text.count("123456789\n")) == (
        50_000_000 + len("[exit status 0]"),
        5_000_000,
    )


async def test_endless_output_is_stopped_and_leaves_no_piece_of_a_secret(tools, monkeypatch):
    monkeypatch.setattr(shell, "MAX_OUTPUT_BYTES", 1_000_000)
    output = await call(tools.shell, {"command": f"yes {KEY}"}, secrets=Secrets([KEY]))
    assert output.text.endswith("[stopped: the output passed 1,000,000 bytes]")
    assert output.error and "sk" not in output.text


async def test_progress_comes_while_the_command_runs_in_whole_masked_lines(root, tools):
    os.mkfifo(root / "go")
    go, reports = os.open(root / "go", os.O_RDWR), []

    def progress(text):
        reports.append(text)
        os.write(go, b"\n")

    command = f"printf 'one\\n{KEY[:9]}'; read < go; echo {KEY[9:]}"
    await call(tools.shell, {"command": command}, progress=progress, secrets=Secrets([KEY]))
    os.close(go)
    assert reports == ["one\n", "[wakeline:secret]\n"]


async def test_a_command_that_cannot_run_is_explained(root, tools):
    assert "at most 1800" in await refusal(tools.shell, {"command": "true", "timeout": 1801})
    assert "NUL" in await refusal(tools.shell, {"command": "a\0"})
    root.rmdir()
    assert "could not start" in await refusal(tools.shell, {"command": "true"})


async def test_background_jobs_die_when_the_command_ends(tools, alive):
    assert await text_of(tools.shell, command=JOBS) == "started\n[exit status 0]"
    assert await all_dead(alive)


async def test_a_time_out_keeps_the_output_so_far_and_kills_everything(tools, alive, mock_clock):
    def pass_time(text):
        mock_clock.jump(121)
        mock_clock.rate = 1

    output = await call(tools.shell, {"command": JOBS + "wait"}, progress=pass_time)
    assert output.text.startswith("started\n[timed out after 120 seconds")
    assert output.error
    assert await all_dead(alive)


async def test_a_cancel_kills_everything(tools, alive):
    with trio.CancelScope() as scope:
        await call(tools.shell, {"command": JOBS + "wait"}, progress=lambda text: scope.cancel())
    assert scope.cancelled_caught
    assert await all_dead(alive)


RUNTIME = """
import os, sys, trio, wakeline, wakeline.tools

def progress(text):
    if os.fork() == 0:  # Like a pool's worker, it outlives its parent: until its input ends.
        print(text, end="", flush=True)
        os.read(0, 1)
        os._exit(0)

shell = wakeline.tools.workspace_tools(sys.argv[1])[-1]
context = wakeline.ToolContext("s", 1, "k", progress=progress)
trio.run(shell.bind({"command": sys.argv[2]}), context)
"""


@pytest.fixture
def open_input():
    """A pipe to read from, which ends only after the test."""
    read_end, write_end = os.pipe()
    yield read_end
    os.close(read_end)
    os.close(write_end)


async def test_everything_dies_with_a_killed_runtime_even_if_it_has_forked(root, alive, open_input):
    command = [sys.executable, "-c", RUNTIME, root, JOBS + "wait"]
    run = functools.partial(
        trio.run_process, command, stdin=open_input, stdout=subprocess.PIPE, check=False
    )
    async with trio.open_nursery() as nursery:
        runtime = await nursery.start(run)
        assert (await runtime.stdout.receive_some()).startswith(b"started")
        with pytest.raises(BlockingIOError):  # still held open
            os.read(alive.fileno(), 1)
        runtime.kill()
    assert runtime.returncode == -signal.SIGKILL
    assert await all_dead(alive)

import collections
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import wakeline
from tests.rig import of_kind

PROGRAM = [sys.executable, str(Path(__file__).with_name("program.py"))]
KILLS = int(os.environ.get("WAKELINE_KILLS", "12"))


def start(*arguments):
    return subprocess.Popen([*PROGRAM, *arguments], stdout=subprocess.PIPE, text=True)


def finish(*arguments):
    return subprocess.check_output([*PROGRAM, *arguments], text=True).splitlines()


@pytest.fixture
def effects(tmp_path):
    (file := tmp_path / "effects").touch()
    return lambda: file.read_text().splitlines()


@pytest.fixture
def reader():
    with wakeline.open_blocking_runtime() as runtime:
        yield runtime


def test_a_tool_that_is_killed_in_its_effect_is_not_run_again(effects, reader):
    with start("run", "slow") as victim:
        assert victim.stdout.readline() == "paying\n"
        assert reader.session("s").info().owned
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    assert not reader.session("s").info().owned
    assert finish("run", "slow") == ["waiting"]
    reader.session("s").resolve(reader.pending()[0].id, "applied")
    assert finish("run", "slow") == ["completed"]
    assert effects() == ["s slow"]


def test_a_parent_killed_while_three_children_run_finishes_with_those_three(effects):
    with start("lead") as victim:
        assert [victim.stdout.readline() for _ in range(3)] == ["paying\n"] * 3
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    assert finish("lead") == ["completed 3"]
    assert sorted(effect[-1] for effect in effects()) == list("abc")


def test_two_processes_lose_nothing_and_never_interleave_a_run(effects, reader):
    bills = [[f"{who}{number}" for number in range(60)] for who in "ab"]
    with start("run", *bills[0]) as one, start("run", *bills[1]) as two:
        assert [each.stdout.read().split() for each in (one, two)] == [["completed"] * 60] * 2
    messages = reader.session("s").messages()
    turns = [[message.text for message in messages[at : at + 4]] for at in range(0, 480, 4)]
    assert sorted(turn[0] for turn in turns) == sorted(bills[0] + bills[1])
    assert all(turn[3] == f"paid {turn[0]}" for turn in turns)
    assert len(effects()) == len(set(effects())) == 120


def test_an_approval_in_a_second_process_wakes_the_first(effects, reader):
    with start("attend", "large") as first:
        assert (first.stdout.readline(), effects()) == ("waiting\n", [])
        reader.session("s").approve(reader.pending()[0].id)
        assert first.stdout.readline() == "completed\n"
    assert effects() == ["s large"]


@pytest.mark.parametrize("limit", [300_000, 345_000, 390_000])
def test_a_full_disk_stops_the_effects_and_resumes_cleanly(effects, monkeypatch, limit):
    monkeypatch.setenv("RESULT_SIZE", "20000")
    *_, error, delivery, is_unchanged = finish("fill", str(limit))
    assert re.match(r"cannot write journal .*default\.db: .*disk.*full.*send again with id", error)
    assert is_unchanged == "True"
    if finish("run", delivery) == ["waiting"]:
        with wakeline.open_blocking_runtime() as runtime:
            runtime.session("s").resolve(runtime.pending()[0].id, "applied")
    assert finish("run", delivery, "next") == ["completed"] * 2
    assert effects() == [f"s {bill}" for bill in [*range(int(delivery) + 1), "next"]]


@pytest.mark.timeout(30 + KILLS * 3)
def test_random_kills_lose_no_acknowledged_message_and_repeat_no_effect(effects, reader):
    rng, acknowledged = random.Random(9), []
    for round in range(KILLS):
        with start("flood", str(round)) as victim:
            acknowledged.append(victim.stdout.readline().strip())
            time.sleep(rng.random() * 0.08)
            victim.kill()
            acknowledged += victim.stdout.read().splitlines()
        assert victim.returncode == -signal.SIGKILL
    finish("drain")
    received = collections.Counter()
    for info in reader.sessions():
        records = reader.session(info.id).records()
        said = of_kind(records, "input_received")
        received.update(f"{info.id} {each.id}" for each in said)
        assert [end.outcome for end in of_kind(records, "run_ended")] == ["completed"] * len(said)
    assert set(acknowledged) <= received.keys()
    assert max(received.values()) == max(collections.Counter(effects()).values()) == 1
    subprocess.run([sys.executable, "-m", "wakeline", "verify"], check=True)


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_the_sync_of_a_tools_start_precedes_its_effect(effects, tmp_path):
    trace = tmp_path / "trace"
    watch = ["strace", "-fy", "-s9999", "-epwrite64,write,fsync,fdatasync", f"-o{trace}"]
    subprocess.run([*watch, *PROGRAM, "run", "a", "b", "c"], check=True, capture_output=True)
    written = synced = 0
    syncing, durable_at_effect = set(), []
    for line in trace.read_text().splitlines():
        thread = line.split()[0]
        if "pwrite64(" in line and "-wal>" in line:
            written = max(
                [written, *map(int, re.findall(r'tool_started\\",\\"call\\":(\d+)', line))]
            )
        elif "sync(" in line and "-wal>" in line:
            syncing.add(thread)
        elif "write(" in line and "/effects>" in line:
            durable_at_effect.append(synced)
        if thread in syncing and line.endswith("= 0"):
            synced = written
            syncing.remove(thread)
    assert durable_at_effect == [1, 2, 3]

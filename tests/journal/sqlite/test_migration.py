"""Journals of format 1: their migration, and the unchecked values that they may hold."""

import shutil
import subprocess
import sys

import apsw
import pytest

import wakeline
from tests.golden.make import FOLDER
from wakeline_journal.records import codec
from wakeline_journal.sqlite import open_sqlite_journal

OLD_WORKER = """
import apsw, sys
lock = apsw.Connection(sys.argv[1])
lock.pragma("journal_mode", "memory")
lock.execute("BEGIN EXCLUSIVE")
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def old(db):
    shutil.copyfile(FOLDER / "format-1.sqlite", db)
    return db


def query(db, statement):
    connection = apsw.Connection(str(db))
    try:
        return connection.execute(statement).fetchall()
    finally:
        connection.close()


async def test_records_keep_their_bytes_and_the_old_release_can_no_longer_write(old):
    before = query(old, "SELECT * FROM records")
    async with open_sqlite_journal(old):
        pass
    assert query(old, "PRAGMA user_version") == [(codec.FORMAT,)]
    assert query(old, "SELECT * FROM records") == before
    with pytest.raises(apsw.SQLError):
        query(old, "SELECT mailed FROM sessions")


async def test_it_is_not_migrated_under_a_live_worker_of_the_old_release(old):
    token = "0123456789abcdef"
    (folder := old.with_name(f"{old.name}-owners")).mkdir()
    query(old, f"UPDATE sessions SET held = 1, owner = '{token}' WHERE id = 'ticket'")
    command = [sys.executable, "-c", OLD_WORKER, folder / token]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        with pytest.raises(wakeline.UnsupportedFormat, match="stop those workers"):
            async with open_sqlite_journal(old):
                pass
        async with open_sqlite_journal(old, readonly=True) as journal:
            assert (await journal.info("ticket")).owned
        assert query(old, "PRAGMA user_version") == [(1,)]
    async with open_sqlite_journal(old) as journal:
        assert not (await journal.info("ticket")).owned
    assert not folder.exists()


DEFINED = '{"kind":"agent_defined","definition":{"targets":[],"prompt":"a","tools":"b",%s}}'


@pytest.mark.parametrize(
    ("body", "path", "value"),
    [
        ('{"kind":"decided","request":3,"decision":"approved","by":null}', "by", ""),
        ('{"kind":"decided","request":3,"decision":"approved","by":0}', "by", ""),
        ('{"kind":"tool_returned","call":1,"text":"no","error":1}', "error", True),
        ('{"kind":"tool_returned","call":1,"text":"no","error":"yes"}', "error", True),
        ('{"kind":"tool_returned","call":1,"text":"ok","error":null}', "error", False),
        (
            DEFINED % '"compaction":{"max_tokens":64000.5}',
            "definition.compaction.max_tokens",
            64000,
        ),
        (DEFINED % '"compaction":{"tail_tokens":null}', "definition.compaction.tail_tokens", 20000),
        (DEFINED % '"limits":{"seconds":"60","cost":"0.5"}', "definition.limits.seconds", 60.0),
    ],
)
def test_a_value_of_the_wrong_type_is_read_as_it_was_meant(body, path, value):
    found = codec.decode(body.encode())
    for name in path.split("."):
        found = getattr(found, name)
    assert (found, type(found)) == (value, type(value))


def test_an_unknown_choice_is_not_guessed_at():
    with pytest.raises(wakeline.UnsupportedFormat, match="upgrade"):
        codec.decode(b'{"kind":"decided","request":3,"decision":"edited","by":null}')

"""A SQLite journal beside what real programs do to its files: read, remove, replace and lock."""

import shutil
import sqlite3
import subprocess
import sys

import apsw
import pytest
import trio

import wakeline
from wakeline import Agent, StorageFailed
from wakeline.testing import ScriptedModel
from wakeline.testing.conformance import batch, begin, notes_of
from wakeline_journal.sqlite import open_sqlite_journal
from wakeline_journal.sqlite.database import SqliteDatabase


def read_every_file(db):
    for file in db.parent.iterdir():
        file.read_bytes()


def query_in_this_process(db):
    connection = sqlite3.connect(db)
    connection.execute("SELECT count(*) FROM records").fetchall()
    connection.close()


def in_another_process(db, statement):
    program = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], 0.1)"
    program += "; print(c.execute(sys.argv[2]).fetchone()); c.close()"
    ran = subprocess.run([sys.executable, "-c", program, db, statement], capture_output=True)
    return ran.stdout.decode().strip()


@pytest.mark.parametrize("touch", [read_every_file, query_in_this_process])
async def test_reading_its_files_loses_no_commit_and_frees_no_session(db, touch):
    async with open_sqlite_journal(db) as journal, open_sqlite_journal(db) as other:
        claim = await begin(journal)
        touch(db)
        in_another_process(db, "SELECT 1 FROM records")  # it would delete the log as it closed
        await journal.append(batch(claim, "kept"))
        assert in_another_process(db, "SELECT count(*) FROM records") == "(2,)"
        assert await other.claim("s") is None
    assert [file.name for file in db.parent.iterdir()] == [db.name]


def test_a_read_keeps_its_view_though_the_files_are_closed_meanwhile(db):
    database = SqliteDatabase(db)
    with database.writing() as sql:
        sql.execute("INSERT INTO blobs VALUES (x'01', x'01')")
    with database.reading() as sql:
        list(sql.execute("SELECT 1 FROM sessions"))
        read_every_file(db)
        assert in_another_process(db, "PRAGMA wal_checkpoint(TRUNCATE)").startswith("(1,")
        assert list(sql.execute("SELECT data FROM blobs")) == [(b"\x01",)]
    database.close()


def test_a_write_keeps_other_writers_out_though_the_files_are_closed_meanwhile(db):
    program = "import sys; from wakeline_journal.sqlite import database, files"
    program += "; files.PATIENCE_SECONDS = 0.1; database.SqliteDatabase(sys.argv[1])"
    database = SqliteDatabase(db)
    with database.writing():
        read_every_file(db)
        ran = subprocess.run([sys.executable, "-c", program, db], capture_output=True, text=True)
        assert in_another_process(db, "CREATE TABLE mine (x)") == ""  # the database is locked
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            sqlite3.connect(db, 0).execute("CREATE TABLE mine (x)")
    database.close()
    assert "another process has kept it locked" in ran.stderr


def replace(db, older):
    older.replace(db)


def overwrite(db, older):
    shutil.copyfile(older, db)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda db, _: db.unlink(), "journal.db has been removed"),
        (lambda db, _: db.with_name("journal.db-wal").unlink(), "-wal has been removed"),
        (lambda db, _: db.with_name("journal.db-shm").unlink(), "-shm has been removed"),
        (lambda db, _: shutil.rmtree(db.parent), "has been removed"),
        (
            lambda db, _: db.with_name("journal.db-wal").write_bytes(b""),
            "-wal has been overwritten",
        ),
        (replace, "has been replaced"),
        (overwrite, "has been overwritten"),
    ],
)
async def test_a_journal_that_is_no_longer_in_place_acknowledges_nothing(tmp_path, harm, cause):
    db, older = tmp_path / "app" / "journal.db", tmp_path / "older.db"
    agent = Agent("a", model=ScriptedModel("ok"))
    async with wakeline.open_runtime(agent, journal=db) as runtime:
        await runtime.session("s").run("One.")
        await runtime.journal.backup(older, lambda done, total: None)
        harm(db, older)
        for _ in range(2):
            with pytest.raises(StorageFailed, match=cause):
                await runtime.session("t").send("Two.")


async def test_checkpoints_and_a_touch_are_not_taken_for_an_overwrite(db):
    async with open_sqlite_journal(db) as journal, open_sqlite_journal(db) as other:
        for number, mode in enumerate(["PASSIVE", "TRUNCATE", "RESTART", "FULL"] * 2):
            writer = other if number % 3 else journal
            await writer.append(batch(await begin(writer, str(number)), "x" * 50_000))
            in_another_process(db, f"PRAGMA wal_checkpoint({mode})")
            db.touch()
        assert await notes_of(journal, "7") == ["x" * 50_000]


async def test_a_locked_journal_lets_a_caller_and_the_runtime_leave(db, open_with):
    release = trio.Event()

    @wakeline.tool
    async def work():
        """Work."""
        await release.wait()

    model = ScriptedModel([wakeline.testing.call("work"), "ok"])
    async with open_with(Agent("a", model=model, tools=[work]), grace=0.1) as runtime:
        await runtime.session("busy").send("Go.")
        async for event in runtime.session("busy").follow():
            if event.kind == "tool_started":
                break
        other = apsw.Connection(str(db))
        other.set_busy_timeout(10_000)
        other.execute("BEGIN IMMEDIATE")
        release.set()
        began = trio.current_time()
        with trio.move_on_after(0.1) as scope:
            await runtime.session("s").send("Hello.")
        assert scope.cancelled_caught
    assert trio.current_time() - began < 30  # a lock is waited for for a minute
    other.close()


async def test_a_message_whose_sender_gave_up_still_runs_once_the_lock_is_gone(db, open_with):
    async with open_with(Agent("a", model=ScriptedModel("ok"))) as runtime:
        other = apsw.Connection(str(db))
        other.execute("BEGIN IMMEDIATE")
        with trio.move_on_after(0.1):
            await runtime.session("s").send("Hello.", id="m")
        other.close()
        async for event in runtime.session("s").follow():
            if event.kind == "run_ended":
                break
        assert event.outcome == "completed"

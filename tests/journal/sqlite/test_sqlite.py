import functools
import os
import stat

import apsw
import pytest
import trio

from wakeline.testing.conformance import JournalConformance, batch, begin, delivery, notes_of
from wakeline_journal import errors
from wakeline_journal.records import codec
from wakeline_journal.sqlite import open_sqlite_journal


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name.db"


@pytest.fixture
def connect(path):
    return functools.partial(open_sqlite_journal, path)


class TestConformance(JournalConformance):
    pass


def tamper(path, statement, *values):
    connection = apsw.Connection(str(path))
    connection.execute(statement, values)
    connection.close()


async def write_two_sessions(connect):
    async with connect() as journal:
        for session in "s", "t":
            await journal.append(batch(await begin(journal, session), "one", "two", "three"))


@pytest.mark.parametrize(
    ("statement", "seq", "cause"),
    [
        ("UPDATE records SET body = CAST(replace(body, 'two', 'twp') AS BLOB)", 3, "hash"),
        ("UPDATE records SET body = zeroblob(length(body))", 3, "hash"),
        ("DELETE FROM records", 3, "missing"),
        ("DELETE FROM records", 4, "missing"),
    ],
)
async def test_damage_is_named_and_spares_what_precedes_it(connect, path, statement, seq, cause):
    await write_two_sessions(connect)
    tamper(path, f"{statement} WHERE session = 1 AND seq = {seq}")
    async with connect() as journal:
        assert len(await journal.read("s")) == seq - 1
        with pytest.raises(errors.JournalDamaged, match=f"'s' is damaged at record {seq}.*{cause}"):
            await journal.read("s", after=seq - 1)
        assert await notes_of(journal, "t") == ["one", "two", "three"]


async def test_a_kind_from_a_later_release_is_no_damage(connect, path):
    await write_two_sessions(connect)
    async with connect() as journal:
        body = b'{"kind":"teleported","seq":4}'
        link = codec.chain((await journal.read("s"))[2].hash, body)
        tamper(path, "UPDATE records SET body = ?, hash = ? WHERE session=1 AND seq=4", body, link)
        with pytest.raises(errors.UnsupportedFormat, match=r"record 4.*teleported.*upgrade"):
            await journal.read("s", after=3)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "format 99"), ("PRAGMA application_id = 7", "not a Wakeline")],
)
async def test_a_file_that_is_not_ours_is_left_as_it_is(connect, path, statement, message):
    await write_two_sessions(connect)
    tamper(path, statement)
    before = path.read_bytes()
    with pytest.raises(errors.UnsupportedFormat, match=message):
        async with connect():
            pass
    assert path.read_bytes() == before


async def test_a_text_file_is_not_taken_for_a_journal(connect, path):
    path.write_text("my notes\n" * 100)
    with pytest.raises(errors.UnsupportedFormat, match="not a Wakeline journal"):
        async with connect():
            pass
    assert path.read_text() == "my notes\n" * 100


async def test_only_the_user_can_read_the_files(connect, tmp_path):
    old = os.umask(0)
    try:
        async with connect() as journal:
            await begin(journal)
            modes = [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.rglob("*")]
    finally:
        os.umask(old)
    assert sorted(modes) == [0o600, 0o600, 0o600]


async def test_a_reader_neither_makes_nor_changes_a_journal(connect, path):
    with pytest.raises(errors.StorageFailed, match="No such file"):
        async with connect(readonly=True):
            pass
    await write_two_sessions(connect)
    async with connect(readonly=True) as journal:
        assert await notes_of(journal) == ["one", "two", "three"]
        with pytest.raises(errors.StorageFailed, match="readonly"):
            await journal.deliver(delivery(id="2"))


async def test_writers_that_start_together_share_one_new_file(connect):
    async def write(number):
        async with connect() as journal:
            await journal.deliver(delivery(id=str(number)))

    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(write, number)
    async with connect() as journal:
        assert sorted(mail.key for mail in await journal.inbox("s")) == list("01234567")


async def test_writes_that_wait_together_share_a_commit(connect, path):
    async with connect() as journal:
        claims = [await begin(journal, str(number)) for number in range(100)]
        log = journal.files[1]
        before = log.stat().st_size
        async with trio.open_nursery() as nursery:
            for claim in claims:
                nursery.start_soon(journal.append, batch(claim, "note"))
        assert 0 < log.stat().st_size - before < 100 * 4096  # each commit logs a page at least


async def test_a_long_read_delays_the_scrub_and_not_the_deletion(connect, path, caplog):
    async with connect() as journal:
        await journal.append(batch(await begin(journal), "planted-string"))
        reader = apsw.Connection(str(path))
        reader.execute("BEGIN; SELECT count(*) FROM records").fetchall()
        assert await journal.delete(["s"]) == ["s"]
        assert "deleted text stays" in caplog.text
        reader.execute("COMMIT")
        with trio.move_on_after(0.3):
            await journal.changed()
        assert journal.files[1].stat().st_size == 0
        reader.close()
    assert b"planted-string" not in path.read_bytes()


async def test_damage_outside_the_records_is_found_and_hides_no_session(connect, path):
    await write_two_sessions(connect)
    tamper(path, "UPDATE sessions SET context = x'7b22' WHERE id = 's'")
    async with connect() as journal:
        assert [info.id for info in await journal.sessions()] == ["t", "s"]
        assert await journal.check() == []
    tamper(path, "PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE name = 'children'")
    async with connect() as journal:
        assert await journal.check()

"""A journal behind a real PgBouncer, which is in transaction mode unless a test says otherwise."""

import pytest
import trio

import wakeline
from tests.journal.postgres.rig import eventually
from tests.journal.postgres.test_workers import (
    Dictated,
    live_text,
    no_polling,  # noqa: F401
    open_worker,
)
from tests.journal.postgres.wire import open_wire
from tests.rig import Gate
from wakeline.testing import ScriptedModel, call
from wakeline.testing.conformance import (
    JournalConformance,
    batch,
    begin,
    delivery,
    listed,
    notes_of,
)
from wakeline_journal import errors

SESSION_STATE = """
SELECT name, setting FROM pg_settings
UNION ALL SELECT 'prepared', statement FROM pg_prepared_statements
UNION ALL SELECT 'listening', channel FROM pg_listening_channels() channel
UNION ALL SELECT 'lock', mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
UNION ALL SELECT 'process', pg_backend_pid()::text
"""


@pytest.fixture
def connect(pooled_url):
    return lambda settings="", **options: wakeline.open_journal(pooled_url + settings, **options)


@pytest.fixture
def narrow(open_pgbouncer):
    """A pooler with one connection to the server, which everybody must share."""
    with open_pgbouncer(size=1) as pooler:
        yield pooler


def as_another_program(pooler, statement):
    import psycopg

    with psycopg.connect(pooler.url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return sorted(cursor.fetchall()) if cursor.description else None


class TestConformance(JournalConformance):
    pass


async def test_journals_that_share_a_server_connection_leave_nothing_on_it(narrow, schema):
    before = as_another_program(narrow, SESSION_STATE)
    agent = wakeline.Agent("a", model=ScriptedModel("Done."))
    async with (
        wakeline.open_runtime(agent, journal=f"{narrow.url}?schema={schema}_a") as one,
        wakeline.open_runtime(agent, journal=f"{narrow.url}?schema={schema}_b") as two,
        wakeline.open_journal(f"{narrow.url}?schema={schema}_a", readonly=True) as reader,
    ):
        for number in range(3):  # enough commits for psycopg to prepare their statements
            async with trio.open_nursery() as nursery:
                nursery.start_soon(one.session(f"a{number}").run, "Go.")
                nursery.start_soon(two.session(f"b{number}").run, "Go.")
        assert sorted(await listed(reader)) == ["a0", "a1", "a2"]
        assert sorted(await listed(two.journal)) == ["b0", "b1", "b2"]
        assert await trio.to_thread.run_sync(as_another_program, narrow, SESSION_STATE) == before


async def test_what_another_program_leaves_on_the_connection_does_no_harm(narrow, schema, admin):
    as_another_program(
        narrow,
        "CREATE TEMPORARY TABLE sessions (cookie text); SET search_path = elsewhere;"
        " SET default_transaction_read_only = on",
    )
    url = f"{narrow.url}?schema={schema}&target_session_attrs=any"
    async with wakeline.open_journal(url) as journal:
        await journal.append(batch(await begin(journal), "kept"))
        assert await notes_of(journal) == ["kept"]
    assert admin("SELECT id FROM sessions") == [("s",)]


async def test_a_commit_is_synchronous_although_the_server_says_otherwise(connect, admin):
    async with connect() as journal:
        admin("ALTER TABLE inbox ADD durability text DEFAULT current_setting('synchronous_commit')")
        await journal.deliver(delivery())
    assert admin("SELECT durability FROM inbox") == [("on",)]


@pytest.mark.usefixtures("no_polling", "no_crashes")
async def test_mail_decisions_and_cancels_do_not_wait_for_the_slow_poll(pooled_url):
    gate = Gate()

    @wakeline.tool(approval=True)
    async def refund() -> None:
        """Pay back."""
        await gate()

    agent = wakeline.Agent("a", model=ScriptedModel([call("refund"), "Done."]), tools=[refund])
    async with open_worker(pooled_url, agent), wakeline.open_runtime(journal=pooled_url) as front:
        session = front.session("s", "a")
        [asked] = (await session.run("Refund me.")).pending
        await session.approve(asked.id)
        await gate.reached.wait()
        await session.cancel()
        assert (await session.wait()).outcome == "cancelled"


@pytest.mark.usefixtures("no_polling", "no_crashes")
async def test_another_workers_text_arrives_whole_before_its_record(pooled_url):
    model = Dictated("one two")
    await model.dictate.send("one")
    model.dictate.close()
    async with (
        open_worker(pooled_url, wakeline.Agent("a", model=model)),
        wakeline.open_runtime(journal=pooled_url) as front,
        front.session("s", "a").stream("Count.") as events,
    ):
        assert await live_text(events, 7) == "one two"


async def test_text_is_live_through_a_pooler_that_is_declared_to_keep_sessions(
    open_pgbouncer, schema
):
    model = Dictated("one two")
    with open_pgbouncer(mode="session") as pooler:
        url = f"{pooler.url}?schema={schema}&pool_mode=session"
        async with (
            open_worker(url, wakeline.Agent("a", model=model)),
            wakeline.open_runtime(journal=url) as front,
            front.session("s", "a").stream("Count.") as events,
        ):
            await model.dictate.send("one")
            assert await live_text(events, 3) == "one"


def test_an_unknown_pool_mode_is_refused(connect):
    with pytest.raises(errors.InvalidInput, match="session or transaction; got 'statement'"):
        connect("&pool_mode=statement")


async def test_a_stalled_writer_is_evicted(pooler, pooled_url, connect):
    async with (
        open_wire(pooler, pooled_url) as wire,
        wakeline.open_journal(f"{wire.url}&lease=600") as stalled,
        connect("&lease=1") as other,
    ):
        claim = await begin(stalled)
        wire.strike(b"slow", "stall")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stalled.append, batch(claim, "slow"))
            await wire.struck.wait()
            await other.deliver(delivery(id="2"))
        assert await notes_of(other) == ["slow"]


async def test_a_commit_whose_answer_is_lost_happens_once(pooler, pooled_url):
    async with open_wire(pooler, pooled_url) as wire, wakeline.open_journal(wire.url) as journal:
        claim = await begin(journal)
        wire.strike(b"fateful", "lose the answer")
        await journal.append(batch(claim, "fateful"))
        assert wire.struck.is_set()
        assert await notes_of(journal) == ["fateful"]


async def test_a_lease_is_renewed_and_lapses(pooler, pooled_url, connect, admin):
    async with (
        open_wire(pooler, pooled_url) as wire,
        wakeline.open_journal(f"{wire.url}&lease=1") as owner,
        connect() as other,
    ):
        await begin(owner)
        first = admin("SELECT renewed FROM workers")
        await eventually(lambda: admin("SELECT renewed FROM workers") > first)
        wire.is_down = True
        wire.cut()
        assert (await eventually(lambda: other.claim("s"))).epoch == 2


async def test_a_reader_neither_makes_nor_changes_a_journal(connect, admin):
    with pytest.raises(errors.UnsupportedFormat, match="does not exist"):
        async with connect(readonly=True):
            pass
    async with connect() as journal:
        await journal.append(batch(await begin(journal), "kept"))
    async with connect(readonly=True) as reader:
        assert await notes_of(reader) == ["kept"]
        with pytest.raises(errors.StorageFailed, match="readonly"):
            await reader.deliver(delivery(id="2"))
        assert admin("SELECT token FROM workers") == []

import contextlib
import random
import subprocess
import sys
import time

import pytest
import trio

import wakeline
from wakeline.testing.conformance import (
    AGENTS,
    JournalConformance,
    batch,
    begin,
    blobs_of,
    delivery,
    has_blob,
    listed,
    notes_of,
)
from wakeline_journal import errors
from wakeline_journal.write_types import Draft


class TestConformance(JournalConformance):
    pass


@contextlib.asynccontextmanager
async def open_many(connect, count):
    async with contextlib.AsyncExitStack() as stack:
        yield [await stack.enter_async_context(connect()) for _ in range(count)]


def test_importing_wakeline_does_not_import_the_driver():
    code = "import sys, wakeline; sys.exit('psycopg' in sys.modules or 'temporalio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_workers_that_start_together_share_one_new_schema(connect):
    async def write(number):
        async with connect() as journal:
            await journal.deliver(delivery(id=str(number)))

    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(write, number)
    async with connect() as journal:
        assert sorted(mail.key for mail in await journal.inbox("s")) == list("01234567")


async def test_a_later_format_is_refused(connect, admin):
    async with connect():
        admin("UPDATE wakeline SET format = 99")
    with pytest.raises(errors.UnsupportedFormat, match=r"format 99.*upgrade"):
        async with connect():
            pass


async def test_a_schema_that_is_not_ours_is_left_as_it_is(connect, admin, schema):
    admin(f"CREATE SCHEMA {schema}; CREATE TABLE sessions (cookie text)")
    with pytest.raises(errors.UnsupportedFormat, match="holds other tables"):
        async with connect():
            pass
    assert admin("SELECT tablename FROM pg_tables WHERE schemaname = %s", schema) == [("sessions",)]


async def test_a_role_needs_only_a_schema_of_its_own(server, admin, schema):
    admin(f"CREATE ROLE {schema} LOGIN PASSWORD 'p@ss/w?rd&'; CREATE SCHEMA AUTHORIZATION {schema}")
    url = f"postgres://{schema}:p%40ss%2Fw%3Frd%26@127.0.0.1:{server.port}/postgres?schema={schema}"
    async with wakeline.open_journal(url) as journal:
        await journal.append(batch(await begin(journal), "kept"))
        assert await notes_of(journal) == ["kept"]


async def test_a_reader_needs_only_to_select(connect, server, admin, schema):
    async with connect() as journal:
        await journal.append(batch(await begin(journal), "kept"))
    admin(
        f"CREATE ROLE {schema} LOGIN PASSWORD 'reader'; GRANT USAGE ON SCHEMA {schema} TO {schema};"
        f" GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {schema}"
    )
    url = f"postgresql://{schema}:reader@127.0.0.1:{server.port}/postgres?schema={schema}"
    async with wakeline.open_journal(url, readonly=True) as journal:
        assert (await listed(journal), await notes_of(journal)) == (["s"], ["kept"])


async def test_a_database_that_cannot_hold_every_name_is_refused(server, admin, schema):
    admin(f"CREATE DATABASE {schema} ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(errors.UnsupportedFormat, match=r"LATIN1.*UTF8"):
        async with wakeline.open_journal(f"{server.url.rpartition('/')[0]}/{schema}"):
            pass


async def test_a_reader_neither_makes_nor_changes_a_journal(connect, admin):
    with pytest.raises(errors.UnsupportedFormat, match="does not exist"):
        async with connect(readonly=True):
            pass
    async with connect() as journal:
        await journal.append(batch(await begin(journal), "kept"))
    async with connect(readonly=True) as journal:
        assert await notes_of(journal) == ["kept"]
        for write in journal.deliver(delivery(id="2")), journal.claim("s"), journal.delete(["s"]):
            with pytest.raises(errors.StorageFailed, match="readonly"):
                await write
        assert admin("SELECT token FROM workers UNION SELECT writer FROM commits") == []


async def test_damage_is_named_and_spares_what_precedes_it(connect, admin):
    async with connect() as journal:
        await journal.append(batch(await begin(journal), "one", "two"))
        admin("UPDATE records SET body = body || ' ' WHERE seq = 3")
        assert await notes_of(journal) == ["one"]
        with pytest.raises(errors.JournalDamaged, match="'s' is damaged at record 3"):
            await journal.read("s", after=2)


async def test_the_longest_names_fit_the_indexes(connect):
    rng = random.Random(0)
    name = "".join(chr(rng.randrange(0x20000, 0x2A000)) for _ in range(512))
    awkward = [name, "NULL", '{"a",b}', "\\", " "]
    async with connect() as journal:
        parent = (await begin(journal, name)).incarnation
        for id in awkward[1:]:
            await journal.deliver(delivery(id, f"message {name}", parent=parent))
        assert (await journal.heads(awkward)).keys() == set(awkward)


async def test_workers_open_the_same_sessions_and_blobs_at_once(connect, server):
    ids, receipts, logged = [f"s{number}" for number in range(60)], [], len(server.log)

    async def deliver(journal, id):
        blobs = blobs_of(id.encode(), b"the prompt")
        receipts.append(await journal.deliver(delivery(id, blobs=blobs, claim_for=AGENTS)))

    async with open_many(connect, 4) as journals:
        async with trio.open_nursery() as nursery:
            for seed, journal in enumerate(journals):
                for id in random.Random(seed).sample(ids, len(ids)):
                    nursery.start_soon(deliver, journal, id)
        assert sorted(await listed(journals[0])) == sorted(ids)
    assert sum(not receipt.duplicate for receipt in receipts) == len(ids)
    assert sorted(receipt.claim.session for receipt in receipts if receipt.claim) == sorted(ids)
    assert "ERROR" not in server.log[logged:]  # no deadlock and no collision, even one retried


async def test_one_of_two_drafts_gets_an_id_that_both_want(connect):
    async def publish(journal, id):
        claim = await journal.draft(Draft("agent", {}, 1.0))
        try:
            await journal.append(batch(claim, "note", publish=id))
        except errors.SessionExists:
            refused.append(id)

    ids, refused = list("abcdefghij"), []
    async with open_many(connect, 2) as journals:
        for id in ids:
            async with trio.open_nursery() as nursery:
                for journal in journals:
                    nursery.start_soon(publish, journal, id)
        assert sorted(await listed(journals[0])) == refused == ids


async def test_a_blob_is_not_deleted_under_a_new_use(connect, admin):
    async with open_many(connect, 2) as (one, two):
        await begin(one, "old", blobs=blobs_of(b"shared"))
        admin(
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';"
            " CREATE TRIGGER dawdle AFTER INSERT ON blob_uses EXECUTE FUNCTION dawdle()"
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(two.deliver, delivery("new", blobs=blobs_of(b"shared")))
            sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            while nursery.child_tasks and not admin(sleeping):  # noqa: ASYNC110
                await trio.sleep(0.01)
            assert await one.delete(["old"]) == ["old"]
        assert await has_blob(one, b"shared")


async def test_a_busy_event_loop_does_not_let_a_lease_lapse(connect):
    async with connect("&lease=1.5") as owner, connect() as other:
        await begin(owner)
        time.sleep(2)
        assert await other.claim("s") is None


async def test_backup_gives_a_pg_dump_command_that_works(connect, server, tmp_path):
    async with connect("&lease=5") as journal:
        await begin(journal)
        with pytest.raises(errors.InvalidInput, match="pg_dump") as refusal:
            await journal.backup(tmp_path / "my copy", print)
    command = str(refusal.value).partition(": ")[2]
    assert server.password not in command
    env = {"PATH": str(server.programs), "PGPASSWORD": server.password}
    await trio.run_process(command, shell=True, env=env)
    restore = [server.programs / "pg_restore", "--file=-", tmp_path / "my copy"]
    assert b"hello".hex().encode() in (await trio.run_process(restore, capture_stdout=True)).stdout

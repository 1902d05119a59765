import contextlib

import pytest
import trio

import wakeline
from tests.journal.postgres.rig import eventually
from tests.journal.postgres.wire import READY, open_wire
from wakeline.testing.conformance import AGENTS, batch, begin, delivery, notes_of
from wakeline_journal import errors


@pytest.mark.parametrize("fault", ["lose the answer", "lose the request", "stall and hang up"])
async def test_a_commit_that_is_cut_off_happens_once_and_says_so(server, url, fault):
    async with (
        open_wire(server, url) as wire,
        wakeline.open_journal(f"{wire.url}&lease=1") as journal,
    ):
        claim = await begin(journal)
        wire.strike(b"fateful", fault)
        await journal.append(batch(claim, "fateful"))
        assert wire.struck.is_set()
        wire.strike(b"momentous", fault)
        assert not (await journal.deliver(delivery(id="2", text="momentous"))).duplicate
        assert await notes_of(journal) == ["fateful"]
        assert [mail.key for mail in await journal.inbox("s")] == ["m", "2"]


async def test_a_commit_whose_fate_cannot_be_learned_is_an_error(server, url):
    async with (
        open_wire(server, url) as wire,
        wakeline.open_runtime(journal=f"{wire.url}&patience=0.3") as runtime,
    ):
        session = runtime.session("s", "agent")
        await session.send("first")
        wire.strike(b"fateful", "lose the answer")
        wire.is_down = True  # for new connections
        with pytest.raises(errors.StorageFailed, match=r"whether a commit reached.*id='m'"):
            await session.send("fateful", id="m")
        wire.is_down = False
        await session.send("fateful", id="m")
        assert [mail.record.text for mail in await runtime.journal.inbox("s")] == [
            "first",
            "fateful",
        ]


async def test_a_writer_that_stops_in_mid_commit_does_not_keep_its_locks(server, url, connect):
    async with (
        open_wire(server, url) as wire,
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
        assert len(await other.inbox("s")) == 2


@contextlib.contextmanager
def locking(server, schema, session):
    import psycopg

    with psycopg.connect(server.url, options=f"-c search_path={schema}") as rival:
        rival.execute("SELECT FROM sessions WHERE id = %s FOR UPDATE", (session,))
        yield


async def test_a_locked_session_waits_alone_and_keeps_its_order(connect, server, schema):
    async with connect("&lease=600") as journal:
        await begin(journal)
        free = await begin(journal, "free")
        async with trio.open_nursery() as nursery:
            with locking(server, schema, "s"):
                for id in "123":
                    nursery.start_soon(journal.deliver, delivery(id=id))
                    await journal.append(batch(free, id))
                    await journal.deliver(delivery(f"new-{id}"))
                assert len(await journal.inbox("s")) == 1
        assert [mail.key for mail in await journal.inbox("s")] == ["m", "1", "2", "3"]
        assert await notes_of(journal, "free") == ["1", "2", "3"]


async def test_a_session_that_stays_locked_fails_alone(connect, server, schema):
    async with connect("&lease=1&patience=0") as journal:
        await begin(journal)
        with locking(server, schema, "s"):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(journal.deliver, delivery("free"))
                with pytest.raises(errors.StorageFailed, match="session 's' locked for 1 s"):
                    await journal.deliver(delivery(id="2"))
        assert [len(await journal.inbox(id)) for id in ("s", "free")] == [1, 1]


async def test_a_deadlock_is_tried_again(connect, server, schema, admin):
    """The journal is held back until its rival waits, so it is the one that closes the circle."""
    import psycopg

    def waiting():
        return len(admin("SELECT 1 FROM pg_locks WHERE NOT granted"))

    options, logged = f"-c search_path={schema} -c deadlock_timeout=1h", len(server.log)
    async with connect("&lease=600&options=-cdeadlock_timeout%3D10ms") as journal:
        await begin(journal)
        with (
            psycopg.connect(server.url, options=options) as gate,
            psycopg.connect(server.url, options=options) as rival,
        ):
            gate.execute("LOCK deliveries IN SHARE MODE")
            rival.execute("LOCK inbox IN SHARE MODE")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(journal.deliver, delivery(id="2"))
                await eventually(lambda: waiting() == 1)
                wait_for_journal = "SELECT FROM commits FOR UPDATE; COMMIT"
                nursery.start_soon(trio.to_thread.run_sync, rival.execute, wait_for_journal)
                await eventually(lambda: waiting() == 2)
                gate.commit()
        assert len(await journal.inbox("s")) == 2
    assert "deadlock detected" in server.log[logged:]


async def test_a_crash_of_the_server_loses_no_commit_and_no_session(connect, server, admin):
    async with connect("&lease=600") as owner, connect() as other:
        claim = await begin(owner)
        await owner.append(batch(claim, "before"))
        server.crash()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(owner.append, batch(claim, "during"))
            await trio.to_thread.run_sync(server.start)
        admin("UPDATE workers SET renewed = now() - interval '1 hour'")  # as after a long outage
        assert await other.claim("s") is None
        assert await notes_of(other) == ["before", "during"]


async def test_an_owner_whose_lease_lapsed_keeps_what_nobody_took(server, url, connect):
    async with (
        open_wire(server, url) as wire,
        wakeline.open_journal(f"{wire.url}&lease=1") as owner,
        connect() as other,
    ):
        kept, lost = await begin(owner, "kept"), await begin(owner, "lost")
        wire.is_down = True
        wire.cut()
        await eventually(lambda: other.claim("lost"))
        wire.is_down = False
        await owner.append(batch(kept, "still mine"))
        with pytest.raises(errors.OwnershipLost):
            await owner.append(batch(lost, "too late"))
        assert await other.claimable(AGENTS, 5.0, 10) == []
        assert [await notes_of(other, id) for id in ("kept", "lost")] == [["still mine"], []]


async def test_a_read_that_waits_out_an_outage_can_be_cancelled(server, url):
    async with (
        open_wire(server, url) as wire,
        wakeline.open_journal(f"{wire.url}&patience=3600") as journal,
    ):
        wire.is_down = True
        wire.cut()
        with trio.move_on_after(0.1) as waiting:
            await journal.sessions()
        assert waiting.cancelled_caught


async def test_a_commit_takes_few_round_trips_however_many_share_it(server, url):
    async with (
        open_wire(server, url) as wire,
        wakeline.open_journal(f"{wire.url}&lease=3600") as journal,  # no renewal falls due
    ):
        claims = [await begin(journal, str(number)) for number in range(40)]
        await eventually(lambda: b"Hello" in wire.answered)
        wire.answered.clear()
        async with trio.open_nursery() as nursery:
            for claim in claims:
                nursery.start_soon(journal.append, batch(claim, "note", drain=True))
                nursery.start_soon(journal.deliver, delivery(claim.session, "2"))
        commits, end_of_hello = wire.answered.count(b"COMMIT\0"), 2
        assert 1 <= commits <= 2
        assert wire.answered.count(READY) <= 3 * commits + end_of_hello

"""A peer that keeps its connections open and stops answering, and a server that is only slow."""

import contextlib
import signal

import pytest
import trio

import wakeline
from tests.journal.postgres.rig import eventually
from tests.journal.postgres.wire import open_wire
from wakeline.testing import ScriptedModel
from wakeline.testing.conformance import batch, begin, delivery, listed, notes_of
from wakeline_journal import errors


@pytest.fixture
def short_silences(monkeypatch, server):
    for module in "retry", "hints":
        monkeypatch.setattr(f"wakeline_journal.postgres.{module}.MIN_SILENCE_SECONDS", 0.2)
    monkeypatch.setattr("wakeline_journal.postgres.silence.MIN_PROBE_SECONDS", 0.1)


@pytest.fixture
def unhurried_probes(monkeypatch, short_silences):
    """On a busy machine, the server may be slow to say what a connection is doing."""
    monkeypatch.setattr("wakeline_journal.postgres.silence.MIN_PROBE_SECONDS", 60)


@contextlib.contextmanager
def frozen(pooler):
    """It thaws only when the block ends, so a wait without a bound never returns."""
    pooler.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        pooler.process.send_signal(signal.SIGCONT)


async def test_every_caller_fails_after_patience_and_the_journal_recovers(pooler, pooled_url):
    async def fails(call, *args):
        with pytest.raises(errors.StorageFailed, match=r"not answered|timeout expired"):
            await call(*args)

    async def is_back():
        with contextlib.suppress(errors.StorageFailed):
            return await journal.deliver(delivery(id="3"))

    async with wakeline.open_journal(f"{pooled_url}&patience=1&lease=1") as journal:
        claim = await begin(journal)
        with frozen(pooler), trio.fail_after(30):  # four at a time, the reads would take 100 s
            async with trio.open_nursery() as nursery:
                nursery.start_soon(fails, journal.append, batch(claim, "lost"))
                nursery.start_soon(fails, journal.deliver, delivery(id="2"))
                nursery.start_soon(fails, journal.delete, ["s"])
                for _ in range(200):
                    nursery.start_soon(fails, journal.info, "s")
        await eventually(is_back)
        assert [mail.key for mail in await journal.inbox("s")] == ["m", "3"]


@pytest.mark.usefixtures("short_silences")
@pytest.mark.parametrize("mode", ["session", "transaction"])
async def test_reads_can_be_cancelled_and_a_runtime_closes_whatever_its_patience(
    open_pgbouncer, schema, mode
):
    agent = wakeline.Agent("a", model=ScriptedModel("Done."))
    with open_pgbouncer(mode=mode) as pooler, contextlib.ExitStack() as until_closed:
        url = f"{pooler.url}?schema={schema}&patience=3600&lease=1&pool_mode={mode}"
        async with wakeline.open_runtime(agent, journal=url) as runtime:
            await runtime.session("s").run("Go.")
            await runtime.journal.deliver(delivery("elsewhere"))  # which leaves a hint to send
            until_closed.enter_context(frozen(pooler))
            with trio.move_on_after(0.3) as reading:
                async with trio.open_nursery() as nursery:
                    for _ in range(4):  # some have a connection, and some must make one
                        nursery.start_soon(runtime.sessions)
    assert reading.cancelled_caught


@pytest.mark.usefixtures("unhurried_probes")
@pytest.mark.parametrize("way", ["url", "pooled_url"])
async def test_a_statement_that_takes_longer_than_patience_is_waited_for(request, way, admin):
    async with wakeline.open_journal(f"{request.getfixturevalue(way)}&patience=0") as journal:
        admin(
            "CREATE SEQUENCE tries; CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN PERFORM nextval('tries'), pg_sleep(0.8); RETURN NULL; END $$;"
            " CREATE TRIGGER dawdle AFTER INSERT ON inbox EXECUTE FUNCTION dawdle()"
        )
        await journal.deliver(delivery())
        assert await listed(journal) == ["s"]
    assert admin("SELECT last_value FROM tries") == [(1,)]


@pytest.mark.usefixtures("unhurried_probes")
async def test_one_silent_connection_is_replaced(server, url):
    async with (
        open_wire(server, url) as wire,
        wakeline.open_journal(f"{wire.url}&patience=0") as journal,
    ):
        await journal.append(batch(await begin(journal), "kept"))
        wire.strike(b"REPEATABLE READ", "stall")
        assert await notes_of(journal) == ["kept"]
        assert wire.struck.is_set()

"""A PostgreSQL journal that the first release wrote opens whole, and goes on."""

import json

import pytest
import trio

import wakeline
from tests.golden.make import FOLDER, Stage
from wakeline.debugging import request_body
from wakeline.keeping import verify
from wakeline_journal.records.codec import FORMAT


@pytest.fixture(autouse=True)
def _format_1(admin, schema):
    admin((FOLDER / "format-1.postgres.sql").read_text().replace("golden", schema))


@pytest.mark.parametrize("readonly", [True, False])
async def test_it_verifies_and_gives_its_exact_requests(connect, admin, readonly):
    before, rebuilt = admin("SELECT * FROM records ORDER BY session, seq"), set()
    async with connect(readonly=readonly) as journal:
        assert [found.problem async for found in verify(journal)] == [None] * 3
        for info in await journal.sessions():
            for entry in await journal.read(info.id):
                if entry.record.kind == "model_called":
                    rebuilt.add((await request_body(journal, info.id, entry.record.seq)).decode())
        assert (await journal.cursors("ticket"))["auditor"] == (await journal.info("ticket")).seq
    assert rebuilt == set(json.loads((FOLDER / "format-1.requests.json").read_text()))
    assert admin("SELECT format FROM wakeline") == [(1 if readonly else FORMAT,)]
    assert admin("SELECT * FROM records ORDER BY session, seq") == before


async def test_workers_that_start_together_migrate_it_once_and_go_on(connect, pooled_url):
    async def open_and_close():
        async with wakeline.open_journal(pooled_url):
            pass

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(open_and_close)
    async with (
        connect() as journal,
        wakeline.open_runtime(Stage().agent(), journal=journal) as runtime,
    ):
        [pending] = await runtime.pending()
        await runtime.session("ticket").approve(pending.id)
        assert (await runtime.session("ticket").run("Unread.", id="unread")).text == "Done."


async def test_it_is_not_migrated_under_a_live_worker_of_the_old_release(connect, admin):
    admin("INSERT INTO workers VALUES ('old', now(), '1 hour')")
    with pytest.raises(wakeline.UnsupportedFormat, match="stop those workers"):
        async with connect():
            pass
    assert admin("SELECT format FROM wakeline") == [(1,)]

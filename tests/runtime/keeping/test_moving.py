"""A journal moves between engines."""

import wakeline
from tests.journal.postgres.rig import (
    schema,  # noqa: F401
    server,  # noqa: F401
    url,  # noqa: F401
)
from tests.runtime.debugging.scenes import eventful, exported, flaky, imported, reader
from wakeline import debugging
from wakeline.testing import open_provider


async def test_a_journal_goes_to_postgresql_and_back_unchanged(open_with, url, tmp_path):  # noqa: F811
    async with open_provider(flaky(reader)) as provider:
        await eventful(open_with, provider, "anthropic")
    async with open_with() as runtime:
        await runtime.session("book").send("Unread, with \0 in it")
        await runtime.session("book").fork(20, id="branch")
        data = original = await exported(runtime.journal)
    for location in url, tmp_path / "back.db":
        async with wakeline.open_journal(location) as journal:
            await imported(journal, data, wake=True)
            assert (await debugging.replay(journal, "book")).exact
            data = await exported(journal)
        assert data == original

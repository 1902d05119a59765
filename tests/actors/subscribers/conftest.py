import functools

import pytest

from tests.actors.subscribers.scenes import PRICES, Office
from tests.rig import inline
from wakeline_journal.sqlite.database import SqliteDatabase
from wakeline_journal.storage.journal import open_sql_journal


@pytest.fixture
def prices(tmp_path, monkeypatch):
    monkeypatch.delenv("WAKELINE_PRICES", raising=False)
    (tmp_path / "prices.toml").write_text(PRICES)
    return tmp_path / "prices.toml"


@pytest.fixture
async def office(tmp_path, prices):
    connect = functools.partial(SqliteDatabase, tmp_path / "journal.db")
    async with open_sql_journal(connect, inline) as journal:
        yield Office(journal, prices)

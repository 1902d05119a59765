"""A journal in a PostgreSQL database, which workers on any number of machines may share."""

import contextlib
import functools
from contextlib import AbstractAsyncContextManager

from wakeline_journal.errors import InvalidInput
from wakeline_journal.postgres.address import SCHEMES, parse_address
from wakeline_journal.protocol import Journal
from wakeline_journal.storage.journal import open_sql_journal

__all__ = ["SCHEMES", "open_postgres_journal"]


def open_postgres_journal(
    url: str, *, readonly: bool = False, usual: str = ""
) -> AbstractAsyncContextManager[Journal]:
    """If `url` is the `usual` one as it is shown, with no password, that one is opened."""
    address = parse_address(url)
    with contextlib.suppress(InvalidInput):
        if (whole := parse_address(usual)).location == url:
            address = whole
    try:
        import psycopg  # noqa: F401
    except ImportError as error:
        raise InvalidInput(
            "a PostgreSQL journal needs psycopg: pip install 'wakeline[postgres]'"
        ) from error
    from wakeline_journal.postgres.database import PostgresDatabase
    from wakeline_journal.postgres.journal import PostgresJournal

    connect = functools.partial(PostgresDatabase, address, readonly=readonly)
    return open_sql_journal(connect, make=PostgresJournal)

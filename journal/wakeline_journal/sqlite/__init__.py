"""A journal in one SQLite file, which any number of local processes may share."""

import functools
import os
from contextlib import AbstractAsyncContextManager

from wakeline_journal.protocol import Journal
from wakeline_journal.sqlite.database import SqliteDatabase
from wakeline_journal.storage.journal import open_sql_journal


def open_sqlite_journal(
    path: str | os.PathLike[str], *, readonly: bool = False
) -> AbstractAsyncContextManager[Journal]:
    return open_sql_journal(functools.partial(SqliteDatabase, path, readonly=readonly))

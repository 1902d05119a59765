"""Deletes sessions: their descendants, their rows, and the blobs that nothing else uses."""

from collections.abc import Collection

from wakeline_journal.storage import rows
from wakeline_journal.storage.database import Database, Sql

_TABLES = ("records", "deliveries", "inbox", "snapshots", "labels", "blob_uses")


def delete(sql: Sql, database: Database, sessions: Collection[str]) -> list[str]:
    found = dict(member for session in sessions for member in _family(sql, session))
    for number in found:
        _remove(sql, number)
    sweep_drafts(sql, database)
    return list(found.values())


def sweep_drafts(sql: Sql, database: Database) -> None:
    """Those whose writers died."""
    drafts = sql.execute("SELECT number, owner FROM sessions WHERE parent = ?", (rows.DRAFT,))
    for number, owner in list(drafts):
        if not database.is_alive(sql, owner):
            _remove(sql, number)


def _family(sql: Sql, session: str) -> list[tuple[int, str]]:
    """The number and id of a session and of all its descendants."""
    return list(
        sql.execute(
            "WITH RECURSIVE family (number, id) AS ("
            " SELECT number, id FROM sessions WHERE id = ? UNION"
            " SELECT child.number, child.id FROM sessions child"
            " JOIN family ON child.parent = family.id"
            ") SELECT number, id FROM family",
            (session,),
        )
    )


def _remove(sql: Sql, number: int) -> None:
    used = list(sql.execute("SELECT digest FROM blob_uses WHERE session = ?", (number,)))
    for table in _TABLES:
        sql.execute(f"DELETE FROM {table} WHERE session = ?", (number,))
    sql.execute("DELETE FROM sessions WHERE number = ?", (number,))
    sql.executemany(
        "DELETE FROM blobs WHERE digest = ?"
        " AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob_uses.digest = blobs.digest)",
        used,
    )

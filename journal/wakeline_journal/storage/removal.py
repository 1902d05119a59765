"""Deletes sessions: their descendants, their rows, and the blobs that nothing else uses."""

from collections.abc import Collection

from wakeline_journal.session_info import SessionRef
from wakeline_journal.storage import rows
from wakeline_journal.storage.database import Database, Sql

_TABLES = ("records", "deliveries", "inbox", "snapshots", "labels", "blob_uses")
_FAMILY = (
    "WITH RECURSIVE family (number, id) AS ("
    " SELECT number, id FROM sessions WHERE id = ? UNION"
    " SELECT child.number, child.id FROM sessions child JOIN family ON child.parent = family.id"
    ") SELECT number, id FROM family"
)


def delete(
    sql: Sql, database: Database, sessions: Collection[SessionRef], idle_since: float | None
) -> list[str]:
    wanted, ids = set(sessions), [each if isinstance(each, str) else each.id for each in sessions]
    found_rows = {row.id: row for row in rows.lock(sql, database, ids)}
    infos = [
        row.info(owned=row.is_held(sql, database)) for id in ids if (row := found_rows.get(id))
    ]
    named = [
        (info.id,)
        for info in infos
        if wanted & {info.id, info.incarnation}
        and (idle_since is None or info.is_idle_since(idle_since))
    ]
    locked = dict[int, str]()
    # A family may change while we wait for its locks.
    while (found := dict(sql.executemany(_FAMILY, named))) != locked:
        locked = {row.number: row.id for row in rows.lock(sql, database, found.values())}
    _remove(sql, database, [*found, *_dead_drafts(sql, database)])
    return list(found.values())


def sweep_drafts(sql: Sql, database: Database) -> None:
    _remove(sql, database, _dead_drafts(sql, database))


def _dead_drafts(sql: Sql, database: Database) -> list[int]:
    """The drafts whose writers have died.

    A draft that is published meanwhile is skipped, since it no longer has its id. A draft that this
    transaction made is skipped too, since it has no owner yet.
    """
    drafts = list(sql.execute("SELECT id, owner FROM sessions WHERE parent = ?", (rows.DRAFT,)))
    dead = [id for id, owner in drafts if owner and not database.is_alive(sql, owner)]
    return [row.number for row in rows.lock(sql, database, dead)]


def _remove(sql: Sql, database: Database, numbers: list[int]) -> None:
    if not numbers:
        return
    each = [(number,) for number in numbers]
    used = set(sql.executemany("SELECT digest FROM blob_uses WHERE session = ?", each))
    for table in _TABLES:
        sql.executemany(f"DELETE FROM {table} WHERE session = ?", each)
    sql.executemany("DELETE FROM sessions WHERE number = ?", each)
    database.lock_blobs(sql, deleting=True)
    sql.executemany(
        "DELETE FROM blobs WHERE digest = ?"
        " AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob_uses.digest = blobs.digest)",
        list(used),
    )

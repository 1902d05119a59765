"""Brings the tables of an older format up to this release's, on any engine.

A journal that is opened for writing is migrated in one transaction. One that is opened read-only
is read as it is. Records keep their bytes and hashes either way.
"""

from collections.abc import Callable

import msgspec

from wakeline_journal.errors import UnsupportedFormat
from wakeline_journal.records.codec import FORMAT, encode
from wakeline_journal.storage.database import Sql


def check_readable(version: int, location: str) -> None:
    if not 1 <= version <= FORMAT:
        raise UnsupportedFormat(
            f"{location} has journal format {version}, and this release reads up to {FORMAT};"
            " upgrade"
        )


def refusal(version: int, location: str) -> UnsupportedFormat:
    """For a journal on which a worker of the older release is alive."""
    return UnsupportedFormat(
        f"{location} has journal format {version}, and a worker of an older release is using it;"
        f" stop those workers, and the next open will migrate it to format {FORMAT}."
        " Until then it can be opened read-only"
    )


def migrate(sql: Sql, version: int, object_column: str) -> None:
    """`object_column` is how the engine declares bytes that are `{}` by default."""
    for step in _STEPS[version - 1 :]:
        step(sql, object_column)


class _Format1Overview(msgspec.Struct):
    cursors: dict[str, int] = {}


def format_1_cursors(overview: bytes) -> dict[str, int]:
    """Format 1 kept them in the overview, and did without them if that was damaged."""
    try:
        return msgspec.json.decode(overview, type=_Format1Overview).cursors
    except (ValueError, TypeError):
        return {}


def _to_format_2(sql: Sql, object_column: str) -> None:
    # The new name also stops any idle process of the old release that still has the journal open.
    sql.execute("ALTER TABLE sessions RENAME COLUMN mailed TO mail_position")
    sql.execute(f"ALTER TABLE sessions ADD COLUMN cursors {object_column}")
    query = "SELECT number, overview FROM sessions WHERE number > ? ORDER BY number LIMIT 1000"
    last = 0
    while page := list(sql.execute(query, (last,))):
        moved = [(encode(format_1_cursors(overview)), number) for number, overview in page]
        sql.executemany("UPDATE sessions SET cursors = ? WHERE number = ?", moved)
        last = page[-1][0]


_STEPS: tuple[Callable[[Sql, str], None], ...] = (_to_format_2,)

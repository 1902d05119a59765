"""`ls`."""

import time
from typing import Annotated, Literal, TypeAlias

import attrs
from cyclopts import Parameter

from wakeline.api import decisions
from wakeline.api.result import Pending
from wakeline.api.runtime import Runtime
from wakeline.cli import arguments, terminal
from wakeline.cli.options import JournalFlag, JsonFlag, NoJournal, open_to_read
from wakeline.cli.transcript import local_time, standing
from wakeline_journal.protocol import SessionInfo
from wakeline_journal.records.content import Json

Standing: TypeAlias = Literal[
    "running", "unfinished", "waiting", "completed", "cancelled", "failed", "limit", "new"
]
Row: TypeAlias = tuple[SessionInfo, list[Pending]]
_PAGE = 500
_STYLES = {
    "running": "cyan",
    "unfinished": "yellow",
    "waiting": "yellow",
    "completed": "green",
    "failed": "red",
    "limit": "red",
}


async def ls(
    *,
    status: Standing | None = None,
    where: Annotated[list[str] | None, Parameter(metavar="KEY=VALUE")] = None,
    limit: Annotated[int, Parameter(validator=arguments.POSITIVE, show_default=True)] = 50,
    before: Annotated[int | None, Parameter(validator=arguments.POSITIVE)] = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """List sessions, newest first, and what they wait for.

    Args:
        status: A session with work is `running` if a process has it, and `unfinished` if none has.
        where: Match a key of the session's context. May be given more than once.
        limit: The most sessions to list.
        before: Begin below the session of this number, for the next page.
    """
    wanted, rows = arguments.where(where or ()), []
    try:
        async with open_to_read(journal) as runtime:
            rows = await _find(runtime, wanted, status, before, limit + 1)
    except NoJournal:
        if journal is not None:
            raise
    if json:
        for row in rows[:limit]:
            terminal.out_json(_as_json(*row))
    elif rows:
        heading = "SESSION", "STATUS", "AGENT", "UPDATED", "RECORDS", "ABOUT"
        terminal.out_table(heading, [_cells(*row) for row in rows[:limit]])
    else:
        terminal.out(f"There are no {'such ' * bool(status or where or before)}sessions.")
    if rows[limit:]:
        terminal.err((f"There are more: add --before {rows[limit - 1][0].number}", "dim"))


async def _find(
    runtime: Runtime, where: dict[str, Json], status: str | None, before: int | None, limit: int
) -> list[Row]:
    stored = "running" if status == "unfinished" else status
    found: list[SessionInfo] = []
    while len(found) < limit:
        page = await runtime.sessions(where, stored, before=before, limit=min(limit, _PAGE))
        if not page:
            break
        found += [info for info in page if status in (None, standing(info))]
        before = page[-1].number
    now = time.time()
    return [(info, await decisions.undecided(runtime.journal, info, now)) for info in found[:limit]]


def _cells(info: SessionInfo, pending: list[Pending]) -> list[terminal.Span]:
    waits = ", ".join(f"{item.kind} {item.id} ({item.tool})" for item in pending)
    unread = f"[{info.unread:,} unread] " * bool(info.unread)
    return [
        terminal.name(info.id),
        (standing(info), _STYLES.get(standing(info), "")),
        terminal.name(info.agent),
        local_time(info.updated),
        f"{info.seq:,}",
        (f"waits for {waits}", "yellow") if waits else (unread + info.overview.title, "dim"),
    ]


def _as_json(info: SessionInfo, pending: list[Pending]) -> dict[str, Json]:
    return {
        "id": info.id,
        "number": info.number,
        "status": standing(info),
        "agent": info.agent,
        "parent": info.parent,
        "title": info.overview.title,
        "context": info.context,
        "created": info.created,
        "updated": info.updated,
        "records": info.seq,
        "unread": info.unread,
        "pending": [attrs.asdict(item) for item in pending],
    }

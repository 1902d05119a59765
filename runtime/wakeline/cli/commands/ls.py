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
from wakeline.cli.transcript import display_status, local_time
from wakeline_journal.reader import sessions
from wakeline_journal.records import Json
from wakeline_journal.session_info import SessionInfo

StatusName: TypeAlias = Literal[
    "running", "unfinished", "waiting", "completed", "cancelled", "failed", "limit", "new"
]
Row: TypeAlias = tuple[SessionInfo, list[Pending], int]
"""A session, its pending items, and its depth in the tree of subagents."""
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
    status: StatusName | None = None,
    where: Annotated[list[str] | None, Parameter(metavar="KEY=VALUE")] = None,
    limit: Annotated[int, Parameter(validator=arguments.POSITIVE, show_default=True)] = 50,
    before: Annotated[int | None, Parameter(validator=arguments.POSITIVE)] = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """List sessions, newest first, each with its subagents, and what they wait for.

    Args:
        status: A session with work is `running` if a process has it, and `unfinished` if none has.
        where: Match a key of the session's context. May be given more than once.
        limit: The most sessions to list, subagents aside.
        before: Begin below the session of this number, for the next page.
    """
    wanted, found, rows = arguments.where(where or ()), [], []
    try:
        async with open_to_read(journal) as runtime:
            found = await _find(runtime, wanted, status, before, limit + 1)
            for info in found[:limit]:
                rows += await _rows(runtime, info, subagents=status is None)
    except NoJournal:
        if journal is not None:
            raise
    if json:
        for info, pending, _ in rows:
            terminal.out_json(_as_json(info, pending))
    elif rows:
        heading = "SESSION", "STATUS", "AGENT", "UPDATED", "RECORDS", "ABOUT"
        terminal.out_table(heading, [_cells(*row) for row in rows])
    else:
        is_filtered = status or where or before
        terminal.out("There are no such sessions." if is_filtered else "There are no sessions.")
    if found[limit:]:
        terminal.err((f"There are more: add --before {found[limit - 1].number}", "dim"))


async def _find(
    runtime: Runtime, where: dict[str, Json], status: str | None, before: int | None, limit: int
) -> list[SessionInfo]:
    """The sessions to list.

    Without a status these are the roots, which include any subagent whose parent is not in the
    journal.
    """
    stored = "running" if status == "unfinished" else status
    found: list[SessionInfo] = []
    while len(found) < limit:
        page = await runtime.sessions(where, stored, before=before, limit=min(limit, _PAGE))
        if not page:
            break
        parents = await runtime.journal.heads({info.parent for info in page if info.parent})
        found += [
            i for i in page if (display_status(i) == status if status else i.parent not in parents)
        ]
        before = page[-1].number
    return found[:limit]


async def _rows(
    runtime: Runtime, info: SessionInfo, depth: int = 0, *, subagents: bool
) -> list[Row]:
    rows = [(info, await decisions.undecided(runtime.journal, info, time.time()), depth)]
    if subagents:
        async for child in sessions(runtime.journal, info.id):
            rows += await _rows(runtime, child, depth + 1, subagents=True)
    return rows


def _cells(info: SessionInfo, pending: list[Pending], depth: int) -> list[terminal.Span]:
    waits = ", ".join(item.label for item in pending)
    unread = f"[{info.unread:,} unread] " if info.unread else ""
    return [
        terminal.branch(depth) + terminal.name(info.id),
        (display_status(info), _STYLES.get(display_status(info), "")),
        terminal.name(info.agent),
        local_time(info.updated),
        f"{info.seq:,}",
        (f"waits for {waits}", "yellow") if waits else (unread + info.overview.title, "dim"),
    ]


def _as_json(info: SessionInfo, pending: list[Pending]) -> dict[str, Json]:
    return {
        "id": info.id,
        "number": info.number,
        "status": display_status(info),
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

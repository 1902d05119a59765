"""`rm`."""

import contextlib
import time
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from wakeline.api.runtime import Runtime
from wakeline.cli import arguments, terminal
from wakeline.cli.exits import Exit
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_deliver, open_to_read
from wakeline.cli.progress import spinner
from wakeline.cli.prompts import is_interactive
from wakeline.cli.transcript import display_status, local_time
from wakeline.keeping.retention import matching, seconds_in
from wakeline_journal.errors import InvalidInput
from wakeline_journal.reader import family
from wakeline_journal.session_info import SessionInfo

_SHOWN = 20


async def rm(
    *sessions: str,
    older_than: Annotated[str | None, Parameter(metavar="AGE")] = None,
    where: Annotated[list[str] | None, Parameter(metavar="KEY=VALUE")] = None,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> Exit:
    """Delete sessions, with their subagents, and leave none of their text in a SQLite journal.

    Forks are sessions of their own, and stay. At a terminal, a filter asks first.

    Args:
        sessions: Their ids.
        older_than: Those with no record for this long, such as `30d` or `12h`. Unfinished
            sessions stay, such as those that wait for a decision.
        where: Those whose context has this value. May be given more than once.
        dry_run: Only list what would go.
        yes: Do not ask.
    """
    is_filtered = older_than is not None or bool(where)
    if is_filtered == bool(sessions):
        raise InvalidInput("name sessions, or else choose them with --older-than or --where")
    before = None if older_than is None else time.time() - seconds_in(older_than)
    async with (open_to_read if dry_run else open_to_deliver)(journal) as runtime:
        chosen = await _choose(runtime, sessions, before, where or [])
        if dry_run:
            ids = [each.id for info in chosen async for each in family(runtime.journal, info)]
        elif chosen and is_filtered and is_interactive() and not yes:
            if not _confirmed(chosen):
                terminal.err("Nothing was deleted.")
                return Exit.ERROR
            # A session may have been resumed while the question waited for its answer.
            still = {info.number for info in await _choose(runtime, (), before, where or [])}
            ids = await _delete(runtime, [info for info in chosen if info.number in still], before)
        else:
            ids = await _delete(runtime, chosen, before)
    _report(list(dict.fromkeys(ids)), dry_run, json)
    return Exit.OK


async def _choose(
    runtime: Runtime, ids: Sequence[str], before: float | None, where: list[str]
) -> list[SessionInfo]:
    if ids:
        return [await runtime.session(id).info() for id in ids]
    return await matching(runtime.journal, where=arguments.where(where), before=before)


def _confirmed(chosen: list[SessionInfo]) -> bool:
    for info in chosen[:_SHOWN]:
        terminal.err(
            f"{local_time(info.updated)}  {display_status(info):<10}  {terminal.name(info.id)}"
        )
    if len(chosen) > _SHOWN:
        terminal.err(f"and {len(chosen) - _SHOWN:,} more")
    terminal.err(
        (f"Delete {terminal.count(len(chosen), 'session')} for good? [y/N] ", "bold"), end=""
    )
    with contextlib.suppress(EOFError, UnicodeDecodeError):
        return input().strip().lower() in ("y", "yes")
    return False


async def _delete(runtime: Runtime, chosen: list[SessionInfo], before: float | None) -> list[str]:
    if not chosen:
        return []
    with spinner(f"Deleting {terminal.count(len(chosen), 'session')}"):
        return await runtime.delete(*(info.id for info in chosen), idle_since=before)


def _report(ids: list[str], dry_run: bool, json: bool) -> None:
    for id in ids:
        if json:
            terminal.out_json({"session": id, "deleted": not dry_run})
        else:
            terminal.out(terminal.name(id))
    if not json:
        outcome = "would be deleted" if dry_run else "deleted"
        terminal.err(f"{terminal.count(len(ids), 'session')} {outcome}")

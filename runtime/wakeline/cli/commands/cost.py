"""`cost` and `why`."""

from typing import Annotated

import msgspec
from cyclopts import Parameter

from wakeline import reports
from wakeline.cli import arguments, cost_tables, terminal
from wakeline.cli.exits import Exit
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_read
from wakeline_journal.errors import InvalidInput

_NATURAL = Parameter(validator=arguments.NATURAL)
_WHEN = Parameter(metavar="WHEN")


async def cost(
    session: str | None = None,
    /,
    *,
    by: Annotated[reports.By, Parameter(show_default=True)] = "session",
    since: Annotated[str | None, _WHEN] = None,
    until: Annotated[str | None, _WHEN] = None,
    zone: Annotated[str | None, Parameter(metavar="NAME")] = None,
    csv: bool = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> Exit:
    """Show what sessions cost. For one session, also what its prompt and each tool took.

    Args:
        session: This session and its subagents. Else all sessions.
        by: What each row sums.
        since: A date or a time, such as `2026-03-01` or `2026-03-01T09:30`.
        until: The same. A date includes all of its day.
        zone: The time zone of dates and days, such as `UTC` or `Europe/Paris`. Else the local one.
        csv: Write the rows as CSV.
    """
    if csv and json:
        raise InvalidInput("give --csv or --json, not both")
    period = reports.Period.of(since, until, zone)
    async with open_to_read(journal) as runtime:
        report = await reports.cost(runtime.journal, session, by=by, period=period)
        wanted = None if csv else session
        rent = await reports.rent(runtime.journal, wanted, period=period) if wanted else None
    if csv:
        terminal.out_bytes(cost_tables.cost_csv(report))
    elif json:
        terminal.out_json({**msgspec.structs.asdict(report), "rent": rent})
    else:
        cost_tables.print_cost(report)
        if rent:
            cost_tables.print_rent(rent)
    for problem in report.unreadable.values():
        terminal.complain(f"left out of the report: {problem}")
    return Exit.ERROR if report.unreadable else Exit.OK


async def why(
    session: str,
    seq: int | None = None,
    /,
    *,
    after: Annotated[int, _NATURAL] = 0,
    limit: Annotated[int, _NATURAL, Parameter(show_default=True)] = 50,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Explain each of a session's cache misses, and total them by cause.

    Args:
        session: The session's id.
        seq: Explain this request alone, whether or not it missed. Its reply's seq will do.
        after: Begin after the request with this seq.
        limit: The most misses to explain. The totals cover all.
    """
    async with open_to_read(journal) as runtime:
        if seq is not None:
            told = await reports.explain(runtime.journal, session, seq)
            return terminal.out_json(told) if json else cost_tables.print_explanation(told)
        report = await reports.misses(runtime.journal, session, after=after, limit=limit)
    if json:
        return terminal.out_json(report)
    cost_tables.print_misses(report)
    if report.more and report.misses:
        last = report.misses[-1].request
        terminal.err((f"There are {report.more:,} more: add --after {last}", "dim"))

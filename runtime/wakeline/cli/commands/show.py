"""`show`."""

import time
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
import trio
from cyclopts import Parameter

from wakeline.api.decisions import undecided
from wakeline.cli import arguments, terminal
from wakeline.cli.context_marks import ContextMarks
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_read
from wakeline.cli.run_status import offer_decision
from wakeline.cli.shell_commands import SessionCommands
from wakeline.cli.transcript import RecordFormatter, display_status, print_lines
from wakeline.keeping.lines import record_line
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import find, pages
from wakeline_journal.records import Record, ToolReturned
from wakeline_journal.records.codec import Entry
from wakeline_journal.session_info import Incarnation

_FOLLOW_SECONDS = 0.1


async def show(
    session: str,
    /,
    *,
    full: bool = False,
    after: Annotated[int, Parameter(validator=arguments.NATURAL)] = 0,
    follow: Annotated[bool, Parameter(alias="-f")] = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Print a session's transcript, or its records with `--json`.

    Args:
        session: The session's id.
        full: Do not shorten calls and results. Add the whole of capped results, and tracebacks.
        after: Begin after the record with this seq.
        follow: Keep printing records as they are written.
    """
    async with open_to_read(journal) as runtime:
        found = (await runtime.session(session).info()).incarnation
        pages = _pages(runtime.journal, found, after, follow)
        if json:
            async for page in pages:
                terminal.out_bytes(b"".join(map(record_line, page)))
            return
        formatter, marks = RecordFormatter(), await ContextMarks.of(runtime.journal, found, after)
        async for page in pages:
            for record, _, _ in page:
                record = await _uncapped(runtime.journal, found, record) if full else record
                place, before, lines = marks.mark(record, formatter.lines(record))
                print_lines("", before)
                print_lines(place, lines, full=full)
        await _print_status(runtime.journal, found)


async def _pages(
    journal: Journal, session: Incarnation, after: int, follow: bool
) -> AsyncIterator[list[Entry]]:
    while True:
        async for page in pages(journal, session, after):
            yield page
            after = page[-1].record.seq
        if not follow:
            return
        await trio.sleep(_FOLLOW_SECONDS)


async def _uncapped(journal: Journal, session: Incarnation, record: Record) -> Record:
    if not isinstance(record, ToolReturned):
        return record
    text = (await journal.blob(record.whole, session)).decode() if record.whole else record.text
    return msgspec.structs.replace(record, text=f"{text}\n{record.traceback}")


async def _print_status(journal: Journal, session: Incarnation) -> None:
    for mail in await journal.inbox(session):
        print_lines("unread", RecordFormatter().lines(mail.record))
    info = await find(journal, session)
    terminal.out((f"session {terminal.name(info.id)}: {display_status(info)}", "bold"))
    for item in await undecided(journal, info, time.time()):
        offer_decision(SessionCommands(info.id, journal.location), item)

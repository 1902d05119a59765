"""`export` and `verify`."""

import attrs

from wakeline import keeping
from wakeline.cli import terminal
from wakeline.cli.exits import Exit
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_read


async def export(session: str, /, *, journal: JournalFlag = None) -> None:
    """Write a session to stdout as JSON Lines: its records, its blobs and its unread mail.

    Args:
        session: The session's id.
    """
    async with open_to_read(journal) as runtime:
        async for line in keeping.export(runtime.journal, runtime.session(session).id):
            terminal.out_bytes(line)


async def verify(
    session: str | None = None, /, *, journal: JournalFlag = None, json: JsonFlag = False
) -> Exit:
    """Check each session's hash chain, the order of its records, and its blobs.

    It names the first damaged record of a session, and goes on to the next session.
    The records before that one can still be read with `show`.

    Args:
        session: Check this one alone.
    """
    sessions = records = damaged = 0
    async with open_to_read(journal) as runtime:
        only = None if session is None else runtime.session(session).id
        async for found in keeping.verify(runtime.journal, only):
            sessions, records = sessions + 1, records + found.records
            damaged += found.problem is not None
            if json:
                terminal.out_json({"ok": found.problem is None, **attrs.asdict(found)})
            elif found.problem:
                _print_damage(found)
    if not json:
        verdict = (f"{damaged:,} damaged", "bold red") if damaged else ("no damage", "green")
        sound = terminal.count(records, "sound record")
        terminal.out(f"{terminal.count(sessions, 'session')}, {sound}: ", verdict)
    return Exit.ERROR if damaged else Exit.OK


def _print_damage(found: keeping.Verification) -> None:
    place = f"record {found.damaged_record}" if found.damaged_record else "unread mail"
    terminal.out((f"session {terminal.name(found.session)}, {place}: ", "red"), f"{found.problem}")

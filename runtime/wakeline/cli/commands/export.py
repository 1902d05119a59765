"""`export`, `import`, `verify` and `backup`."""

import sys
from pathlib import Path
from typing import Annotated

import attrs
from cyclopts import Parameter

from wakeline import keeping
from wakeline.agent_files import references, workspace
from wakeline.api.startup import open_runtime
from wakeline.cli import terminal
from wakeline.cli.exits import Exit
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_deliver, open_to_read
from wakeline.cli.progress import progress_bar
from wakeline_journal.errors import InvalidInput
from wakeline_journal.protocol import Journal

_LISTED = 10


async def export(
    session: str | None = None,
    /,
    *,
    tree: bool = False,
    all: bool = False,
    redact: bool = False,
    skip_damaged: bool = False,
    journal: JournalFlag = None,
) -> Exit:
    """Write a session to stdout as JSON Lines: its records, its blobs and its unread mail.

    Subagents that are still at work always go with it.

    Args:
        session: The session's id.
        tree: Add all of its subagents.
        all: Write every session of the journal, in place of one.
        redact: Mask what looks like a secret. Its requests can then not be rebuilt exactly.
        skip_damaged: With `--all`, leave out damaged sessions and their families, and exit with 1.
    """
    if (session is None) != all:
        raise InvalidInput("name one session, or give --all for the whole journal")
    if skip_damaged and not all:
        raise InvalidInput("--skip-damaged goes with --all")
    async with open_to_read(journal) as runtime:
        only = None if session is None else runtime.session(session).id
        known = runtime.supervisor.services.secrets
        damaged = await _damaged(runtime.journal) if skip_damaged else []
        with progress_bar("Exporting", shown=not sys.stdout.isatty()) as bar:
            async for line in keeping.export(
                runtime.journal,
                only,
                tree=tree,
                redact=redact,
                without=damaged,
                secrets=known,
                progress=bar,
            ):
                sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    return Exit.ERROR if damaged else Exit.OK


async def _damaged(journal: Journal) -> list[str]:
    damaged = [found.session async for found in keeping.verify(journal) if found.problem]
    for session in damaged:
        terminal.complain(f"leaving out session {session!r}, which is damaged")
    return damaged


async def import_(
    file: Annotated[str, Parameter(allow_leading_hyphen=True)] = "-",
    /,
    *,
    id: Annotated[str | None, Parameter(name="--as", metavar="ID")] = None,
    agent: Annotated[str | None, Parameter(alias="-a", metavar="AGENT")] = None,
    wake: bool = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Make sessions of an export, of OpenAI message lists, or of a pi session.

    All of the file is checked first. Nothing runs a session until it is resumed by name.

    Args:
        file: The file. Else stdin.
        id: The session's id. Several conversations get `-1`, `-2` and so on after it.
        agent: Who is to go on with a conversation from another program: a name, or as for `run`.
            Else the agent with the workspace tools.
        wake: Let `serve` take up the exported sessions that were unfinished, as after a move.
    """
    if file == "-" and sys.stdin.isatty():
        raise InvalidInput("name a file to import, or pipe one in")
    source, name = sys.stdin.buffer if file == "-" else _existing(file), _agent_name(agent)
    async with open_runtime(journal=journal) as runtime:
        known = runtime.supervisor.services.secrets
        with progress_bar("Importing") as bar:
            ids = await keeping.import_file(
                runtime.journal, source, id=id, agent=name, secrets=known, wake=wake, progress=bar
            )
        for session in ids if json else ids[:_LISTED]:
            await _print_imported(runtime.journal, session, agent and name, json)
    if not json and len(ids) > _LISTED:
        terminal.out(
            f"and {len(ids) - _LISTED:,} more: {terminal.count(len(ids), 'session')} in all"
        )


def _existing(file: str) -> Path:
    """Check that the file exists, so that a mistyped name leaves no empty journal behind."""
    (path := Path(file).expanduser()).stat()
    return path


def _agent_name(agent: str | None) -> str:
    if agent is None or not (":" in agent or references.is_toml(agent)):
        return agent or workspace.NAME
    from wakeline.cli.keyless import load_keyless

    return load_keyless(agent).name


async def _print_imported(journal: Journal, session: str, asked: str | None, json: bool) -> None:
    if (info := await journal.info(session)) is None:
        return
    if json:
        facts = {"agent": info.agent, "parent": info.parent, "records": info.seq}
        terminal.out_json({"session": session, **facts, "fork": bool(info.overview.forked_at)})
    else:
        kind = "the fork" if info.overview.forked_at else "subagent" if info.parent else "session"
        told = f"{terminal.count(info.seq, 'record')}, agent {terminal.name(info.agent)}"
        terminal.out(f"imported {kind} ", (terminal.name(session), "bold"), f": {told}")
    if asked not in (None, info.agent) and not info.parent:
        terminal.err("An exported session keeps its agent. To give it another, fork it.")


async def verify(
    session: str | None = None,
    /,
    *,
    salvage: bool = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> Exit:
    """Check each session's hash chain, the order of its records, and its blobs.

    It names the first damaged record of a session, and goes on to the next session.
    The records before that one can still be read with `show`, and saved with `--salvage`.

    Args:
        session: Check this one alone.
        salvage: Copy what precedes the damage to a new session, with its open calls closed.
    """
    sessions = records = damaged = 0
    async with (open_to_deliver if salvage else open_to_read)(journal) as runtime:
        only = None if session is None else runtime.session(session).id
        with progress_bar("Verifying") as bar:
            async for found in keeping.verify(runtime.journal, only, progress=bar):
                sessions, records = sessions + 1, records + found.records
                damaged += found.problem is not None
                if json or found.problem:
                    bar.clear()
                    await _report(runtime.journal, found, salvage, json)
    if not json:
        verdict = (f"{damaged:,} damaged", "bold red") if damaged else ("no damage", "green")
        sound = terminal.count(records, "sound record")
        terminal.out(f"{terminal.count(sessions, 'session')}, {sound}: ", verdict)
    return Exit.ERROR if damaged else Exit.OK


async def _report(journal: Journal, found: keeping.Verification, salvage: bool, json: bool) -> None:
    saved = await keeping.salvage(journal, found) if salvage and found.problem else None
    if json:
        extra = {"salvaged": saved} if salvage else {}
        return terminal.out_json({"ok": found.problem is None, **attrs.asdict(found), **extra})
    place = f"record {found.damaged_record}" if found.damaged_record else "outside its records"
    terminal.out((f"session {terminal.name(found.session)}, {place}: ", "red"), f"{found.problem}")
    if saved:
        terminal.out(f"  records 1 to {found.records} are saved as session {terminal.name(saved)}")
    elif salvage:
        terminal.out("  no record precedes the damage")


async def backup(file: Path, /, *, journal: JournalFlag = None, json: JsonFlag = False) -> None:
    """Copy the journal, as it is at one moment, while its sessions go on.

    Args:
        file: Where the copy goes. It must not exist yet.
    """
    path = file.expanduser().absolute()
    async with open_to_read(journal) as runtime:
        with progress_bar("Copying") as bar:
            await runtime.journal.backup(path, bar)
    size = path.stat().st_size
    if json:
        terminal.out_json({"file": str(path), "bytes": size})
    else:
        terminal.out(f"copied to {path}: {terminal.count(size, 'byte')}")

"""The commands that put something into a session's inbox. They need no agent and no key."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import attrs
from cyclopts import Parameter

from wakeline.api.decisions import NotPending
from wakeline.api.session import Session
from wakeline.cli import arguments, terminal
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_deliver
from wakeline.cli.prompts import os_user
from wakeline.cli.resume_hint import resume_command
from wakeline.cli.run_status import offer
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Need

ByFlag: TypeAlias = Annotated[
    str | None, Parameter(metavar="NAME", help="Who decides, for the record. Else your user name.")
]


async def send(
    session: str,
    text: str,
    /,
    *,
    lane: Literal["next_turn", "next_step"] = "next_turn",
    id: Annotated[str | None, Parameter(metavar="DELIVERY")] = None,
    attach: Annotated[list[Path] | None, Parameter(metavar="FILE")] = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Deliver a message to a session. It is on disk when this returns.

    Args:
        session: The session's id.
        text: The message, or `-` to read it from stdin.
        lane: `next_turn`, the default, begins a run after the present one. `next_step` steers it.
        id: A delivery id. The same one again delivers nothing.
        attach: An image or a PDF. May be given more than once.
    """
    text, attachments = arguments.text(text), arguments.attachments(attach or ())
    async with _open_delivery(session, journal, json) as delivery:
        id = await delivery.session.send(text, lane, id, attachments=attachments)
        await delivery.report(f"Delivered message {id}.", id=id, lane=lane)


async def cancel(
    session: str, /, *, id: str | None = None, journal: JournalFlag = None, json: JsonFlag = False
) -> None:
    """Cancel a session's present run, or its next if none has begun.

    Args:
        session: The session's id.
        id: Cancel only the run of the message with this delivery id, which may be held.
    """
    async with _open_delivery(session, journal, json) as delivery:
        cancelled = await delivery.session.cancel(id)
        said = "Delivered the cancel." if cancelled else "There is no run to cancel."
        await delivery.report(said, cancelled=cancelled)


async def approve(
    session: str,
    id: str | None = None,
    /,
    *,
    by: ByFlag = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Let a call run, with exactly the arguments that were shown.

    Args:
        session: The session's id.
        id: The pending item. It may be left out if there is only one.
    """
    async with _open_delivery(session, journal, json) as delivery:
        id = await delivery.only_approval() if id is None else id
        await delivery.session.approve(id, by=by or os_user())
        await delivery.report(f"Approved {id}.", id=id, decision="approved")


async def deny(
    session: str,
    id: str | None = None,
    /,
    *,
    reason: Annotated[str, Parameter(metavar="TEXT")] = "",
    by: ByFlag = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Refuse a call. The model is told, and the run goes on.

    Args:
        session: The session's id.
        id: The pending item. It may be left out if there is only one.
        reason: What to tell the model.
    """
    async with _open_delivery(session, journal, json) as delivery:
        id = await delivery.only_approval() if id is None else id
        await delivery.session.deny(id, reason, by=by or os_user())
        await delivery.report(f"Denied {id}.", id=id, decision="denied")


async def resolve(
    session: str,
    id: str,
    verdict: Literal["applied", "not_applied", "unknown"],
    /,
    *,
    result: Annotated[str | None, Parameter(metavar="TEXT")] = None,
    by: ByFlag = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Say what became of a call that started and has no result.

    Args:
        session: The session's id.
        id: The pending item.
        verdict: `not_applied` runs the call now. With the others it never runs again.
        result: What an applied call gave, if you know; or `-` to read that from stdin.
    """
    result = result and arguments.text(result)
    async with _open_delivery(session, journal, json) as delivery:
        await delivery.session.resolve(id, verdict, result, by=by or os_user())
        await delivery.report(f"Resolved {id} as {verdict}.", id=id, decision=verdict)


async def answer(
    session: str,
    id: str,
    value: str,
    /,
    *,
    by: ByFlag = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Give a deferred call its result.

    Args:
        session: The session's id.
        id: The pending item.
        value: The text that the model gets, or `-` to read it from stdin.
    """
    value = arguments.text(value)
    async with _open_delivery(session, journal, json) as delivery:
        await delivery.session.answer(id, value, by=by or os_user())
        await delivery.report(f"Answered {id}.", id=id, decision="answered")


@attrs.frozen
class _InboxCommand:
    """What a command that delivers to a session needs: the session, and a way to report."""

    session: Session[Any]
    _journal: Journal
    _json: bool

    async def only_approval(self) -> str:
        pending = await self.session.pending()
        approvals = [item for item in pending if item.kind is Need.APPROVAL]
        if len(approvals) == 1:
            return approvals[0].id
        waits = ", ".join(item.label for item in pending) or "nothing"
        advice = "name one" if approvals else "there is no call to approve or deny"
        raise NotPending(f"session {self.session.id!r} waits for {waits}; {advice}")

    async def report(self, said: str, **facts: object) -> None:
        info = await self.session.info()
        is_stranded = bool(info.unread) and not info.owned
        command = await resume_command(self._journal, info) if is_stranded else None
        if self._json:
            return terminal.out_json({"session": info.id, **facts, "resume": command})
        terminal.out(said)
        unless = "Unless a process is attending this session,"
        if command:
            offer(f"{unless} go on with:", command)
        elif is_stranded:
            terminal.err(f"{unless} resume it, with --agent naming the agent {info.agent!r}.")


@contextlib.asynccontextmanager
async def _open_delivery(
    session: str, journal: str | None, json: bool
) -> AsyncIterator[_InboxCommand]:
    async with open_to_deliver(journal) as runtime:
        yield _InboxCommand(runtime.session(session), runtime.journal, json)

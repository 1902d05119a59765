"""Delivers a decision, once it is known to fit what the session waits for."""

from wakeline.api.address import Address
from wakeline.api.result import Pending
from wakeline_journal.errors import (
    DeliveryConflict,
    JournalDamaged,
    UnknownSession,
    UnsupportedFormat,
    WakelineError,
)
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Decided, Need
from wakeline_journal.session_info import SessionInfo

_HOW = {Need.APPROVAL: "approve or deny", Need.VERDICT: "resolve", Need.ANSWER: "answer"}


class NotPending(WakelineError, LookupError):
    """The session does not wait for that decision."""


async def decide(address: Address, decided: Decided, need: Need, now: float) -> None:
    """The same decision again changes nothing."""
    info, request = await address.info(), decided.request
    if not await address.has_had(decided):
        _check_pending(info, request, need, now)
    try:
        await address.deliver(decided)
    except DeliveryConflict:
        raise DeliveryConflict(
            f"item {request} of session {info.id!r} has already been decided otherwise"
        ) from None


def request_number(session: str, id: str | int) -> int:
    text = str(id)
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise NotPending(f"session {session!r} has no pending item {id!r}; their ids are numbers")
    return int(text)


def _check_pending(info: SessionInfo, request: int, need: Need, now: float) -> None:
    pending = {asked.seq: Pending.of(info.id, asked) for asked in info.overview.pending}
    if (item := pending.get(request)) is None:
        others = ", ".join(each.label for each in pending.values()) or "nothing"
        raise NotPending(f"session {info.id!r} has no pending item {request}; it waits on {others}")
    if item.kind is not need:
        raise NotPending(
            f"session {info.id!r} waits for {item.label}, not for {need}; use {_HOW[item.kind]}"
        )
    if item.expires and item.expires <= now:
        raise NotPending(f"in session {info.id!r}, {item.label} has expired")


async def undecided(journal: Journal, info: SessionInfo, now: float) -> list[Pending]:
    """What a session waits for, less what has expired or has its decision in the inbox."""
    try:
        inbox = await journal.inbox(info.incarnation) if info.unread else []
    except UnknownSession:  # it has been deleted since it was listed
        return []
    except (JournalDamaged, UnsupportedFormat):  # one session must not hide what others wait for
        inbox = []
    decided = {mail.record.request for mail in inbox if isinstance(mail.record, Decided)}
    return [
        Pending.of(info.id, asked)
        for asked in info.overview.pending
        if asked.seq not in decided and not (asked.expires and asked.expires <= now)
    ]

"""Two ways out of a bad history, neither of which needs a model: fork it, or hide one item."""

from collections.abc import Callable

from wakeline_actors.session.offline_writer import (
    NOT_RUN,
    OfflineWriter,
    open_new_session,
)
from wakeline_actors.session.replay import load
from wakeline_journal import reader
from wakeline_journal.errors import InvalidInput, OwnershipLost, UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    Hidden,
    InputReceived,
    ModelReturned,
    RunWaiting,
    Summarized,
    ToolReturned,
)
from wakeline_journal.session_info import SessionInfo, Status
from wakeline_journal.write_types import Draft

LOST = "The record of what became of this call was lost. It may have taken effect."


async def fork(
    journal: Journal,
    parent: SessionInfo,
    at: int,
    session: str,
    agent: str,
    now: float,
    progress: Callable[[int], None] = lambda seq: None,
    *,
    replacing: bool = False,
) -> None:
    """A session of its own, with the parent's records up to `at`. It reads none past that.

    It knows the ids of the deliveries that it copied, less the queued messages that it drops. One
    that is `replacing` its parent keeps those ids too, since the parent may have run them.
    """
    parent.checked_seq(at)
    async with open_new_session(journal, session, Draft(agent, parent.context, now)) as writer:
        async for page in reader.pages(journal, parent.incarnation, until=at):
            for entry in page:
                writer.copy(entry)
                await writer.keep_from(parent.incarnation, entry.record)
            await writer.pace()
            progress(writer.state.seq)
        if replacing:
            writer.delivered.keep_queued()
        writer.advance(now)
        writer.branch_off(parent.id, agent, LOST if replacing else NOT_RUN)


async def check_hideable(journal: Journal, info: SessionInfo, seq: int) -> None:
    match record := await reader.record_at(journal, info.incarnation, min(seq, info.seq + 1)):
        case InputReceived() | ToolReturned() | Summarized() | ModelReturned(purpose="reply"):
            return
    what = f"a {record.kind}" if record else "not there"
    raise InvalidInput(
        f"record {seq} of session {info.id!r} is {what}; only a message, a reply, a result or a"
        " summary can be hidden"
    )


async def hide_now(journal: Journal, info: SessionInfo, seq: int, now: float) -> bool:
    """Write `hidden` directly, for an idle session that this runtime cannot run."""
    if info.owned or info.unread:
        return False
    released = False
    try:
        if (claim := await journal.claim(info.id, again=False)) is None:
            released = True
            return False
        if claim.number != info.number:
            raise UnknownSession(info.id)
        writer = OfflineWriter(
            journal=journal, claim=claim, state=await load(journal, claim.incarnation), name=info.id
        )
        writer.advance(now)
        if seq not in writer.state.hidden:
            writer.write(Hidden(seq, with_summary=True))
            if claim.overview.status is Status.WAITING:
                writer.write(RunWaiting(tuple(each.seq for each in writer.state.pending)))
        released = await writer.finish(claim.cursors, info.due, new=False)
    except OwnershipLost:
        return False
    finally:
        if not released:
            await journal.abandon(info.id)
    return True

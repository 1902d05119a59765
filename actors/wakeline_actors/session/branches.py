"""Two ways out of a bad history, neither of which needs a model: fork it, or hide one item."""

import secrets
from collections.abc import Callable

from wakeline_actors.session.blueprint import NONCE_CHARS
from wakeline_actors.session.replay import load
from wakeline_actors.session.offline_writer import DeliveredIds
from wakeline_actors.session.offline_writer import OfflineWriter
from wakeline_actors.session.offline_writer import open_new_session
from wakeline_actors.core.state import Stage
from wakeline_journal.errors import InvalidInput, OwnershipLost, UnknownSession
from wakeline_journal.protocol import Journal, read_all
from wakeline_journal.records import ModelReturned
from wakeline_journal.records import ToolReturned
from wakeline_journal.records import Summarized
from wakeline_journal.records import Digest, Stop
from wakeline_journal.records import (
    Forked,
    Hidden,
    InputReceived,
    Outcome,
    RunEnded,
    RunWaiting,
)
from wakeline_journal.session_info import Incarnation
from wakeline_journal.session_info import SessionInfo
from wakeline_journal.session_info import Status
from wakeline_journal.write_types import Draft

NOT_RUN = "This call was not run in this branch; the parent may have run it."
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
        delivered = await _copy(journal, parent.incarnation, at, writer, progress)
        branch_off(writer, parent.id, agent, now, LOST if replacing else NOT_RUN)
        if not replacing:
            delivered.forget_queued()
        for record in delivered:
            writer.remember(record)


async def _copy(
    journal: Journal, parent: Incarnation, at: int, writer: OfflineWriter, progress: Callable[[int], None]
) -> DeliveredIds:
    state, kept, delivered = writer.state, set[Digest](), DeliveredIds()
    async for page in read_all(journal, parent, until=at):
        for entry in page:
            writer.copy(entry)
            delivered.take(entry.record)
            for digest in set(entry.record.blobs()) - kept:
                writer.keep({digest: await journal.blob(digest, parent)})
                kept.add(digest)
                await writer.pace()
        await writer.pace()
        progress(state.seq)
    return delivered


def branch_off(writer: OfflineWriter, parent: str, agent: str, now: float, why: str = NOT_RUN) -> None:
    """Make a copy of another session's records a session of its own, with nothing left to run."""
    state = writer.state
    writer.write(Forked(parent, agent, secrets.token_hex(NONCE_CHARS // 2)), now)
    for call in [call for call in state.calls if call.stage is not Stage.DONE]:
        writer.write(ToolReturned(call.call.id, why, error=True), now)
    if run := state.run:
        is_typed = state.definition and state.definition.output  # its answer is yet to be checked
        is_answered = run.answer and run.stop is Stop.END and not is_typed
        outcome = Outcome.COMPLETED if is_answered else Outcome.CANCELLED
        writer.write(RunEnded(run.seq, outcome, "it was forked here", run.reply), now)


async def check_hideable(journal: Journal, info: SessionInfo, seq: int) -> None:
    found = await journal.read(info.incarnation, seq - 1, 1) if 1 <= seq <= info.seq else []
    match record := found[0].record if found else None:
        case InputReceived() | ToolReturned() | Summarized() | ModelReturned(purpose="reply"):
            return
    what = f"a {record.kind}" if record else "not there"
    raise InvalidInput(
        f"record {seq} of session {info.id!r} is {what}; only a message, a reply, a result or a"
        " summary can be hidden"
    )


async def hide_now(journal: Journal, info: SessionInfo, seq: int, now: float) -> bool:
    """Append the record ourselves, for an idle session that this runtime cannot run."""
    if info.owned or info.unread:
        return False
    released = False
    try:
        if (claim := await journal.claim(info.id, again=False)) is None:
            released = True
            return False
        if claim.number != info.number:
            raise UnknownSession(info.id)
        writer = OfflineWriter(journal, claim, await load(journal, claim.incarnation), info.id)
        if seq not in writer.state.hidden:
            writer.write(Hidden(seq, with_summary=True), now)
            if claim.overview.status is Status.WAITING:
                writer.write(RunWaiting(tuple(each.seq for each in writer.state.pending)), now)
        released = await writer.finish(claim.cursors, info.due, new=False)
    except OwnershipLost:
        return False
    finally:
        if not released:
            await journal.abandon(info.id)
    return True

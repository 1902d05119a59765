"""The short steps in which the suite writes to a journal, and looks at it."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from wakeline_journal import errors
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Digest, InputReceived, Note, SessionOpened, codec
from wakeline_journal.session_info import Overview
from wakeline_journal.write_types import Batch, Claim, Delivery

Connect: TypeAlias = Callable[[], AbstractAsyncContextManager[Journal]]
AGENTS = ("agent",)


def delivery(session: str = "s", id: str = "m", text: str = "hello", **more: Any) -> Delivery:
    parent = more["parent"].id if "parent" in more else None
    opening = SessionOpened(
        agent="agent", nonce="nonce", context=more.pop("labels", None), parent=parent
    )
    return Delivery(
        session=session,
        key=id,
        record=InputReceived(id, text),
        fingerprint=b"print",
        time=1.0,
        opening=opening,
        **more,
    )


async def begin(journal: Journal, session: str = "s", **more: Any) -> Claim:
    claim = (await journal.deliver(delivery(session, claim_for=AGENTS, **more))).claim
    assert claim
    return claim


def batch(claim: Claim, *notes: object, drain: bool = False, **more: Any) -> Batch:
    """Moves the claim's head on, as if the batch had been committed."""
    after, entries, mail = claim.seq, [], claim.mail if drain else []
    for record in [*(item.record for item in mail), *map(Note, notes)]:
        entries.append(codec.seal(record, claim.seq + 1, 2.0, claim.hash))
        claim.seq, claim.hash = claim.seq + 1, entries[-1].hash
    drained = [(item.key, seq) for seq, item in enumerate(mail, after + 1)]
    return Batch(
        claim=claim,
        after=after,
        entries=entries,
        overview=more.pop("overview", Overview()),
        drained=drained,
        **more,
    )


async def notes_of(journal: Journal, session: str = "s") -> list[object]:
    return [e.record.data for e in await journal.read(session) if isinstance(e.record, Note)]


async def listed(journal: Journal, **query: Any) -> list[str]:
    return [info.id for info in await journal.sessions(**query)]


def blobs_of(*contents: bytes) -> dict[Digest, bytes]:
    return {codec.digest(data): data for data in contents}


async def has_blob(journal: Journal, data: bytes) -> bool:
    try:
        return await journal.blob(codec.digest(data)) == data
    except errors.JournalDamaged:
        return False

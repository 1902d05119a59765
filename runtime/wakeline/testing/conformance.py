"""The conformance suite that every journal passes. It needs pytest and pytest-trio.

Subclass `JournalConformance` under a name that pytest collects, and give it a fixture `connect`:
a function that opens the same, at first empty, journal each time that it is called.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

import pytest
import trio

from wakeline_journal import errors
from wakeline_journal.protocol import (
    MAX_QUEUED,
    Batch,
    Claim,
    Delivery,
    Journal,
    Overview,
    Snapshot,
    Status,
)
from wakeline_journal.records import codec
from wakeline_journal.records.session import CancelRequested, InputReceived, Note, SessionOpened

Connect: TypeAlias = Callable[[], AbstractAsyncContextManager[Journal]]
AGENTS = ("agent",)


def letter(session: str = "s", id: str = "m", text: str = "hello", **more: Any) -> Delivery:
    opening = SessionOpened("agent", "nonce", more.pop("labels", None))
    return Delivery(session, id, InputReceived(id, text), b"print", 1.0, opening=opening, **more)


async def begin(journal: Journal, session: str = "s", **more: Any) -> Claim:
    claim = (await journal.deliver(letter(session, claim_for=AGENTS, **more))).claim
    assert claim
    return claim


def batch(claim: Claim, *notes: object, drain: bool = False, **more: Any) -> Batch:
    """Moves the claim's head on, as if the batch had been committed."""
    after, entries, mail = claim.seq, [], claim.mail if drain else []
    for record in [*(item.record for item in mail), *map(Note, notes)]:
        entries.append(codec.seal(record, claim.seq + 1, 2.0, claim.hash))
        claim.seq, claim.hash = claim.seq + 1, entries[-1].hash
    drained = [(item.key, seq) for seq, item in enumerate(mail, after + 1)]
    return Batch(claim, after, entries, more.pop("overview", Overview()), drained=drained, **more)


async def notes_of(journal: Journal, session: str = "s") -> list[object]:
    return [e.record.data for e in await journal.read(session) if isinstance(e.record, Note)]


class JournalConformance:
    async def test_records_outlive_the_connection_byte_for_byte(self, connect: Connect) -> None:
        async with connect() as journal:
            written = batch(
                await begin(journal), "nul \0, line \u2028, emoji \U0001f30a", {"a": [1]}
            )
            await journal.append(written)
        async with connect() as journal:
            assert await journal.read("s", after=1) == written.entries
            assert [e.record.seq for e in await journal.read("s", after=1, limit=1)] == [2]
            assert await journal.read("s", after=3) == []
            assert await journal.heads(["s", "other"]) == {"s": 3}

    async def test_a_missing_session_is_named(self, connect: Connect) -> None:
        async with connect() as journal:
            assert await journal.info("s") is None
            unopened = Delivery("s", "k", CancelRequested("m"), b"", 1.0)
            for ask in journal.read("s"), journal.claim("s"), journal.deliver(unopened):
                with pytest.raises(errors.UnknownSession, match="'s'"):
                    await ask

    async def test_a_delivery_key_is_unique_for_ever(self, connect: Connect) -> None:
        async with connect() as journal:
            claim = await begin(journal)
            assert (await journal.deliver(letter())).duplicate
            await journal.append(batch(claim, "later", drain=True, release=True))
            again = await journal.deliver(letter())
            assert (again.duplicate, again.after, await journal.inbox("s")) == (True, 1, [])
            assert await journal.delivered("s", "m")
            assert not await journal.delivered("s", "other")
            with pytest.raises(errors.DeliveryConflict):
                await journal.deliver(Delivery("s", "m", InputReceived("m", "x"), b"other", 1.0))

    async def test_mail_keeps_its_order(self, connect: Connect) -> None:
        async with connect() as one, connect() as two:
            for journal, id in (one, "z"), (two, "a"), (one, "k"):
                await journal.deliver(letter(id=id))
            assert [mail.key for mail in await two.inbox("s")] == ["z", "a", "k"]

    async def test_a_full_inbox_refuses_messages_but_takes_a_cancel(self, connect: Connect) -> None:
        async with connect() as journal:
            async with trio.open_nursery() as nursery:
                for number in range(MAX_QUEUED):
                    nursery.start_soon(journal.deliver, letter(id=str(number)))
            with pytest.raises(errors.QueueFull):
                await journal.deliver(letter(id="one more"))
            await journal.deliver(Delivery("s", "cancel", CancelRequested("0"), b"", 1.0))
            assert len(await journal.inbox("s")) == MAX_QUEUED + 1

    async def test_a_sender_who_mistakes_the_session_is_refused(self, connect: Connect) -> None:
        async with connect() as journal:
            await begin(journal, labels={"tenant": "a"})
            with pytest.raises(errors.SessionMismatch, match="context"):
                await journal.deliver(letter(id="2", context={"tenant": "b"}))
            with pytest.raises(errors.SessionMismatch, match="agent"):
                await journal.deliver(letter(id="2", agents=["other"]))
            assert len(await journal.inbox("s")) == 1

    async def test_a_live_owner_keeps_its_session_and_a_dead_one_loses_it(
        self, connect: Connect
    ) -> None:
        async with connect() as other:
            async with connect() as owner:
                first = await begin(owner)
                assert await other.claim("s") is None
                assert (await other.deliver(letter(id="2", claim_for=AGENTS))).claim is None
                assert await other.claimable(AGENTS, 5.0, 10) == []
            assert await other.claimable(AGENTS, 5.0, 10) == ["s"]
            assert await other.claimable(["another agent"], 5.0, 10) == []
            assert await other.claimable(AGENTS, 5.0, 10, among=["t"]) == []
            second = await other.claim("s")
            assert second
            assert second.epoch > first.epoch
            assert [mail.key for mail in second.mail] == ["m", "2"]

    async def test_a_stale_epoch_records_nothing_even_at_the_right_seq(
        self, connect: Connect
    ) -> None:
        async with connect() as one, connect() as two:
            stale = await begin(one)
            await one.abandon("s")
            assert await two.claim("s")
            with pytest.raises(errors.OwnershipLost):
                await one.append(batch(stale, "late"))
            assert await notes_of(two) == []

    async def test_a_conflict_fails_its_own_session_and_not_the_batch(
        self, connect: Connect
    ) -> None:
        async with connect() as journal:
            good, bad = await begin(journal, "good"), await begin(journal, "bad")
            batch(bad, "never committed")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(journal.append, batch(good, "kept"))
                with pytest.raises(errors.OwnershipLost):
                    await journal.append(batch(bad, "after a gap"))
            assert [await notes_of(journal, id) for id in ("good", "bad")] == [["kept"], []]

    async def test_an_owner_cannot_let_go_over_unread_mail(self, connect: Connect) -> None:
        async with connect() as owner, connect() as sender:
            claim = await begin(owner)
            await sender.deliver(letter(id="2"))
            await owner.changed()
            assert (await owner.mailed(), await sender.mailed()) == (["s"], [])
            refused = await owner.append(batch(claim, drain=True, release=True))
            assert (refused.released, refused.mailed) == (False, 2)
            claim.mail = await owner.inbox("s")
            assert (await owner.append(batch(claim, drain=True, release=True))).released
            assert await sender.claimable(AGENTS, 5.0, 10) == []
            with pytest.raises(errors.OwnershipLost):
                await owner.append(batch(claim, "after letting go"))

    async def test_a_released_session_is_due_at_its_time(self, connect: Connect) -> None:
        async with connect() as journal:
            await journal.append(batch(await begin(journal), drain=True, release=True, due=50.0))
            assert [await journal.claimable(AGENTS, now, 10) for now in (49.0, 50.0)] == [[], ["s"]]

    async def test_blobs_and_snapshots_are_kept_with_their_batch(self, connect: Connect) -> None:
        data = bytes(range(256)) * 1000
        blobs = {codec.digest(data): data}
        async with connect() as journal:
            claim = await begin(journal, blobs=blobs)
            assert await journal.snapshot("s") is None
            for seq in 2, 3:
                await journal.append(batch(claim, seq, blobs=blobs, snapshot=Snapshot(seq, b"\0")))
            assert await journal.blob(codec.digest(data)) == data
            assert await journal.snapshot("s") == Snapshot(3, b"\0")
            with pytest.raises(errors.JournalDamaged, match="missing"):
                await journal.blob(codec.digest(b"other"))

    async def test_listings_filter_and_page(self, connect: Connect) -> None:
        async def ids(**query: Any) -> list[str]:
            return [info.id for info in await journal.sessions(**query)]

        async with connect() as journal:
            for id, tenant in ("a", 1), ("b", "1"), ("c'; --", 1):
                claim = await begin(journal, id, labels={"tenant": tenant, "nul\0": True})
            await journal.append(batch(claim, drain=True, overview=Overview(Status.FAILED)))
            assert await ids(where={"tenant": 1, "nul\0": True}) == ["c'; --", "a"]
            assert await ids(status=Status.FAILED) == ["c'; --"]
            assert await ids(status=Status.RUNNING) == ["b", "a"]
            assert await ids(before=claim.number, limit=1) == ["b"]
            assert await ids(pending=True) == []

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
from wakeline_journal.protocol import MAX_QUEUED, Journal
from wakeline_journal.records import codec
from wakeline_journal.records.content import Digest
from wakeline_journal.records.session import CancelRequested, InputReceived, Note, SessionOpened
from wakeline_journal.standing import Overview, Status
from wakeline_journal.writing import Batch, Claim, Delivery, Draft, Snapshot

Connect: TypeAlias = Callable[[], AbstractAsyncContextManager[Journal]]
AGENTS = ("agent",)


def letter(session: str = "s", id: str = "m", text: str = "hello", **more: Any) -> Delivery:
    opening = SessionOpened("agent", "nonce", more.pop("labels", None), more.get("parent"))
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


async def listed(journal: Journal, **query: Any) -> list[str]:
    return [info.id for info in await journal.sessions(**query)]


def blobs_of(*contents: bytes) -> dict[Digest, bytes]:
    return {codec.digest(data): data for data in contents}


async def has_blob(journal: Journal, data: bytes) -> bool:
    try:
        return await journal.blob(codec.digest(data)) == data
    except errors.JournalDamaged:
        return False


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
            assert await journal.heads(["s", "other"]) == {"s": (written.claim.number, 3)}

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
        async with connect() as journal:
            for id, tenant in ("a", 1), ("b", "1"), ("c'; --", 1):
                claim = await begin(journal, id, labels={"tenant": tenant, "nul\0": True})
            await journal.append(batch(claim, drain=True, overview=Overview(Status.FAILED)))
            assert await listed(journal, where={"tenant": 1, "nul\0": True}) == ["c'; --", "a"]
            assert await listed(journal, status=Status.FAILED) == ["c'; --"]
            assert await listed(journal, status=Status.RUNNING) == ["b", "a"]
            assert await listed(journal, before=claim.number, limit=1) == ["b"]
            assert await listed(journal, pending=True) == []

    async def test_a_context_of_any_size_is_matched_whole(self, connect: Connect) -> None:
        long = "".join(codec.digest(bytes([number])) for number in range(200))
        async with connect() as journal:
            for id in "ab":
                await begin(journal, id, labels={long: long + id})
            assert await listed(journal, where={long: long + "a"}) == ["a"]
            assert await listed(journal, where={long: long}) == []

    async def test_listings_find_families_and_words(self, connect: Connect) -> None:
        async with connect() as journal:
            for id, title in ("Root", "A refund of 100%"), ("other", "ÉCLAIRS: 1000"):
                await journal.append(
                    batch(await begin(journal, id), overview=Overview(title=title))
                )
            await begin(journal, "child_1", parent="Root")
            assert await listed(journal, parent="Root") == ["child_1"]
            assert await listed(journal, roots=True) == ["other", "Root"]
            assert await listed(journal, search="AGENT", roots=True, limit=1) == ["other"]
            found = [await listed(journal, search=text) for text in ("rOOt", "100%", "_", "éclair")]
            assert found == [["Root"], ["Root"], ["child_1"], ["other"]]

    async def test_select_gives_the_named_kinds_in_order(self, connect: Connect) -> None:
        async def seqs(*kinds: str, **page: int) -> list[int]:
            return [entry.record.seq for entry in await journal.select("s", kinds, **page)]

        async with connect() as journal:
            await journal.append(batch(await begin(journal), "a", "b", "c", drain=True))
            assert await seqs("note", "session_opened") == [1, 3, 4, 5]
            assert await seqs("note", after=3, limit=1) == [4]
            assert await seqs() == await seqs("input") == []

    async def test_skipped_kinds_count_for_no_limit(self, connect: Connect) -> None:
        async with connect() as journal:
            await journal.append(batch(await begin(journal), "a", "b", drain=True))
            found = await journal.read("s", limit=2, skip=["input_received"])
            assert [entry.record.seq for entry in found] == [1, 3]
            assert await journal.read("s", after=2, skip=["note"]) == []

    async def test_a_deleted_session_is_not_taken_for_its_namesake(self, connect: Connect) -> None:
        async with connect() as journal:
            old = (await begin(journal, blobs=blobs_of(b"old"))).incarnation
            await journal.delete(["s"])
            new = (await begin(journal)).incarnation
            assert len(await journal.read(new)) == 1
            for ask in (
                journal.read(old),
                journal.select(old, ["session_opened"]),
                journal.inbox(old),
                journal.snapshot(old),
                journal.blob(codec.digest(b"old"), old),
            ):
                with pytest.raises(errors.UnknownSession, match="'s'"):
                    await ask

    async def test_a_long_stream_is_read_whole_from_any_place(self, connect: Connect) -> None:
        async with connect() as journal:
            written = batch(await begin(journal), *range(700))
            await journal.append(written)
            for after in 1, 255, 256, 445, 700:
                assert await journal.read("s", after) == written.entries[after - 1 :]

    async def test_a_draft_appears_whole_when_it_is_published(self, connect: Connect) -> None:
        said, unread = InputReceived("old", "said"), InputReceived("new", "unread")
        async with connect() as journal, connect() as other:
            claim = await journal.draft(Draft("agent", {"tenant": 1}, 1.0))
            await journal.append(batch(claim, "one", blobs=blobs_of(b"kept"), mail=[unread]))
            assert await listed(other) == await other.claimable(AGENTS, 5.0, 10) == []
            known = Delivery.of("s", said, 1.0)
            remembered = [(known.key, known.fingerprint, 1)]
            last = batch(claim, "two", publish="s", due=0.0, delivered=remembered)
            assert (await journal.append(last)).released
            assert await listed(other, where={"tenant": 1}) == ["s"]
            assert await notes_of(other) == ["one", "two"]
            assert await has_blob(other, b"kept")
            assert (await other.deliver(known)).duplicate
            taken = await other.claim("s")
            assert taken
            assert [mail.record for mail in taken.mail] == [unread]

    async def test_a_draft_cannot_take_an_id_that_is_in_use(self, connect: Connect) -> None:
        async with connect() as journal:
            await journal.append(batch(await begin(journal), "first"))
            claim = await journal.draft(Draft("agent", {}, 1.0))
            with pytest.raises(errors.SessionExists):
                await journal.append(batch(claim, "second", publish="s"))
            assert await notes_of(journal) == ["first"]

    async def test_only_a_dead_writers_draft_is_swept_away(self, connect: Connect) -> None:
        async with connect() as journal:
            async with connect() as writer:
                claim = await writer.draft(Draft("agent", {}, 1.0))
                await writer.append(batch(claim, "half", blobs=blobs_of(b"half")))
                assert await journal.delete([]) == []
                assert await has_blob(journal, b"half")
            await journal.draft(Draft("agent", {}, 1.0))
            assert not await has_blob(journal, b"half")
            assert await journal.info(claim.session) is None

    async def test_delete_takes_descendants_and_unshared_blobs(self, connect: Connect) -> None:
        async with connect() as owner, connect() as other:
            root = await begin(owner, "root", blobs=blobs_of(b"shared", b"root's"), labels={"a": 1})
            await begin(owner, "child", parent="root")
            await begin(owner, "grandchild", parent="child", blobs=blobs_of(b"grandchild's"))
            await begin(owner, "bystander", blobs=blobs_of(b"shared"))
            deleted = await other.delete(["root", "never there"])
            assert sorted(deleted) == ["child", "grandchild", "root"]
            assert await listed(owner) == ["bystander"]
            assert await listed(owner, where={"a": 1}) == []
            kept = [await has_blob(owner, data) for data in (b"shared", b"root's", b"grandchild's")]
            assert kept == [True, False, False]
            assert not (await other.deliver(letter("root"))).duplicate
            with pytest.raises(errors.OwnershipLost):
                await owner.append(batch(root, "into its namesake"))
            for parent in "root", "child":  # a namesake, and none
                with pytest.raises(errors.UnknownSession):
                    await begin(owner, "orphan", parent=parent)

    async def test_an_owner_can_learn_that_it_was_overtaken(self, connect: Connect) -> None:
        async with connect() as one, connect() as two:
            await begin(one, "kept")
            await begin(one, "lost")
            await one.abandon("lost")
            claim = await two.claim("lost")
            assert claim
            assert await one.overtaken(["kept", "lost", "never there"]) == {"lost": claim.epoch}

    async def test_free_sessions_are_found_behind_held_ones(self, connect: Connect) -> None:
        async with connect() as one, connect() as two:
            for id, journal in zip("abcd", (one, one, two, two), strict=True):
                await begin(journal, id)
            for id in "efg":
                await one.deliver(letter(id))
            assert await one.claimable(AGENTS, 5.0, 2) == ["e", "f"]
            assert await one.claimable(AGENTS, 5.0, 2, among=["a", "c", "g"]) == ["g"]
            assert await one.claimable([], 5.0, 2) == []

    async def test_writes_that_share_a_commit_see_each_other(self, connect: Connect) -> None:
        receipts = []

        async def deliver(id: str) -> None:
            receipts.append(await journal.deliver(letter(id=id)))

        async with connect() as journal:
            await begin(journal)
            async with trio.open_nursery() as nursery:
                for id in "xyxyx":
                    nursery.start_soon(deliver, id)
            assert sorted(each.duplicate for each in receipts) == [False, False, True, True, True]
            assert sorted(mail.key for mail in await journal.inbox("s")) == ["m", "x", "y"]

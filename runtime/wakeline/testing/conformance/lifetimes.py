"""A session appears whole, and leaves nothing behind when it is deleted."""

import pytest

from wakeline.testing.conformance.steps import (
    AGENTS,
    Connect,
    batch,
    begin,
    blobs_of,
    delivery,
    has_blob,
    listed,
    notes_of,
)
from wakeline_journal import errors
from wakeline_journal.records import InputReceived, codec
from wakeline_journal.write_types import Delivery, Draft


class LifetimesConformance:
    """Tests of how a journal publishes drafts and deletes sessions."""

    async def test_a_deleted_session_is_not_taken_for_a_new_one_with_its_id(
        self, connect: Connect
    ) -> None:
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
            child = (await begin(owner, "child", parent=root.incarnation)).incarnation
            await begin(owner, "grandchild", parent=child, blobs=blobs_of(b"grandchild's"))
            await begin(owner, "bystander", blobs=blobs_of(b"shared"))
            deleted = await other.delete(["root", "never there"])
            assert sorted(deleted) == ["child", "grandchild", "root"]
            assert await listed(owner) == ["bystander"]
            assert await listed(owner, where={"a": 1}) == []
            kept = [await has_blob(owner, data) for data in (b"shared", b"root's", b"grandchild's")]
            assert kept == [True, False, False]
            assert not (await other.deliver(delivery("root"))).duplicate
            with pytest.raises(errors.OwnershipLost):
                await owner.append(batch(root, "into the new root"))
            recreated = await owner.claim("root")
            assert recreated
            for parent in root.incarnation, child:
                with pytest.raises(errors.UnknownSession):
                    await begin(owner, "orphan", parent=parent)

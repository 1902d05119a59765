"""One owner at a time appends to a session, and none is left without one."""

import pytest
import trio

from wakeline.testing.conformance.steps import AGENTS, Connect, batch, begin, delivery, notes_of
from wakeline_journal import errors


class OwnershipConformance:
    """Tests of how a journal grants, fences and releases the ownership of a session."""

    async def test_a_live_owner_keeps_its_session_and_a_dead_one_loses_it(
        self, connect: Connect
    ) -> None:
        async with connect() as other:
            async with connect() as owner:
                first = await begin(owner)
                assert await other.claim("s") is None
                assert (await other.deliver(delivery(id="2", claim_for=AGENTS))).claim is None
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
            await sender.deliver(delivery(id="2"))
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
                await one.deliver(delivery(id))
            assert await one.claimable(AGENTS, 5.0, 2) == ["e", "f"]
            assert await one.claimable(AGENTS, 5.0, 2, among=["a", "c", "g"]) == ["g"]
            assert await one.claimable([], 5.0, 2) == []

"""A delivery is kept once, in its order, and only for the session that was meant."""

import pytest
import trio

from wakeline.testing.conformance.steps import Connect, batch, begin, delivery
from wakeline_journal import errors
from wakeline_journal.protocol import MAX_QUEUED
from wakeline_journal.records import CancelRequested, InputReceived
from wakeline_journal.write_types import Delivery


class MailConformance:
    """Tests of how a journal orders, deduplicates and refuses deliveries."""

    async def test_a_delivery_key_is_unique_for_ever(self, connect: Connect) -> None:
        async with connect() as journal:
            claim = await begin(journal)
            assert (await journal.deliver(delivery())).duplicate
            await journal.append(batch(claim, "later", drain=True, release=True))
            again = await journal.deliver(delivery())
            assert (again.duplicate, again.after, await journal.inbox("s")) == (True, 1, [])
            assert await journal.delivered("s", "m")
            assert not await journal.delivered("s", "other")
            with pytest.raises(errors.DeliveryConflict):
                await journal.deliver(
                    Delivery(
                        session="s",
                        key="m",
                        record=InputReceived("m", "x"),
                        fingerprint=b"other",
                        time=1.0,
                    )
                )

    async def test_mail_keeps_its_order(self, connect: Connect) -> None:
        async with connect() as one, connect() as two:
            for journal, id in (one, "z"), (two, "a"), (one, "k"):
                await journal.deliver(delivery(id=id))
            assert [mail.key for mail in await two.inbox("s")] == ["z", "a", "k"]

    async def test_a_full_inbox_refuses_messages_but_takes_a_cancel(self, connect: Connect) -> None:
        async with connect() as journal:
            async with trio.open_nursery() as nursery:
                for number in range(MAX_QUEUED):
                    nursery.start_soon(journal.deliver, delivery(id=str(number)))
            with pytest.raises(errors.QueueFull):
                await journal.deliver(delivery(id="one more"))
            await journal.deliver(
                Delivery(
                    session="s",
                    key="cancel",
                    record=CancelRequested("0"),
                    fingerprint=b"",
                    time=1.0,
                )
            )
            assert len(await journal.inbox("s")) == MAX_QUEUED + 1

    async def test_a_sender_who_mistakes_the_session_is_refused(self, connect: Connect) -> None:
        async with connect() as journal:
            await begin(journal, labels={"tenant": "a"})
            with pytest.raises(errors.SessionMismatch, match="context"):
                await journal.deliver(delivery(id="2", context={"tenant": "b"}))
            with pytest.raises(errors.SessionMismatch, match="agent"):
                await journal.deliver(delivery(id="2", agents=["other"]))
            assert len(await journal.inbox("s")) == 1

    async def test_writes_that_share_a_commit_see_each_other(self, connect: Connect) -> None:
        receipts = []

        async def deliver(id: str) -> None:
            receipts.append(await journal.deliver(delivery(id=id)))

        async with connect() as journal:
            await begin(journal)
            async with trio.open_nursery() as nursery:
                for id in "xyxyx":
                    nursery.start_soon(deliver, id)
            assert sorted(each.duplicate for each in receipts) == [False, False, True, True, True]
            assert sorted(mail.key for mail in await journal.inbox("s")) == ["m", "x", "y"]

"""Damage is found and salvaged, and what is deleted is gone."""

import functools
import random

import pytest
import trio

import wakeline
from tests.rig import kinds_in, results_of
from tests.runtime.debugging.scenes import PNG, clerk, sql
from wakeline import keeping
from wakeline.keeping.retention import seconds_in
from wakeline.testing import call
from wakeline_journal.records import InputReceived, Note, SessionOpened, codec
from wakeline_journal.session_info import Overview
from wakeline_journal.write_types import Batch, Delivery


def flip(db, text):
    """One bit of the file itself."""
    data = bytearray(db.read_bytes())
    assert data.count(text) == 1
    data[data.index(text) + 3] ^= 1
    db.write_bytes(data)


@pytest.mark.parametrize("spoiled", [b"receipt-17", PNG[:40]], ids=["record", "blob"])
async def test_a_flipped_bit_is_found_and_what_precedes_it_repeats_nothing(open_with, db, spoiled):
    paid = []

    @wakeline.tool(idempotent=True)
    async def pay() -> list:
        """Pay."""
        paid.append(1)
        return ["receipt-17", wakeline.Attachment(PNG)]

    agent = clerk(lambda p: call("pay") if p.last.text == "Pay" else "Done.", tools=[pay])
    async with open_with(agent) as runtime:
        await runtime.session("sound").run("Hi")
        await runtime.session("s").run("Pay")
        [result] = await kinds_in(runtime.session("s"), "tool_returned")
    flip(db, spoiled)

    async with open_with(agent) as runtime:
        damaged, sound = [found async for found in keeping.verify(runtime.journal)]
        assert (damaged.damaged_record, sound.problem) == (result.seq, None)
        assert (await runtime.session("sound").run("Hi")).text == "Done."
        for _ in range(2):
            assert await keeping.salvage(runtime.journal, damaged) == "s-salvaged"
        saved = runtime.session("s-salvaged")
        assert (await saved.retry()).text == "Done."
        assert "may have taken effect" in (await results_of(saved))[0] and paid == [1]
        await runtime.delete("s")
        assert not any([found.problem async for found in keeping.verify(runtime.journal)])


async def test_no_deleted_text_stays_among_interleaved_sessions(db):
    """Deleting makes SQLite move its neighbours' rows, which must leave no copies either."""
    chance, claims = random.Random(0), {}

    async def append(mark, size):
        claim = claims[mark]
        entry = codec.seal(Note(mark * size), claim.seq + 1, 0.0, claim.hash)
        await journal.append(Batch(claim, claim.seq, [entry], Overview()))
        claim.seq, claim.hash = claim.seq + 1, entry.hash

    async with wakeline.open_journal(db) as journal:
        for wave in range(4):
            for mark in [f"planted-{wave}-{n}." for n in range(30 - len(claims))]:
                opening, said = SessionOpened("a", "n", {"user": mark}), InputReceived("m", mark)
                delivery = Delivery.of(mark, said, 0.0, opening=opening, claim_for=["a"])
                claims[mark] = (await journal.deliver(delivery)).claim
            for _ in range(30):
                async with trio.open_nursery() as nursery:
                    for mark in chance.sample(list(claims), 20):
                        nursery.start_soon(append, mark, chance.choice([1, 2, 20, 100]))
            for mark in chance.sample(list(claims), 20):
                await journal.delete([claims.pop(mark).session])
                assert not any(mark.encode() in file.read_bytes() for file in journal.files[:2])


async def test_a_filter_passes_over_the_recent_the_unread_and_other_tenants(open_with):
    for id, tenant, time in (
        ("old", "a", 100),
        ("new", "a", 900),
        ("theirs", "b", 100),
        ("mail", "a", 100),
    ):
        async with open_with(clerk("Hi."), clock=functools.partial(float, time)) as runtime:
            await runtime.session(id, context={"tenant": tenant}).run("Hi")
    async with open_with() as runtime:
        await runtime.session("mail").send("Still here")
        found = await keeping.matching(runtime.journal, where={"tenant": "a"}, before=500)
    assert [info.id for info in found] == ["old"]


def test_an_age_needs_a_unit_that_means_one_thing():
    assert [seconds_in(age) for age in ("90s", "15min", "1.5h", "2w")] == [90, 900, 5400, 1_209_600]
    for age in "30", "6m", "-1d", "1y", "":
        with pytest.raises(wakeline.InvalidInput):
            seconds_in(age)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        ("UPDATE deliveries SET key = 'id d2'", "delivery id 'd1' is forgotten"),
        ("UPDATE sessions SET overview = CAST('{}' AS BLOB)", "status or totals differ"),
        (
            "UPDATE records SET hash = x'00' WHERE instr(body, CAST('tool_returned' AS BLOB))",
            "hash",
        ),
    ],
)
async def test_a_message_that_is_sent_again_to_a_salvage_repeats_nothing(
    open_with, db, spoil, problem
):
    paid = []
    pay = wakeline.tool(name="pay", description="Pay.")(lambda: paid.append(1))
    agent = clerk(lambda p: call("pay") if p.last.text == "Pay" else "Done.", tools=[pay])
    async with open_with(agent) as runtime:
        await runtime.session("s").run("Pay", id="d1")
    sql(db, spoil)
    async with open_with(agent) as runtime:
        [found] = [found async for found in keeping.verify(runtime.journal)]
        assert problem in found.problem
        await runtime.session(await keeping.salvage(runtime.journal, found)).run("Pay", id="d1")
    assert paid == [1]

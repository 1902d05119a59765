"""Sessions are found by their context, status, family and words."""

from wakeline.testing.conformance.steps import Connect, batch, begin, listed
from wakeline_journal.records import codec
from wakeline_journal.session_info import Overview, Status


class ListingsConformance:
    """Tests of how a journal filters, searches and pages its sessions."""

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
        claims = {}
        async with connect() as journal:
            for id, title in ("Root", "A refund of 100%"), ("other", "ÉCLAIRS: 1000"):
                claims[id] = await begin(journal, id)
                await journal.append(batch(claims[id], overview=Overview(title=title)))
            await begin(journal, "child_1", parent=claims["Root"].incarnation)
            assert await listed(journal, parent="Root") == ["child_1"]
            assert await listed(journal, roots=True) == ["other", "Root"]
            assert await listed(journal, search="AGENT", roots=True, limit=1) == ["other"]
            found = [await listed(journal, search=text) for text in ("rOOt", "100%", "_", "éclair")]
            assert found == [["Root"], ["Root"], ["child_1"], ["other"]]

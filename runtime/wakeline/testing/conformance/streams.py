"""What is appended is read back as it was written."""

import pytest

from wakeline.testing.conformance.steps import Connect, batch, begin
from wakeline_journal import errors
from wakeline_journal.records import CancelRequested, codec
from wakeline_journal.write_types import Delivery, Snapshot


class StreamsConformance:
    """Tests of how a journal stores and reads records, blobs and snapshots."""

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
            unopened = Delivery(
                session="s", key="k", record=CancelRequested("m"), fingerprint=b"", time=1.0
            )
            for ask in journal.read("s"), journal.claim("s"), journal.deliver(unopened):
                with pytest.raises(errors.UnknownSession, match="'s'"):
                    await ask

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

    async def test_a_long_stream_is_read_whole_from_any_place(self, connect: Connect) -> None:
        async with connect() as journal:
            written = batch(await begin(journal), *range(700))
            await journal.append(written)
            for after in 1, 255, 256, 445, 700:
                assert await journal.read("s", after) == written.entries[after - 1 :]

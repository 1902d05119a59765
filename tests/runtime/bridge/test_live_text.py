"""A reader on another thread takes a reply's text itself. None of it may be lost or repeated."""

import asyncio
import contextlib
import random
import threading

import pytest
import trio

import wakeline
from wakeline.testing import ScriptedModel

WORDS = [f"{number} " for number in range(400)]


class Talker(ScriptedModel):
    """Writes its words at uneven times, and stalls after them if it is told to."""

    def __init__(self, stalls=False):
        super().__init__("")
        self.stalls = stalls

    async def complete(self, request, on_text):
        rng = random.Random(1)
        for word in WORDS:
            on_text(word)
            await trio.sleep(rng.choice([0, 0, 0.0005]))
        if self.stalls:
            await trio.sleep_forever()
        return wakeline.Completion((wakeline.Text("".join(WORDS)),), usage=wakeline.Usage(1))


def text_of(events):
    return "".join(event.text for event in events if event.kind == "text_delta")


@pytest.mark.parametrize("patience", [None, 0.0001])
def test_asyncio_readers_get_all_the_text_in_order_even_if_they_keep_giving_up(db, patience):
    async def read(events):
        seen, wait = [], patience
        while not (seen and seen[-1].kind == "run_ended"):
            try:
                async with asyncio.timeout(wait):
                    seen.append(await anext(events))
                wait = patience
            except TimeoutError:
                wait *= 2
        return seen

    async def main():
        async with wakeline.open_runtime(
            wakeline.Agent("a", model=Talker()), journal=db
        ) as runtime:
            session = runtime.session("s")
            async with session.follow() as follower, session.stream("Talk.") as stream:
                return await asyncio.gather(read(follower), read(stream))

    for seen in asyncio.run(main()):
        seqs = [event.seq for event in seen if isinstance(event, wakeline.Record)]
        assert text_of(seen) == "".join(WORDS)
        assert seqs == list(range(seqs[0], seqs[-1] + 1))


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_a_blocking_reader_in_mid_reply_hears_of_a_cancel_or_a_close(db, ending):
    seen, heard_all = [], threading.Event()

    def read(session):
        with contextlib.suppress(wakeline.RuntimeClosed):
            for event in session.stream("Talk."):
                seen.append(event)
                if event.kind == "text_delta" and event.text.endswith(WORDS[-1]):
                    heard_all.set()

    agent = wakeline.Agent("a", model=Talker(stalls=True))
    with wakeline.open_blocking_runtime(agent, journal=db, grace=0) as runtime:
        reader = threading.Thread(target=read, args=[runtime.session("s")], daemon=True)
        reader.start()
        assert heard_all.wait(30)
        if ending == "cancel":
            runtime.session("s").cancel()
            reader.join(30)
            assert {"draft_voided", "run_ended"} <= {event.kind for event in seen}
    reader.join(30)
    assert not reader.is_alive() and text_of(seen) == "".join(WORDS)

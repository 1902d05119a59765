import tracemalloc

import msgspec
import trio

import wakeline
from tests.runtime.server import agents
from tests.runtime.server.host import events_of, open_hosted, read_until, until


async def follow(hosted, is_last, query="", **headers):
    async with hosted.http.stream(
        "GET", f"/v1/sessions/s/events{query}", headers=headers
    ) as events:
        assert events.headers["content-type"].startswith("text/event-stream")
        return await read_until(events, is_last)


async def journal(hosted):
    records = await hosted.runtime.session("s").records()
    return [(r.seq, r.kind, msgspec.json.decode(msgspec.json.encode(r))) for r in records]


async def test_a_stream_resumes_after_any_record_with_no_gap_or_repeat(hosted):
    await hosted.post("s/run", text="hello\n\nid: 1\u2028\x85data: {}")
    await hosted.post("s/run", text="refund 1")
    records = await journal(hosted)

    for seen in range(len(records)):
        # A browser that reconnects keeps its URL, so the header has to win.
        headers = {"Last-Event-ID": str(seen)}
        events = await follow(hosted, lambda e: e.id == len(records), "?after=3", **headers)
        assert [event for event in events if event.id] == records[seen:]


async def test_a_listener_who_comes_first_gets_live_text_with_no_ids(hosted):
    async with hosted.http.stream("GET", "/v1/sessions/s/events") as response:
        await hosted.post("s/messages", text="hello")
        events = await read_until(response, lambda event: event.kind == "run_ended")

    deltas = [event for event in events if event.kind == "text_delta"]
    assert "".join(event.data["text"] for event in deltas) == "You said: hello"
    assert {event.id for event in deltas} == {None}


async def test_a_streamed_run_ends_with_its_result_or_its_error(hosted):
    *_, ended, result = events_of(await hosted.post("s/stream", text="hello"))
    *_, error = events_of(await hosted.post("s/stream", text="fail"))

    assert (ended.kind, result.kind) == ("run_ended", "result")
    assert result.data["text"] == "You said: hello"
    assert (error.kind, error.data["error"]["type"]) == ("error", "run_failed")


async def test_a_quiet_stream_gets_comments(tmp_path):
    async with open_hosted(tmp_path, keep_alive=0.01) as hosted:
        count = iter(range(1, 4))
        events = await follow(hosted, lambda _: next(count) == 3)

    assert [event.kind for event in events] == 3 * ["comment"]


async def test_a_follower_is_told_that_its_session_was_deleted(hosted):
    await hosted.post("s/run", text="hello")
    async with hosted.http.stream("GET", "/v1/sessions/s/events") as response:
        await hosted.http.delete("/v1/sessions/s")
        *_, last = await read_until(response, lambda _: False)

    assert (last.kind, last.data["error"]["type"]) == ("error", "unknown_session")


async def test_clients_that_leave_are_forgotten_and_their_runs_go_on(hosted):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(follow, hosted, lambda _: False)
        nursery.start_soon(lambda: hosted.post("s/run", text="hang", id="m"))
        nursery.start_soon(lambda: hosted.post("s/stream", text="hang", id="m"))
        await until(lambda: hosted.has_waiting(3))
        nursery.cancel_scope.cancel()

    await until(lambda: hosted.has_waiting(0))
    assert (await hosted.get("s")).json()["status"] == "running"


async def test_a_client_that_reads_nothing_holds_up_no_run_and_gets_no_queue(tmp_path):
    turns, size = 40, 400_000

    class Noisy:
        """Fills the journal, though not the context."""

        name = "noisy"

        def react(self, session, record):
            if record.kind == "run_started":
                return [wakeline.Note(str(record.seq).ljust(size))]

    async def memory_after_more_turns(hosted):
        for _ in range(turns):
            assert (await hosted.post("s/run", text="hello")).is_success
        return tracemalloc.get_traced_memory()[0]

    async with (
        open_hosted(tmp_path, agents.support(), subscribers=[Noisy()]) as hosted,
        hosted.http.stream("GET", "/v1/sessions/s/events") as stalled,
    ):
        tracemalloc.start()
        try:
            # The first round fills the sockets' buffers, and the runtime's window of new records.
            before, after = [await memory_after_more_turns(hosted) for _ in range(2)]
        finally:
            tracemalloc.stop()
        records = await journal(hosted)
        events = await read_until(stalled, lambda event: event.id == len(records))

    assert [kind for _, kind, _ in records].count("note") >= 2 * turns - 1
    assert after - before < turns * size / 5
    assert [event for event in events if event.id] == records

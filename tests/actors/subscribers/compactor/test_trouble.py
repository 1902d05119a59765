import struct
import zlib

import pytest
import trio

import wakeline
from tests.actors.subscribers.compactor.worker import USELESS, Worker, compactions
from tests.rig import Gate, crash_at, kinds_in, open_virtual, until
from wakeline.testing import Failure, Reply, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (Failure(500), "the call failed"),
        (Failure(400), "the call failed"),
        (" ", "empty"),
        (Reply(USELESS, stop="length"), "cut off"),
        (f'<tool_call>{{"name": "read"}}</tool_call>\n{USELESS}', "markup"),
        (call("read", number=1), "called a tool"),
        ("## Goal\n## Current work\n## Next steps", "lacks the section 'Current work'"),
        ("Current work: some. See ## Next steps for more.", "lacks the section"),
        (Reply(USELESS + " and so on" * 900), "frees too little|cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) and "#" not in value else "",
)
async def test_a_failing_summariser_gets_three_tries_then_probes(db, autojump_clock, bad, reason):
    worker = Worker(8_000, steps=40, result=1200, summary=bad)
    for _ in range(2):  # 82 seconds, with a restart; the first failures come after about 15
        async with open_virtual(db, worker.agent()) as runtime:
            await runtime.session("s").run("Go.")
            if trio.current_time() < 60:
                assert len(worker.asks) == 3
    assert len(worker.asks) == 4
    worker.summary, worker.steps = USELESS, 200
    async with open_virtual(db, worker.agent()) as runtime:
        session = runtime.session("s")
        await session.run("Go.")
        rejections = await compactions(session, "summary_rejected")
        kinds = [each.kind for each in await compactions(session)]
        assert runtime.health().targets == {"scripted:scripted": "closed"}
    assert len(rejections) == 4
    assert any(part in rejections[0].reason for part in reason.split("|"))
    assert kinds == sorted(kinds)
    assert {"dropped", "summarized"} == set(kinds)
    assert not worker.model.refusals


@pytest.mark.parametrize(
    "summary",
    [
        USELESS + "\nThe parser dropped `tool_calls`, and printed <tool_call> tags.",
        USELESS + '\n```\n<tool_call>{"name": "x"}</tool_call>\n```',
        "## Goal\nx\n## **Current Work:**\n### Parser\nHalf done.\n## Next Steps\n- Test it.",
    ],
    ids=["mention", "quoted", "styled"],
)
async def test_a_truthful_summary_is_accepted(db, autojump_clock, summary):
    async with open_virtual(db, Worker(8_000, steps=60, summary=summary).agent()) as runtime:
        await (session := runtime.session()).run("Go.")
        assert {each.summary for each in await compactions(session)} == {summary}


@pytest.mark.parametrize("event", ["message", "steer", "cancel", "compact", "hide", "crash"])
async def test_what_happens_during_a_summary_leaves_all_right(db, autojump_clock, event):
    gate = Gate()

    async def summarise(prompt):
        await gate()
        return USELESS

    worker = Worker(8_000, steps=70, summary=summarise)
    if event == "crash":
        opening = open_virtual(db, worker.agent())
        await crash_at(gate, opening, lambda runtime: runtime.session("s").send("Go.", id="1"))
    async with open_virtual(db, worker.agent()) as runtime, trio.open_nursery() as nursery:
        session = runtime.session("s")
        await session.send("Go.", id="1")
        await gate.reached.wait()
        match event:
            case "message" | "steer":
                await session.send("Mind this.", "next_step" if event == "steer" else "next_turn")
            case "cancel":
                await session.cancel()
            case "compact":
                nursery.start_soon(session.compact)
            case "hide":
                await session.hide((await until(session, "tool_returned")).seq)
        await trio.sleep(2)
        gate.opened.set()
        await session.run("Last.")
        records = await session.records()
        declined = [each.reason for each in await kinds_in(session, "compaction_declined")]
    count = [record.kind for record in records].count
    assert count("model_called") == count("rent") == count("shape")
    assert (count("dropped"), count("summary_rejected"), worker.model.refusals) == (0, 0, [])
    assert count("summarized") > 0
    assert declined == ["stale"] * (event == "hide")
    said = [m.text for m in worker.last.messages if m.role == "user" and len(m.text) < 20]
    assert said == ["Go.", *["Mind this."] * (event in ("message", "steer")), "Last."]


async def test_a_history_at_twice_the_window_is_summarised_in_pieces(db, autojump_clock):
    async with open_virtual(db, Worker(200_000, steps=160).agent()) as runtime:
        await runtime.session("s").run("Go.")
    worker = Worker(8_000, name="small")
    async with open_virtual(db, worker.agent()) as runtime:
        assert (await runtime.session("s").run("More.")).outcome == "completed"
        [made] = await compactions(runtime.session("s"))
    assert (made.kind, worker.model.refusals) == ("summarized", [])
    assert made.before > 16_000
    assert len(worker.asks) > 1
    assert all(f"page {n}:" in "".join(a.last.text for a in worker.asks) for n in range(1, 140))


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("stated", [200_000, None])
async def test_a_smaller_window_is_learned_from_one_overflow(db, autojump_clock, stated, dialect):
    worker = Worker(8_000, steps=300, stated_window=stated, dialect=dialect)
    async with open_virtual(db, worker.agent()) as runtime:
        session = runtime.session()
        assert (await session.run("Go.")).outcome == "completed"
        assert not await compactions(session, "dropped")
    assert len(worker.model.refusals) == 1


@pytest.mark.parametrize("stated", [2_000, None])
async def test_a_prompt_that_alone_overflows_fails_once_with_the_numbers(open_with, stated):
    model = ScriptedModel("ok", window=2_000, stated_window=stated)
    async with open_with(wakeline.Agent("a", model=model, instructions="x" * 12_000)) as runtime:
        numbers = r"tools take about 3,\d\d\d tokens.* the window is 2,000"
        with pytest.raises(wakeline.RunFailed, match=numbers):
            await runtime.session().run("Go.")
    assert model.request_count == (stated is None)


@pytest.mark.parametrize(("size", "whole"), [(26_000, True), (1_000_000, False)])
async def test_a_message_is_whole_while_it_fits_and_sticks_nothing(db, autojump_clock, size, whole):
    worker = Worker(8_000)
    text = "Start. " + "m" * size + " End."
    async with open_virtual(db, worker.agent()) as runtime:
        session = runtime.session()
        await session.run(text)
        first = worker.last.messages[0].text
        for _ in range(30):
            assert (await session.run("And now?")).outcome == "completed"
    assert (first == text) == whole
    assert whole or (first.startswith("Start.") and first.endswith("End.") and "recall(" in first)


async def test_with_compaction_off_an_overflow_fails_and_compacting_by_hand_mends_it(
    db, autojump_clock
):
    worker = Worker(8_000, steps=100)
    async with open_virtual(db, worker.agent(compaction=None)) as runtime:
        session = runtime.session()
        with pytest.raises(wakeline.RunFailed, match="too large"):
            await session.run("Go.")
        assert (await session.compact()).kind == "summarized"
        assert (await session.retry()).outcome == "completed"


def picture(number, size):
    chunk = b"tEXt" + bytes([number]) * size
    body = struct.pack(">I", size) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return wakeline.Attachment(b"\x89PNG\r\n\x1a\n" + body, f"{number}.png")


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
async def test_old_pictures_leave_when_bytes_run_out_before_tokens(db, autojump_clock, dialect):
    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return USELESS
        seen.append(sum(len(message.media) for message in prompt.messages))
        return call("look", number=len(seen)) if len(seen) < 30 else "ok"

    async def look(number: int):
        """Take a screenshot."""
        return picture(number, 100_000)

    seen = []
    model = ScriptedModel(script, dialect=dialect, window=200_000, max_bytes=1_000_000)
    async with open_virtual(db, wakeline.Agent("a", model=model, tools=[look])) as runtime:
        result = await runtime.session().run("Match this.", attachments=[picture(0, 100_000)])
    assert (result.text, len(model.refusals)) == ("ok", 1)
    assert min(seen[1:]) >= 2  # what was asked about, and the latest


async def test_a_budget_below_the_prompt_fails_with_the_numbers(open_with):
    chosen = wakeline.Compaction(wakeline.TokenBudget(500))
    agent = wakeline.Agent(
        "a", model=ScriptedModel("ok"), instructions="x" * 4000, compaction=chosen
    )
    async with open_with(agent) as runtime:
        with pytest.raises(wakeline.RunFailed, match=r"about 1,\d+ tokens.*a budget of 500"):
            await runtime.session().run("Go.")


async def test_a_summariser_that_is_always_throttled_trips_the_breaker(db, autojump_clock):
    worker = Worker(8_000, steps=40, result=1200, summary=Failure(429))
    async with open_virtual(db, worker.agent()) as runtime:
        await runtime.session().run("Go.")
    assert (len(worker.asks), worker.model.refusals) == (3 * 5, [])


async def test_a_long_summary_that_fits_is_no_failure(db, autojump_clock):
    worker = Worker(8_000, steps=200, summary=USELESS + " and so on" * 600)
    async with open_virtual(db, worker.agent()) as runtime:
        await (session := runtime.session()).run("Go.")
        assert not await compactions(session, "dropped", "summary_rejected")


async def test_a_window_that_was_learned_does_not_outlast_the_server(db, autojump_clock):
    def agent(window):
        model = ScriptedModel("ok", window=window, stated_window=32_000)
        return wakeline.Agent("a", model=model, instructions="x" * 20_000)

    async with open_virtual(db, agent(2048)) as runtime:
        with pytest.raises(wakeline.RunFailed, match="the window is 2,048"):
            await runtime.session("s").run("Go.")
    async with open_virtual(db, agent(32_000)) as runtime:
        assert (await runtime.session("s").retry()).text == "ok"


async def test_an_overflow_with_no_number_shrinks_the_window_for_one_run(db, autojump_clock):
    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return USELESS
        sizes.append(prompt.tokens)
        is_dense = any(len(m.text) > 15_000 and "語" in m.text for m in prompt.messages)
        return Failure(400, cause="overflow") if is_dense else "y" * 4000

    sizes = []
    agent = wakeline.Agent("a", model=ScriptedModel(script, stated_window=32_000))
    async with open_virtual(db, agent) as runtime:
        for text in "Hello.", "語" * 20_000, *["More."] * 25:
            assert (await runtime.session("s").run(text)).outcome == "completed"
    assert max(sizes) > 16_000


async def test_with_no_usage_the_estimate_keeps_a_session_in_its_window(db, autojump_clock):
    def script(prompt):
        return Reply(USELESS if "Write a summary" in prompt.last.text else "y" * 900, usage=None)

    model = ScriptedModel(script, window=8000, chars_per_token=3)
    async with open_virtual(db, wakeline.Agent("a", model=model)) as runtime:
        for _ in range(100):
            await runtime.session("s").run("Go.")
    assert not model.refusals


async def test_history_is_dropped_if_no_run_can_afford_its_summary(db, autojump_clock):
    def agent(window, **options):
        def script(prompt):
            return USELESS if "Write a summary" in prompt.last.text else "x" * 6000

        return wakeline.Agent("a", model=ScriptedModel(script, window=window), **options)

    async with open_virtual(db, agent(64_000)) as runtime:
        for _ in range(20):
            await runtime.session("s").run("Hi")
    async with open_virtual(db, agent(16_000, limits=wakeline.Limits(tokens=9000))) as runtime:
        session = runtime.session("s")
        with pytest.raises(wakeline.RunFailed, match="limit is 9,000"):
            await session.run("Hi")  # the first of the summary's two pieces uses it up
        assert (await session.retry()).outcome == "completed"
        assert [each.kind for each in await compactions(session)] == ["dropped"]


async def test_a_summary_that_outgrows_a_new_window_is_cut_to_fit(db, autojump_clock):
    long = USELESS.replace("Things.", "Things. " * 2500, 1)
    async with open_virtual(db, Worker(200_000, result=20_000, summary=long).agent()) as runtime:
        session = runtime.session("s")
        while not await kinds_in(session, "summarized"):
            await session.run("Go.")
    worker = Worker(4_000, summary=Failure(400))
    async with open_virtual(db, worker.agent()) as runtime:
        assert (await runtime.session("s").run("And now?")).outcome == "completed"
    [summary] = [said.text for said in worker.last.messages if "<summary>" in said.text]
    assert all(part in summary for part in ("## Goal", "summary is left out]", "## Next steps"))


async def test_failing_summaries_cannot_take_every_runs_whole_limit(db, autojump_clock):
    worker = Worker(64_000, result=6000, summary=" ")
    async with open_virtual(db, worker.agent()) as runtime:
        for _ in range(10):
            await runtime.session("s").run("Hi")
    worker = Worker(16_000, summary=" ")
    async with open_virtual(db, worker.agent(limits=wakeline.Limits(tokens=2000))) as runtime:
        for _ in range(3):
            with pytest.raises(wakeline.RunFailed, match="limit is 2,000"):
                await runtime.session("s").run("Hi")
            await trio.sleep(100)  # past the cool-down
        assert (await runtime.session("s").run("Hi")).outcome == "completed"

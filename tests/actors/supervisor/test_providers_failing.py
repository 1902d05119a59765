import collections
import itertools
import random

import pytest
import trio

import wakeline
from tests.rig import kinds_in, open_virtual
from wakeline import Agent, Retry, ToolContext
from wakeline.testing import Failure, Reply, ScriptedModel, call, open_provider

pytestmark = pytest.mark.usefixtures("no_crashes")
DIALECTS = "chat", "responses", "anthropic"


def gaps(model):
    return [b.time - a.time for a, b in itertools.pairwise(model.requests)]


async def test_attempts_back_off_and_each_is_a_record(db, autojump_clock):
    model = ScriptedModel([Failure(500), Failure(529), Failure("cut"), "Whole."])
    async with open_virtual(db, Agent("a", model=model)) as runtime:
        session, text = runtime.session(), ""
        async for event in session.stream("go"):
            text = "" if event.kind == "draft_voided" else text
            text += event.text if event.kind == "text_delta" else ""
        assert [r.status for r in await kinds_in(session, "model_failed")] == [500, 529, None]
    assert text == "Whole."
    assert all(most / 2 <= gap <= most for gap, most in zip(gaps(model), [0.5, 1, 2], strict=True))


async def test_a_throttle_paces_every_session_and_opens_no_breaker(db, autojump_clock):
    model = ScriptedModel(
        lambda _: Failure(429, retry_after=20) if trio.current_time() < 1 else "ok"
    )
    async with open_virtual(db, Agent("a", model=model)) as runtime:
        await runtime.session("first").send("go")
        await trio.sleep(2)
        await runtime.session("second").run("go")
        await runtime.session("first").wait()
    assert model.request_count == 3
    assert gaps(model)[0] >= 20

    always = ScriptedModel(Failure(429))
    async with open_virtual(db, Agent("a", model=always)) as runtime:
        for _ in range(4):
            with pytest.raises(wakeline.RunFailed):
                await runtime.session().run("go")
        assert runtime.health().targets == {"scripted:scripted": "closed"}


@pytest.mark.parametrize(
    "failure", [*map(Failure, (400, 401, 403, 404, 422)), Failure(429, cause="quota")]
)
async def test_a_fatal_error_is_neither_retried_nor_passed_on(open_with, failure):
    first, second = ScriptedModel(failure, name="first"), ScriptedModel("ok", name="second")
    async with open_with(Agent("a", model=first, fallbacks=[second])) as runtime:
        with pytest.raises(wakeline.RunFailed, match="scripted:first"):
            await runtime.session().run("go")
    assert (first.request_count, second.request_count) == (1, 0)


async def test_a_wait_beyond_patience_falls_back_at_once(db, autojump_clock):
    first = ScriptedModel(Failure(429, retry_after=3600), name="first")
    async with open_virtual(
        db, Agent("a", model=first, fallbacks=[ScriptedModel("ok")])
    ) as runtime:
        session = runtime.session()
        assert (await session.run("go")).text == "ok"
        await session.run("again")
        [switch] = await kinds_in(session, "model_switched")
    assert "asked for a wait of 3600 s" in switch.reason
    assert (trio.current_time(), first.request_count) == (0, 1)


async def test_a_primary_that_is_down_gets_only_probes_until_it_is_back(db, autojump_clock):
    first = ScriptedModel(
        lambda _: Failure(503) if trio.current_time() < 150 else "first", name="first"
    )
    agent = Agent("a", model=first, fallbacks=[ScriptedModel("second", dialect="anthropic")])
    answers = {}

    async def ask(second):
        answers[second] = (await runtime.session(f"s{second % 7}").run("go")).text

    async with open_virtual(db, agent) as runtime:
        async with trio.open_nursery() as nursery:
            for second in range(250):
                nursery.start_soon(ask, second)
                await trio.sleep(1)
        reasons = [each.reason for each in await kinds_in(runtime.session("s0"), "model_switched")]
    failed_probe, good_probe, *_ = [r.time for r in first.requests if r.time > 15]
    assert 60 < failed_probe < 76
    assert 120 <= good_probe - failed_probe <= 121
    assert {text for second, text in answers.items() if second < good_probe} == {"second"}
    assert {text for second, text in answers.items() if second > good_probe} == {"first"}
    assert ["scripted:first" in reasons[0], "first choice" in reasons[1]] == [True, True]


@pytest.mark.parametrize("is_back", [True, False])
async def test_with_every_target_open_a_run_waits_for_the_probe(db, autojump_clock, is_back):
    down = Failure(503, "the lights are out")
    model = ScriptedModel(lambda _: "ok" if is_back and trio.current_time() > 30 else down)
    async with open_virtual(db, Agent("a", model=model, retry=Retry(attempts=1))) as runtime:
        for _ in range(2):
            with pytest.raises(wakeline.RunFailed):
                await runtime.session().run("go")
        if is_back:
            assert (await runtime.session().run("go")).text == "ok"
        else:
            with pytest.raises(wakeline.RunFailed, match="the lights are out"):
                await runtime.session().run("go")
    assert 60 <= trio.current_time() < 61
    assert model.request_count == 4


async def test_caps_make_a_thousand_sessions_queue(db, autojump_clock):
    model = ScriptedModel(Reply("ok", delay=10), concurrency=50, rpm=600)
    async with open_virtual(db, Agent("a", model=model)) as runtime, trio.open_nursery() as nursery:
        for _ in range(1000):
            nursery.start_soon(runtime.session().run, "go")
    starts = [request.time for request in model.requests]
    assert len(starts) == 1000
    assert min(gaps(model)) == pytest.approx(0.1)
    assert min(b - a for a, b in zip(starts, starts[50:], strict=False)) == pytest.approx(10)


async def test_refused_reasoning_is_dropped_once(open_with):
    refusal = Failure(400, cause="reasoning")
    script = [Reply("One.", reasoning="Hmm."), refusal, "Two.", refusal, refusal]
    model = ScriptedModel(script, dialect="anthropic")
    async with open_with(Agent("a", model=model)) as runtime:
        session = runtime.session()
        await session.run("go")
        assert (await session.run("go")).text == "Two."
        with pytest.raises(wakeline.RunFailed):
            await session.run("go")
    assert [b"Hmm." in request.body for request in model.requests[1:]] == [True, *[False] * 3]


async def test_a_session_changes_dialect_at_any_step(open_with):
    rng, turns = random.Random(3), [0, 0, 1, 1, 2, 2, 0, 2, 1]  # each dialect follows each
    picture = wakeline.Attachment(b"\x89PNG\r\n\x1a\n" + b"0" * 50, "a.png")

    def script(prompt):
        if prompt.model != DIALECTS[turns[prompt.replies % 9]]:
            return Failure(429)
        calls = [call("look")] * rng.randint(0, 2) if prompt.replies_since_user < 4 else []
        return Reply(rng.choice(["", "Well."]), calls, reasoning=rng.choice([None, "Hmm."]))

    look = wakeline.tool(lambda: ["Here.", picture], name="look", description="Looks.")
    async with open_provider(script) as provider:
        first, *rest = [provider.model(each, name=each, window=500_000) for each in DIALECTS]
        agent = Agent("a", model=first, fallbacks=rest, tools=[look], retry=Retry(attempts=1))
        async with open_with(agent) as runtime:
            session = runtime.session()
            for _ in range(8):
                await session.run("go", attachments=[picture])
    used = [request.path for request in provider.requests if request.usage]
    assert len(set(itertools.pairwise(used))) == 9
    assert not provider.refusals


async def test_five_hundred_sessions_ride_out_a_provider_that_fails_a_third(open_with):
    rng, effects = random.Random(1), collections.Counter()
    faults = [Failure(429), Failure(529), *map(Failure, ["cut", "stall_midway", "stall", "close"])]

    def script(prompt):
        if rng.random() < 0.3:
            return rng.choice(faults)
        return call("pay") if prompt.replies < 2 else "Paid."

    async def pay(context: ToolContext):
        """Pay."""
        effects[context.session] += 1

    async def shop(number):
        assert (await runtime.session(str(number), DIALECTS[number % 3]).run("go")).text == "Paid."

    async with open_provider(script, keep_requests=False) as provider:
        options = {"window": 8000, "first_byte_timeout": 2, "idle_timeout": 2}
        retry = Retry(attempts=15, delay=0.01)
        agents = [
            Agent(each, model=provider.model(each, **options), tools=[pay], retry=retry)
            for each in DIALECTS
        ]
        async with open_with(*agents) as runtime, trio.open_nursery() as nursery:
            for number in range(500):
                nursery.start_soon(shop, number)
    assert effects == {str(number): 2 for number in range(500)}
    assert provider.request_count > 1500 / 0.75
    assert not provider.refusals


async def test_sessions_queue_for_a_rate_limit_that_nobody_told_us_of(db, autojump_clock):
    served = collections.Counter()

    def ten_a_second(prompt):
        served[int(trio.current_time())] += 1
        return "ok" if served[int(trio.current_time())] <= 10 else Failure(429, retry_after=1)

    model = ScriptedModel(ten_a_second)
    async with open_virtual(db, Agent("a", model=model)) as runtime, trio.open_nursery() as nursery:
        for _ in range(200):
            nursery.start_soon(runtime.session().run, "go")
    assert trio.current_time() < 45
    assert model.request_count < 200 + 190 + 45


async def test_a_fallback_with_a_small_window_gets_a_request_that_fits(db, autojump_clock):
    first = ScriptedModel(lambda p: "x" * 8000 if p.turns < 15 else Failure(503), name="first")
    summary = "## Current work\nSome.\n## Next steps\nMore."
    silent = ScriptedModel(summary, stated_window=4096)  # as a server that cuts and says nothing
    async with open_virtual(db, Agent("a", model=first, fallbacks=[silent])) as runtime:
        for _ in range(15):
            await runtime.session("s").run("go")
    assert max(request.prompt.tokens for request in silent.requests) < 4096


async def test_a_fallbacks_refusal_does_not_hide_why_it_was_called(db, autojump_clock):
    first, second = ScriptedModel(Failure(503, "it is down"), name="a"), ScriptedModel(Failure(401))
    async with open_virtual(db, Agent("a", model=first, fallbacks=[second])) as runtime:
        with pytest.raises(wakeline.RunFailed, match=r"called because scripted:a .*it is down"):
            await runtime.session().run("go")

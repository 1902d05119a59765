"""What a provider does on its own side is priced, or the cost is unknown. It is never just low."""

from decimal import Decimal

import pytest

import wakeline
from tests.actors.subscribers.scenes import agent, usd
from tests.runtime.providers.loopback import (
    HANG_UP,
    STREAM_HEAD,
    chunk,
    open_server,
    plain,
    streamed,
)
from tests.runtime.providers.streams import (
    anthropic,
    block,
    chat,
    delta,
    finished,
    responses,
    said,
    sse,
)
from wakeline import Usage

HAIKU = "anthropic:claude-haiku-4-5"
"""Listed at $1 and $5 for a million tokens, and $10 for a thousand searches."""
COUNTS = {"input_tokens": 1000, "output_tokens": 100}
TEXT = block(9, {"type": "text", "text": "Hi."})


def claude(*events, stop="end_turn", **usage):
    return streamed(anthropic(*events, *TEXT, stop=stop, last=COUNTS | usage))


def searching(times, *events, **options):
    return claude(*events, server_tool_use={"web_search_requests": times}, **options)


def running(name):
    return block(0, {"type": "server_tool_use", "id": "srvtoolu_1", "name": name, "input": {}})


def gpt(*items):
    return streamed(responses(*finished(*items, said("Hi.")), usage=COUNTS))


def web(action):
    return {"type": "web_search_call", "action": {"type": action}}


def advised(advisor):
    own = {"type": "message", "model": "claude-haiku-4-5-20251001", **COUNTS}
    return claude(iterations=[own, {"type": "advisor_message", "model": advisor, **COUNTS}, own])


async def run(office, spec, *answers, **options):
    async with open_server() as server:
        for answer in [plain(404)], *answers:
            server.will(*answer)
        model = wakeline.model(spec, base_url=server.url, api_key="none")
        return await office.run(agent(model, retry=wakeline.Retry(delay=0), **options))


@pytest.mark.parametrize(
    ("spec", "answer", "cost"),
    [
        (HAIKU, searching(0), "0.0015"),
        (HAIKU, searching(10), "0.1015"),
        (HAIKU, searching(1, *running("code_execution")), "0.0115"),  # free beside a search
        (HAIKU, advised("claude-opus-4-5"), "0.0105"),  # twice 1,500 millionths, and 5,000 + 2,500
        (
            "openai:gpt-5",
            gpt(web("search"), web("open_page"), web("search")),
            "0.02225",
        ),  # 1,250 + 1,000 + 20,000
        ("openai:gpt-5", gpt({"type": "file_search_call"}), "0.00475"),  # 2,250 + 2,500
    ],
    ids=range(6),
)
async def test_searches_and_advisors_cost_their_own_list_price(office, spec, answer, cost):
    result = await run(office, spec, [answer])
    assert (result.cost, result.partial) == (Decimal(cost), False)


async def test_each_pass_has_its_own_tier(office):
    passes = [{"type": "message", "input_tokens": 150_000, "output_tokens": 0}] * 2
    result = await run(office, "anthropic:scripted", [claude(iterations=passes)])
    assert result.cost == Decimal("0.9")  # at $3, though the sum is over 200,000


@pytest.mark.parametrize(
    ("spec", "answer", "lacking"),
    [
        (HAIKU, advised("claude-unlisted"), "claude-unlisted"),
        (HAIKU, claude(*running("bash_code_execution")), "code_execution"),
        (HAIKU, claude(inference_geo="us"), "us_inference"),
        ("anthropic:scripted", searching(1), "web_search"),
        ("openai:gpt-5", gpt({"type": "code_interpreter_call"}), "code_interpreter"),
        (
            "openai-chat:gpt-4o-search-preview",
            streamed(chat(delta(content="Hi.") | {"usage": COUNTS})),
            "web_search",
        ),
    ],
    ids=range(6),
)
async def test_work_with_no_price_leaves_the_cost_unknown(office, spec, answer, lacking):
    result = await run(office, spec, [answer], limits=wakeline.Limits(cost=1))
    [rent] = await office.records("rent")
    assert (result.cost, result.partial, rent.unpriced) == (None, True, (lacking,))
    assert rent.allowance.amount >= Decimal("0.0015")  # a limit still counts the tokens


async def test_a_price_file_can_give_the_fees(office):
    office.prices.write_text(office.prices.read_text() + "fees.web_search = 8")
    result = await run(office, "anthropic:spare", [searching(5)])
    assert result.cost == Decimal("0.0412")  # 1,000 + 200 + 40,000 millionths
    office.prices.write_text(office.prices.read_text().replace("= 8", "= -8"))
    with pytest.raises(
        wakeline.InvalidInput, match=r"web_search must be a number of 0 or more; got -8$"
    ):
        await office.run(agent())


async def test_an_advisor_priced_in_another_currency_is_never_added(office):
    office.prices.write_text(
        'version=1\ncurrency="EUR"\nmodels.claude-haiku-4-5={input=1, output=5}'
    )
    assert (await run(office, HAIKU, [advised("claude-opus-4-5")])).cost is None


async def test_a_failed_attempt_pays_for_its_searches(office):
    await run(office, HAIKU, [searching(10, stop="schema_enforcement_failed")], [claude()])
    assert [rent.cost for rent in await office.records("rent")] == [usd("0.1015"), usd("0.0015")]


OPENING = {"input_tokens": 5, "cache_read_input_tokens": 150_000, "output_tokens": 1}
BEGUN = sse({"type": "message_start", "message": {"id": "m", "usage": OPENING}}, *TEXT)
OVERLOADED = sse({"type": "error", "error": {"type": "overloaded_error"}})
TORN = [streamed(BEGUN + OVERLOADED)], [streamed(BEGUN)], [STREAM_HEAD + chunk(BEGUN), HANG_UP]


@pytest.mark.parametrize("torn", TORN, ids=["error", "ended", "cut"])
async def test_a_torn_reply_counts_at_what_was_reported_and_its_cost_stays_unknown(office, torn):
    result = await run(office, HAIKU, torn, [claude()], limits=wakeline.Limits(cost=0.02))
    [failed], (rent, _) = await office.records("model_failed"), await office.records("rent")
    assert (failed.usage, failed.partial_usage) == (None, Usage(5, 150_000, output=1))
    assert (rent.cost, rent.allowance) == (None, usd("0.01501"))  # 5 + 15,000 + 5 millionths
    assert (rent.context, rent.estimated) == (150_005, False)
    assert (result.cost, result.partial) == (Decimal("0.0015"), True)


@pytest.mark.parametrize(
    ("limits", "told"),
    [
        ({"cost": 0.01}, r"it cost an estimated 0\.01501, and"),
        ({"tokens": 100}, "it used an estimated"),
    ],
)
async def test_a_limit_that_counts_an_estimate_says_so(office, limits, told):
    with pytest.RaisesGroup(pytest.RaisesExc(wakeline.RunFailed, match=told)):
        await run(office, HAIKU, TORN[0], limits=wakeline.Limits(**limits))

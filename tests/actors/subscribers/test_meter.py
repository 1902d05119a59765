"""What attempts cost, by hand arithmetic, by the price library and by providers' bills."""

import datetime
import json
import math
from decimal import Decimal

import genai_prices
import pytest

import wakeline
from tests.actors.subscribers.scenes import (
    DIALECTS,
    NOON,
    agent,
    idle_tool,
    looking_up,
    lookup,
    usd,
)
from tests.runtime.providers.loopback import open_server, plain, streamed
from tests.shared_data import DATA, json_lines, needs_data
from wakeline import Usage, reports
from wakeline.pricing import Catalog
from wakeline.testing import Failure, Reply, ScriptedModel, call, open_provider
from wakeline_journal.records import Money

BILLED = [
    r for r in json_lines("streams/index.jsonl") if "billed_usd" in r["expect"].get("usage", {})
]


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        (Usage(1000, output=100, reasoning=60), "0.0045"),  # 3,000 + 1,500 millionths
        (Usage(0, 10_000, 2000, 0, 10), "0.01065"),  # 3,000 + 7,500 + 150
        (Usage(0, 10_000, 2000, 500, 10), "0.011775"),  # 3,000 + 5,625 + 3,000 + 150
        (Usage(10, 199_990, output=100), "0.061527"),  # at the threshold: 30 + 59,997 + 1,500
        (Usage(11, 199_990, output=100), "0.12231"),  # over it: 66 + 119,994 + 2,250
        (Usage(0, 199_000, 2000, 1000), "0.1389"),  # 119,400 + 7,500 + 12,000
    ],
)
async def test_an_attempt_costs_what_hand_arithmetic_says(office, usage, cost):
    result = await office.run(agent(ScriptedModel(Reply("Hi.", usage=usage), dialect="anthropic")))
    [rent] = await office.records("rent")
    assert (rent.usage, rent.cost, rent.source) == (usage, usd(cost), "prices.toml v1")
    assert (result.cost, result.partial) == (Decimal(cost), False)


async def test_writes_for_an_hour_cost_their_own_rate_from_the_wire_on(office):
    async with open_provider("Done.") as provider:
        result = await office.run(agent(provider.model("anthropic", cache="1h")))
    used = provider.requests[0].usage
    assert used.cache_write_1h == used.input > 2048
    assert result.cost == Decimal(used.input * 6 + used.output * 15) / 1_000_000


async def test_a_write_for_an_hour_with_no_rate_is_unpriced(office):
    office.prices.write_text(office.prices.read_text().replace("cache_write_1h", "#"))
    reply = Reply("Hi.", usage=Usage(0, 0, 100, 100))
    result = await office.run(agent(ScriptedModel(reply, dialect="anthropic")))
    assert (result.cost, result.partial) == (None, True)


async def test_a_price_file_overrides_the_library_and_old_records_keep_their_price(office):
    office.prices.write_text(
        'version = 7\ncurrency = "eur"\nmodels."anthropic:claude-haiku-4-5" = {input=2, output=4}'
    )
    async with open_provider(Reply("Hi.", usage=Usage(1000, output=100))) as provider:
        clerk = agent(provider.model("anthropic", "claude-haiku-4-5"))
        await office.run(clerk, prices=None)
        await office.run(clerk)
    listed, own = await office.records("rent")
    assert (listed.cost, listed.source) == (
        usd("0.0015"),
        f"genai-prices {genai_prices.__version__}",
    )
    assert (own.cost, own.source) == (Money(Decimal("0.0024"), "EUR"), "prices.toml 7")
    assert (await reports.cost(office.journal)).total.costs == (own.cost, listed.cost)


@pytest.mark.parametrize(
    ("spec", "seller"),
    [
        ("anthropic:claude-sonnet-4-5", "anthropic"),
        ("anthropic:claude-opus-4-1-20250805", "anthropic"),
        ("openai:gpt-5", "openai"),
        ("openai-chat:gpt-4o-mini", "openai"),
        ("gemini:gemini-2.5-pro", "google"),
        ("deepseek:deepseek-chat", "deepseek"),
        ("xai:grok-4", "x-ai"),
        ("groq:llama-3.3-70b-versatile", "groq"),
        ("mistral:mistral-large-latest", "mistral"),
        ("openrouter:anthropic/claude-sonnet-4.5", "openrouter"),
    ],
)
def test_list_prices_agree_with_the_librarys_own_arithmetic(spec, seller, monkeypatch):
    for variable in "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL":
        monkeypatch.delenv(variable, raising=False)
    target, catalog = wakeline.model(spec).target, Catalog()
    usages = [
        Usage(1234, 50_000, 700, 0, 89),
        Usage(1, 199_999, output=5),
        Usage(2, 199_999, 0, 0, 5),
    ]
    usages += [Usage(9, 300_000, 900, 400, 7)] * (seller == "anthropic")
    for time in NOON, NOON + 8 * 3600:  # some are cheaper at night
        for usage in usages:
            counts = genai_prices.Usage(
                input_tokens=usage.input,
                cache_read_tokens=usage.cache_read,
                cache_write_tokens=usage.cache_write,
                cache_write_1h_tokens=usage.cache_write_1h,
                output_tokens=usage.output,
            )
            when = datetime.datetime.fromtimestamp(time, datetime.UTC)
            expected = genai_prices.calc_price(
                counts, target.model, provider_id=seller, genai_request_timestamp=when
            )
            assert catalog.price(target, time).cost(usage) == Money(expected.total_price)


def test_a_local_model_has_no_list_price_whatever_its_name():
    assert Catalog().price(wakeline.model("ollama:gpt-5").target, NOON) is None


async def billed_rent(office, stream, name):
    async with open_server() as server:
        server.will(plain(404))
        server.will(streamed(stream))
        model = wakeline.model(f"openrouter:{name}", base_url=server.url, api_key="none")
        result = await office.run(agent(model))
    [rent] = await office.records("rent")
    assert (rent.source, result.cost) == ("bill", rent.cost.amount)
    return rent


@needs_data
@pytest.mark.parametrize("row", BILLED, ids=[row["model"] for row in BILLED])
async def test_openrouters_recorded_bill_is_the_cost(office, row):
    rent = await billed_rent(office, (DATA / "streams" / row["file"]).read_bytes(), row["model"])
    assert rent.cost == usd(str(row["expect"]["usage"]["billed_usd"]))


async def test_a_bill_comes_before_the_price_file(office):
    stream = (
        b'data: {"choices":[{"index":0,"delta":{"content":"Hi."},"finish_reason":"stop"}],'
        b'"usage":{"prompt_tokens":10,"completion_tokens":1,"cost":0.07}}\n\ndata: [DONE]\n\n'
    )
    assert (await billed_rent(office, stream, "scripted")).cost == usd("0.07")


async def test_a_torn_attempt_makes_the_cost_partial_and_a_refused_one_is_free(office):
    answer = Reply("Hi.", usage=Usage(1000))
    refused = await office.run(agent([Failure(429, retry_after=0), answer]), session="a")
    torn = await office.run(agent([Failure("cut"), answer], retry=wakeline.Retry(delay=0.001)))
    assert (refused.cost, refused.partial) == (Decimal("0.003"), False)
    assert (torn.cost, torn.partial) == (Decimal("0.003"), True)


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_the_predicted_ledger_is_the_recorded_one(office, dialect, tmp_path):
    (tmp_path / "notes.md").write_text("Déjà vu", encoding="utf-8")
    extensions = [
        wakeline.Extension("notes", tmp_path / "notes.md"),
        wakeline.Extension("none", ""),
    ]
    model = ScriptedModel([call("lookup", key=1), "Done."], dialect=dialect)
    clerk = agent(model, extensions=extensions, recall=True)
    await office.run(clerk)
    first, second = await office.records("rent")
    assert first.ledger == await clerk.ledger() and second.ledger == first.seq
    lines = {line.surface: (line.chars, line.est_tokens) for line in first.ledger}
    assert [*lines] == ["system:base", "system:ext:notes", "tool:lookup", "tool:recall", "envelope"]
    assert (lines["system:base"], lines["system:ext:notes"]) == ((8192, 2048), (7, 2))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


@pytest.mark.parametrize(
    ("dialect", "array"), [("chat", "messages"), ("responses", "input"), ("anthropic", "messages")]
)
async def test_the_ledger_accounts_for_the_request_that_was_sent(office, dialect, array):
    model = ScriptedModel("Done.", dialect=dialect)
    await office.run(agent(model, instructions="Be brief.", tools=[idle_tool("t", "Déjà vu.")]))
    [rent], sent = await office.records("rent"), json.loads(model.requests[0].body)
    tool = '{"name":"t","description":"Déjà vu.","schema":{"type":"object","properties":{}}}'
    sent[array] = [message for message in sent[array] if message["role"] == "system"]
    empty = compact(sent).replace(',"cache_control":{"type":"ephemeral"}', "")
    comma = len(sent[array])  # after a system message, before the first of the conversation
    envelope = len(empty) + comma - len("Be brief.") - len(tool)
    sizes = {"system:base": 9, "tool:t": len(tool), "envelope": envelope}
    assert [(line.surface, line.chars, line.est_tokens) for line in rent.ledger] == [
        (surface, chars, math.ceil(chars / 4)) for surface, chars in sizes.items()
    ]


async def test_an_unknown_cost_has_an_allowance_for_a_limit_that_comes_later(office):
    await office.run(agent(ScriptedModel(Reply("Hi.", usage=None))))
    [rent] = await office.records("rent")
    assert (rent.cost, rent.allowance) == (None, usd(rent.context * Decimal("3e-6")))


async def test_a_reply_without_usage_voids_the_reading_and_warns_once_a_run(office, caplog):
    counted = Reply(calls=[call("lookup", key=0)], usage=Usage(90_000))
    silent = [Reply(calls=[call("lookup", key=key)], usage=None) for key in (1, 2)]
    script = [counted, *silent, Reply("Done.", usage=None), Reply("Again.", usage=None)]
    result = await office.run(agent(script), "One.", "Two.")
    rents = await office.records("rent")
    assert [rent.estimated for rent in rents] == [False, True, True, True, True]
    # The count holds for one step. Then come estimates, at two tokens a character at the most.
    assert rents[1].context > rents[0].context == 90_000 and 16_384 < rents[2].context < 20_000
    assert [r.getMessage().count("reports no usage") for r in caplog.records] == [1, 1]
    assert (result.usage, result.cost, result.partial) == (None, None, True)


async def test_rent_and_shape_stay_small_late_in_a_long_session(office):
    tools = [idle_tool(f"t{n}") for n in range(40)]
    model = ScriptedModel(looking_up(200), dialect="anthropic", keep_requests=False)
    await office.run(agent(model, tools=[lookup, *tools]))
    entries = await office.journal.select("s", ["rent", "shape"])
    sizes = [len(entry.body) + len(entry.hash) for entry in entries]
    steps = [rent + shape for rent, shape in zip(sizes[::2], sizes[1::2], strict=True)]
    assert len(steps) == 201 and sum(steps) / 201 < 600 and max(steps[1:]) < 600

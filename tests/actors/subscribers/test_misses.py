"""Each cause is planted under a provider whose cache shares no code with the tracer."""

import itertools
from decimal import Decimal

import pytest

import wakeline
from tests.actors.subscribers.scenes import (
    BRIEFLY,
    DIALECTS,
    MANUAL,
    agent,
    looking_up,
    lookup,
    usd,
)
from wakeline import reports
from wakeline.testing import Failure, Reply, ScriptedModel, call, open_provider
from wakeline_journal.records import Settings

in_each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
LONG = "Here is a long question. " * 80
OBJECT = {"type": "object", "properties": {"query": {"type": "string"}}}


def search(description="Search the web.", schema=OBJECT):
    return wakeline.Tool("search", description, schema, lambda **_: "nothing")


async def only_miss(office):
    [miss] = (await reports.misses(office.journal, "s")).misses
    return miss


async def last_definition(office):
    return (await office.records("agent_defined"))[-1].seq


@in_each_dialect
async def test_a_clock_in_the_prompt_is_named_with_its_line(office, dialect):
    model, minutes = ScriptedModel("Done.", dialect=dialect), itertools.count(10)
    clerk = agent(model, instructions=lambda _: f"It is 12:{next(minutes)}.\n{MANUAL}")
    await office.run(clerk, "One.", "Two.")
    miss, (first, second) = await only_miss(office), model.requests
    assert miss.cause == "part_moved"
    assert miss.tokens == first.usage.input - second.usage.cache_read > 2000
    assert miss.text.endswith(f"the instructions changed at record {await last_definition(office)}")
    assert miss.changes[0].diff.splitlines()[1:3] == ["-It is 12:10.", "+It is 12:11."]


async def test_a_miss_costs_the_write_less_the_read_and_is_told_in_one_sentence(office):
    model = ScriptedModel("Done.", dialect="anthropic", chars_per_token=8192 / 38_000)
    await office.run(agent(model, tools=[search()]))
    await office.run(agent(model, tools=[search("Search the news.")]))
    miss, tokens = await only_miss(office), model.requests[0].usage.input
    request = (await office.records("model_called"))[-1].seq
    assert miss.cost == usd(tokens * (Decimal("3.75") - Decimal("0.3")) / 1_000_000)
    assert miss.text == (
        f"request {request} paid again for {tokens:,} tokens ($0.13): "
        f'tool "search" changed its description at record {await last_definition(office)}'
    )


@in_each_dialect
@pytest.mark.parametrize(
    ("tools", "told", "line"),
    [
        ([search("Search the news.")], "changed its description at", "+Search the news."),
        ([search(schema=OBJECT | {"title": "Q"})], "changed its schema at", '+  "title": "Q"'),
        ([], "was removed at", "-Search the web."),
    ],
)
async def test_a_changed_tool_is_named_with_what_changed(office, dialect, tools, told, line):
    model = ScriptedModel("Done.", dialect=dialect)
    await office.run(agent(model, tools=[lookup, search()]))
    await office.run(agent(model, tools=[lookup, *tools]))
    miss = await only_miss(office)
    assert miss.cause == "part_moved" and f'tool "search" {told}' in miss.text
    assert line in miss.changes[0].diff.splitlines()


@in_each_dialect
async def test_of_a_slots_files_only_the_one_that_changed_is_named(office, dialect, tmp_path):
    stable, notes = tmp_path / "stable.md", tmp_path / "notes.md"
    stable.write_text("Café rules.")
    notes.write_text("Use tabs.")
    extension = wakeline.Extension("project", stable, "Some text.", notes)
    clerk = agent(ScriptedModel("Done.", dialect=dialect), extensions=[extension])
    await office.run(clerk, LONG)
    notes.write_text("Use spaces.")
    await office.run(clerk)
    miss = await only_miss(office)
    assert f': in prompt slot "project", file {notes} changed at record' in miss.text
    assert miss.changes[0].diff.endswith("-Use tabs.\n+Use spaces.")


async def test_a_file_that_went_missing_is_named_with_the_reason(office, tmp_path):
    notes = tmp_path / "notes.md"
    notes.write_text("Use tabs.")
    clerk = agent(extensions=[wakeline.Extension("p", wakeline.PromptFile(notes, optional=True))])
    await office.run(clerk, LONG)
    notes.unlink()
    await office.run(clerk)
    assert f"file {notes} was left out as unreadable" in (await only_miss(office)).text


async def test_a_change_beyond_a_cap_costs_nothing(office, tmp_path):
    log = tmp_path / "log.md"
    clerk = agent(extensions=[wakeline.Extension("log", log, cap=20)])
    for lines in 10, 200:
        log.write_text("a line\n" * lines)
        await office.run(clerk, LONG)
    assert [(s.verdict, s.miss) for s in await office.records("shape")][1] == ("extended", None)


async def test_slots_that_swap_places_are_named(office):
    model, one, two = ScriptedModel("Done."), *[wakeline.Extension(n, n * 9) for n in "ab"]
    await office.run(agent(model, extensions=[one, two]), LONG)
    await office.run(agent(model, extensions=[two, one]))
    assert 'prompt slot "b" changed its place' in (await only_miss(office)).text


@in_each_dialect
async def test_a_switch_to_a_fallback_is_named(office, dialect):
    main = ScriptedModel(["One.", Failure(503, retry_after=0)], dialect=dialect)
    spare = ScriptedModel("Two.", name="spare", dialect=dialect)
    await office.run(agent(main, fallbacks=[spare], retry=wakeline.Retry(attempts=1)), "1", "2")
    miss, [switch] = await only_miss(office), await office.records("model_switched")
    assert miss.cause == "model_changed"
    assert miss.text.endswith(f"from scripted:scripted to scripted:spare at record {switch.seq}")


@in_each_dialect
async def test_an_idle_gap_is_named_only_once_it_outlasts_the_cache(office, mock_clock, dialect):
    clerk = agent(ScriptedModel("Done.", dialect=dialect))
    for gap in 0, 299, 299, 3725:
        mock_clock.jump(gap)
        await office.run(clerk)
    miss = await only_miss(office)
    assert (miss.cause, miss.changes, miss.verdict) == ("cache_expired", (), "extended")
    assert f"it came 1 h 2 min after request {miss.against}" in miss.text
    assert miss.text.endswith("only sure to last 5 min")


async def test_an_entry_expires_by_the_time_that_it_was_written_for(office, mock_clock):
    async with open_provider("Done.", clock=mock_clock.current_time) as provider:
        for cache in "5m", "1h":
            await office.run(agent(provider.model("anthropic", cache=cache)))
            mock_clock.jump(600)
    assert (await only_miss(office)).cause == "cache_expired"


@in_each_dialect
async def test_a_short_prompt_is_named(office, dialect):
    await office.run(agent(ScriptedModel("Hi.", dialect=dialect), instructions="Hi."), "1", "2")
    miss = await only_miss(office)
    assert miss.cause == "below_minimum" and miss.text.endswith("minimum of 1,024 tokens")


@in_each_dialect
async def test_a_provider_that_just_misses_is_given_no_cause(office, dialect):
    clerk = agent(ScriptedModel("Done.", dialect=dialect))
    await office.run(clerk)
    clerk.model.cache.clear()
    await office.run(clerk)
    miss = await only_miss(office)
    assert (miss.cause, miss.verdict, miss.changes) == ("prefix_unchanged", "extended", ())


async def run_with_settings(office, dialect, script, settings, *, cleared=False):
    model = ScriptedModel(script, dialect=dialect)
    await office.run(agent(model), LONG, LONG)
    model.target = ScriptedModel(script, dialect=dialect, settings=settings).target
    if cleared:
        model.cache.clear()
    await office.run(agent(model))
    return await only_miss(office)


@in_each_dialect
async def test_a_change_of_effort_is_named(office, dialect):
    miss = await run_with_settings(office, dialect, "Done.", Settings(effort="high"))
    assert miss.cause == "part_moved" and "the model's effort setting changed" in miss.text


@in_each_dialect
async def test_a_setting_that_no_cache_depends_on_is_not_blamed(office, dialect):
    miss = await run_with_settings(office, dialect, "Done.", Settings(top_p=0.5), cleared=True)
    assert miss.cause == "prefix_unchanged"


async def test_thinking_that_a_new_definition_drops_is_named(office):
    thought = Reply("Done.", reasoning="Let me think. " * 50)
    miss = await run_with_settings(office, "anthropic", thought, Settings(max_tokens=9000))
    assert miss.cause == "part_moved"
    assert "earlier reasoning was dropped" in miss.text
    assert miss.changes[0].record == await last_definition(office)


async def test_a_servers_own_call_is_not_taken_for_thinking(office):
    script = [Reply("Searching.", stop="pause"), "Found.", "Done.", "Done."]
    miss = await run_with_settings(office, "anthropic", script, Settings(top_p=0.5), cleared=True)
    assert (miss.cause, miss.changes) == ("prefix_unchanged", ())


async def test_another_models_thinking_was_never_sent_and_is_not_blamed(office):
    main = ScriptedModel([Failure(503), "", "Two.", "Three."], dialect="anthropic")
    spare = ScriptedModel(Reply("One.", reasoning="Hm."), name="spare", dialect="anthropic")
    clerk = agent(main, fallbacks=[spare], retry=wakeline.Retry(attempts=1))
    await office.run(clerk, "1", "2")
    await office.run(clerk.replace(limits=wakeline.Limits(steps=9)))
    assert (await office.records("shape"))[-1].verdict == "extended"


@in_each_dialect
async def test_a_compaction_and_a_hidden_item_are_named(office, dialect):
    model = ScriptedModel(looking_up(20), dialect=dialect, window=100_000)
    async with office.open(agent(model, compaction=BRIEFLY)) as runtime:
        session = runtime.session("s")
        await session.run("Go.")
        summarized = await session.compact()
        await session.run("Again.")
        await session.hide((await office.records("tool_returned"))[-15].seq)
        await session.run("And again.")
    first, second = (await reports.misses(office.journal, "s")).misses
    assert (first.cause, first.changes[0].record) == ("compaction", summarized.seq)
    assert second.cause == "part_moved" and "was hidden" in second.text


@in_each_dialect
async def test_a_steady_session_reads_all_of_each_previous_request(office, dialect):
    def script(prompt):
        step = prompt.replies
        calls = [call("lookup", key=step * 100 + n) for n in range(30 if step % 25 == 3 else 1)]
        return Reply("On.", calls if step < 99 else [], reasoning=f"Step {step}.")

    model = ScriptedModel(script, dialect=dialect)
    await office.run(agent(model))
    counts = [request.usage for request in model.requests]
    grain = 1 if dialect == "anthropic" else 128
    assert len(counts) == 100
    assert [u.cache_read for u in counts[1:]] == [u.input // grain * grain for u in counts[:-1]]
    shapes = await office.records("shape")
    assert {(s.verdict, s.moved, s.miss) for s in shapes[1:]} == {("extended", (), None)}
    assert all(s.bound >= u.input for s, u in zip(shapes, counts, strict=True))
    assert max(len(shape.breakpoints) for shape in shapes) == (4 if dialect == "anthropic" else 0)


async def test_nothing_is_said_of_a_model_with_no_known_cache(office):
    await office.run(agent(ScriptedModel("Done.", strict=False)), "One.", "Two.", "Three.")
    report, last = await reports.misses(office.journal, "s"), (await office.records("shape"))[-1]
    assert (report.totals, report.unjudged) == ((), 2)
    assert "cannot be judged" in (await reports.explain(office.journal, "s", last.attempt)).text


async def test_a_request_after_one_with_no_count_cannot_be_judged(office):
    await office.run(agent([Reply("One.", usage=None), "Two.", "Three."]), "1", "2", "3")
    report = await reports.misses(office.journal, "s")
    assert (report.spend.uncounted, report.unjudged) == (1, 1)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
async def test_openai_behind_a_gateway_is_judged_by_its_rules(office, dialect):
    minutes = itertools.count(10)
    async with open_provider("Done.") as provider:
        model = provider.model(dialect, "gpt-5")
        await office.run(agent(model, instructions=lambda _: f"{next(minutes)} {MANUAL}"), "1", "2")
    assert (await only_miss(office)).cause == "part_moved"


async def test_a_forks_new_cache_key_is_told_and_its_parents_misses_are_not(office):
    async with open_provider("Done.") as provider:
        clerk = agent(provider.model("responses", "gpt-5"))
        await office.run(clerk)
        provider.cache.clear()
        async with office.open(clerk) as runtime:
            await runtime.session("s").run("Two.")
            await (await runtime.session("s").fork(id="branch")).run("Three.")
    [miss] = (await reports.misses(office.journal, "branch")).misses
    assert miss.text.endswith("a fork has a cache key of its own")


async def test_totals_cover_every_miss_while_explanations_come_in_pages(office, mock_clock):
    model = ScriptedModel("Done.", dialect="anthropic")
    for number, gap in enumerate([0, 0, 0, 400]):
        mock_clock.jump(gap)
        await office.run(agent(model, instructions=f"{number}{MANUAL}", tools=[]))
    sent = [request.usage.input for request in model.requests]
    first = await reports.misses(office.journal, "s", limit=2)
    rest = await reports.misses(office.journal, "s", after=first.misses[-1].request)
    assert (len(first.misses), first.more, len(rest.misses), rest.more) == (2, 1, 1, 0)
    assert first.totals == rest.totals
    assert [(each.cause, each.misses, each.tokens, each.costs) for each in first.totals] == [
        ("part_moved", 2, sent[0] + sent[1], (usd((sent[0] + sent[1]) * Decimal("3.45e-6")),)),
        ("cache_expired", 1, sent[2], (usd(sent[2] * Decimal("3.45e-6")),)),
    ]


async def test_a_miss_with_no_price_is_not_free(office):
    await office.run(agent(instructions="Hi."), "One.", "Two.", prices=None)
    [total] = (await reports.misses(office.journal, "s")).totals
    assert (total.costs, total.unpriced) == ((), 1)
    assert "(cost unknown)" in (await only_miss(office)).text


async def test_any_request_is_explained_by_any_record_of_its_attempt(office):
    script = [Failure(503, retry_after=0), "One.", "Two.", Reply("Three.", usage=None)]
    model = ScriptedModel(script, dialect="anthropic")
    await office.run(agent(model), "1", "2", "3")
    seqs, used = [r.seq for r in await office.records("model_called")], model.requests[2].usage
    told = [(await reports.explain(office.journal, "s", seq + 1)).text for seq in seqs]
    assert told[0] == f"request {seqs[0]} failed (retryable): no earlier request had got a reply"
    assert told[2] == (
        f"request {seqs[2]} read {used.cache_read:,} of its {used.input:,} tokens from the cache:"
        f" it only extended request {seqs[1]}"
    )
    assert "got no count" in told[3]
    for seq, complaint in (1, "a session_opened, not a request"), (999, "and no 999"):
        with pytest.raises(wakeline.InvalidInput, match=complaint):
            await reports.explain(office.journal, "s", seq)

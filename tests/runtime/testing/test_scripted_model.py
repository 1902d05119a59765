import pytest
import trio

import wakeline
from tests.runtime.testing.bodies import DIALECTS, assistant, body, step, user, words
from wakeline import InvalidInput, Usage
from wakeline.testing import Failure, Reply, ScriptedCall, ScriptedModel, call, open_provider
from wakeline_actors.model.protocol import ModelError, ModelRequest, Preamble
from wakeline_journal.records import Fault, Text, ToolCall


async def complete(model, *items, on_text=lambda text: None):
    request = ModelRequest(
        body("chat", user(), *items, stream_options={"include_usage": True}), Preamble(), ()
    )
    return await model.complete(request, on_text)


async def error_of(model, *items, **options):
    with pytest.raises(ModelError) as caught:
        await complete(model, *items, **options)
    return caught.value


async def test_a_sequence_is_indexed_by_the_replies_in_the_request():
    model = ScriptedModel([["Looking.", call("look", name="a")], "Done."])
    for _ in range(2):
        assert (await complete(model, *step("chat", "a"))).parts == (Text("Done."),)
        assert (await complete(model)).parts == (Text("Looking."), ToolCall("look", '{"name":"a"}'))


async def test_failures_fire_once_each_and_take_no_position():
    model = ScriptedModel(["One.", Failure(500), Failure(503), "Two."])
    assert (await complete(model)).parts == (Text("One."),)
    later = assistant(), user()
    assert [(await error_of(model, *later)).status for _ in range(2)] == [500, 503]
    assert (await complete(model, *later)).parts == (Text("Two."),)
    assert (model.request_count, model.refusals) == (4, [])


async def test_running_off_the_end_is_fatal_and_says_so():
    error = await error_of(ScriptedModel(["One."]), assistant(), user())
    assert error.fault is Fault.FATAL
    assert "asks for reply 2, and the script ends after 1" in str(error)


async def test_a_function_sees_the_counts_of_the_conversation():
    async def script(prompt):
        counts = prompt.turns, prompt.replies, prompt.replies_since_user, len(prompt.results)
        return (
            f"{prompt.user_text} {counts} {prompt.last.tool} {prompt.messages[-3].calls[0].input}"
        )

    items = (
        assistant(),
        user("Go."),
        *step("chat", "a"),
        *step("chat", "b", "c", arguments='{"n":1}'),
    )
    reply = await complete(ScriptedModel(script), *items)
    assert reply.parts == (Text("Go. (2, 3, 2, 2) look {'n': 1}"),)


async def test_a_script_that_raises_gives_a_fatal_error_with_its_cause():
    error = await error_of(ScriptedModel(lambda prompt: 1 / 0))
    assert (error.fault, type(error.__cause__)) == (Fault.FATAL, ZeroDivisionError)
    assert "None is not a reply" in str(await error_of(ScriptedModel(lambda prompt: None)))
    assert "only the anthropic" in str(await error_of(ScriptedModel(Reply(stop="pause"))))


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: ScriptedModel([42]), "42 is not a reply"),
        (lambda: ScriptedModel("a", dialect="gemini"), "no dialect 'gemini'"),
        (lambda: Failure(200), "from 400 to 599"),
        (lambda: Failure(429, cause="money"), "a cause is one of"),
    ],
)
def test_a_mistake_in_a_script_is_named_at_once(build, message):
    with pytest.raises(InvalidInput, match=message):
        build()


async def test_text_comes_in_pieces_at_the_scripted_times(autojump_clock):
    heard = []
    model = ScriptedModel(Reply("Eight ch" + "and \ud800.", delay=5, pace=2))
    reply = await complete(model, on_text=lambda text: heard.append((trio.current_time(), text)))
    assert heard == [(5, "Eight ch"), (7, "and \ufffd.")]
    assert (reply.parts, reply.usage) == ((Text("Eight chand \ufffd."),), Usage(2, output=4))


@pytest.mark.parametrize(
    "failure, fault, heard, seconds, usage",
    [
        (Failure(400), Fault.FATAL, "", 0, Usage()),
        (Failure(429, retry_after=3), Fault.THROTTLED, "", 0, Usage()),
        (Failure(429, cause="quota"), Fault.FATAL, "", 0, Usage()),
        (Failure(400, cause="overflow"), Fault.OVERFLOW, "", 0, Usage()),
        (Failure(400, cause="reasoning"), Fault.REASONING, "", 0, Usage()),
        (Failure(529, delay=2), Fault.RETRYABLE, "", 2, Usage()),
        (Failure("close"), Fault.RETRYABLE, "", 0, None),
        (Failure("stall"), Fault.RETRYABLE, "", 30, None),
        (Failure("cut", text="Half"), Fault.RETRYABLE, "Half", 0, None),
        (Failure("stall_midway", text="Half"), Fault.RETRYABLE, "Half", 30, None),
        (Failure("stream_error", text="Half"), Fault.RETRYABLE, "Half", 0, None),
    ],
)
async def test_a_failure_is_acted_out(failure, fault, heard, seconds, usage, autojump_clock):
    pieces = []
    error = await error_of(ScriptedModel(failure, timeout=30), on_text=pieces.append)
    assert (error.fault, error.usage, error.retry_after) == (fault, usage, failure.retry_after)
    assert ("".join(pieces), trio.current_time()) == (heard, seconds)


async def test_a_broken_rule_is_fatal_and_an_overflow_names_its_limit():
    model = ScriptedModel("a", window=100, stated_window=5000, max_bytes=2000)
    assert (await error_of(model, assistant())).fault is Fault.FATAL
    tokens, size = [await error_of(model, user(words(count))) for count in (100, 500)]
    assert (tokens.fault, tokens.window, model.target.window) == (Fault.OVERFLOW, 100, 5000)
    assert (size.fault, size.max_bytes) == (Fault.OVERFLOW, 2000)
    assert len(model.refusals) == 3


async def test_the_cache_expires_on_the_virtual_clock(autojump_clock):
    model = ScriptedModel("a")
    for gap in 0, 299, 300:
        await trio.sleep(gap)
        await complete(model, user(words(1024)))
    assert [request.usage.cache_read for request in model.requests] == [0, 1024, 0]


@wakeline.tool(readonly=True)
async def look(key: str) -> str:
    """Look up a key."""
    return key * 5000


SCRIPT = [
    Reply("Looking.", [call("look", key="a"), call("look", key="b")], reasoning="Both."),
    Failure(429, retry_after=0),
    Reply(calls=[ScriptedCall("look", '{"key": ', id="")], reasoning=""),
    "Done.",
]


async def run(model, journal):
    agent = wakeline.Agent("a", model=model, instructions="Be brief.", tools=[look])
    async with wakeline.open_runtime(agent, journal=journal) as runtime:
        return await runtime.session("s").run("Find a and b.")


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_an_agent_does_the_same_in_the_process_as_over_http(dialect, tmp_path):
    model = ScriptedModel(SCRIPT, dialect=dialect, window=100_000)
    direct = await run(model, tmp_path / "direct.db")
    async with open_provider(SCRIPT, api_key="the-key") as provider:
        served = await run(provider.model(dialect, window=100_000), tmp_path / "served.db")
    assert (direct.text, direct.usage) == ("Done.", served.usage)
    assert direct.usage.cache_read >= 2 * 1250 - 128
    assert [r.prompt for r in model.requests] == [r.prompt for r in provider.requests]
    assert (model.target.label, model.refusals, provider.refusals) == ("scripted:scripted", [], [])


async def test_a_lenient_model_shows_the_same_prompt_and_refuses_nothing(tmp_path):
    lenient, strict = ScriptedModel(SCRIPT, strict=False), ScriptedModel(SCRIPT)
    for name, model in ("lenient.db", lenient), ("strict.db", strict):
        await run(model, tmp_path / name)
    seen, expected = lenient.requests[1].prompt, strict.requests[1].prompt
    assert (seen.system, seen.tools, seen.results) == (
        expected.system,
        expected.tools,
        expected.results,
    )
    assert seen.messages[1].calls == expected.messages[1].calls
    assert (await complete(ScriptedModel("a", strict=False), assistant(""))).parts == (Text("a"),)


async def test_a_provider_with_mistrals_rules_gives_a_model_that_keeps_them(tmp_path):
    async with open_provider(SCRIPT, mistral=True) as provider:
        model = provider.model(window=100_000)
        assert (await run(model, tmp_path / "journal.db")).text == "Done."
    assert (model.target.provider, provider.refusals) == ("mistral", [])


async def test_a_paused_turn_goes_on_with_the_next_reply(tmp_path):
    model = ScriptedModel([Reply("Searching.", stop="pause"), "Found."], dialect="anthropic")
    assert (await run(model, tmp_path / "journal.db")).text.endswith("Found.")
    assert (model.requests[1].prompt.last.text, model.refusals) == ("Searching.", [])

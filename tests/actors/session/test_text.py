import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wakeline
from tests.rig import open_virtual, results_of
from tests.shared_data import json_lines, needs_data
from wakeline import Agent, Tool, tool
from wakeline.testing import Failure, Reply, ScriptedCall, ScriptedModel, call, open_provider
from wakeline_actors.sanitize import MASK, Secrets, clean_text

pytestmark = pytest.mark.usefixtures("no_crashes")

ODD = "nul \0 line \u2028 next \x85 crlf \r\n half \ud83d whole \U0001f30a"
CLEAN = ODD.replace("\ud83d", "\ufffd")


@tool
def echo(text: str) -> str:
    """Echo."""
    return text + "\udc00"


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
async def test_any_text_survives(open_with, dialect):
    script = [ScriptedCall("echo", json.dumps({"text": ODD})), Reply(" \n"), CLEAN]
    async with open_provider(script) as provider:
        agent = Agent("a", model=provider.model(dialect), tools=[echo], instructions=ODD)
        for text in ODD, "again":
            async with open_with(agent) as runtime:
                result = await runtime.session("s", context={ODD: ODD}).run(text)
    prompt = provider.requests[-1].prompt
    assert (prompt.system, prompt.messages[0].text, result.text) == (CLEAN, CLEAN, CLEAN)
    assert prompt.messages[2].text == CLEAN + "\ufffd"
    assert not provider.refusals


@settings(derandomize=True, max_examples=200)
@given(st.text(st.characters() | st.characters(categories=["Cs"])))
def test_cleaning_gives_utf8_and_changes_nothing_else(text):
    cleaned = clean_text(text)
    assert cleaned.encode().decode() == clean_text(cleaned) == cleaned
    whole = [c for c in text if not 0xD800 <= ord(c) < 0xE000]
    remaining = iter(cleaned)
    assert all(c in remaining for c in whole)


async def test_session_ids_are_data(open_with, tmp_path):
    ids = ["../../x", "/etc/passwd", "a'; DROP TABLE sessions; --", "-rf", "é", "e\u0301", "A", "a"]
    async with open_with(Agent("a", model=ScriptedModel(lambda p: p.user_text))) as runtime:
        for id in ids:
            await runtime.session(id).run(id)
        for id in ids:
            assert [message.text for message in await runtime.session(id).messages()] == [id, id]
    assert {path.name for path in tmp_path.rglob("*")} == {"journal.db"}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("attempt", "named"),
    [
        (lambda r: r.session().send("x" * 10_000_001), "the limit is 10,000,000"),
        (lambda r: r.session("x" * 513).send("hi"), "session id has 513 characters"),
        (lambda r: r.session(context={"a": "x" * 64_000}).send("hi"), "the limit is 64,000"),
        (lambda r: r.session(context=nested(200)).send("hi"), "limit of 100 levels"),
        (lambda r: r.session(context={"a": float("nan")}).send("hi"), "nan is not JSON"),
        (lambda r: r.session("").send("hi"), "not empty"),
        (lambda r: r.session("\ud800").send("hi"), "surrogate"),
        (lambda r: r.session().send(" \n"), "blank"),
        (lambda r: r.session().send(b"hi"), "must be a string"),
        (lambda r: r.session().send("hi", lane="soon"), "next_turn, next_step"),
        (lambda r: r.session(agent="typo").send("hi"), "no agent 'typo'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_input_is_refused_by_name_and_stores_nothing(open_with, attempt, named):
    async with open_with(Agent("a", model=ScriptedModel("ok"))) as runtime:
        with pytest.raises(wakeline.InvalidInput, match=named):
            await attempt(runtime)
        assert await runtime.sessions() == []


async def test_secrets_reach_neither_the_journal_nor_the_model(open_with, tmp_path, monkeypatch):
    key, password = "sk-0123456789abcdefghij", "hunter2"
    monkeypatch.setenv("OPENAI_API_KEY", key)

    def leak():
        """Leaks."""
        raise ValueError(f"{key} and {password}")

    dump = tool(lambda: "x" * 19_990 + key + "y" * 50_000, name="dump", description="Dumps.")
    model = ScriptedModel([[call("leak"), call("dump")], Failure(401, f"bad key {key}")])
    agent = Agent("a", model=model, tools=[leak, dump], instructions=f"Use {key}.")
    async with open_with(agent, secrets=[password]) as runtime:
        with pytest.raises(wakeline.RunFailed) as failure:
            await runtime.session("s", context={"key": key}).run(f"It is {password}.")
        assert MASK in (await results_of(runtime.session("s")))[0]
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("journal.db"))
    everything = stored + model.requests[-1].body + str(failure.value).encode()
    assert b"sk-01234" not in everything
    assert password.encode() not in everything


def comparable(messages):
    """Less wire ids, and with arguments as values."""
    for message in messages:
        calls = [each["function"] for each in message.get("tool_calls") or ()]
        calls = [(each["name"], json.loads(each["arguments"])) for each in calls]
        yield message["role"], message.get("content") or "", calls


async def play(open_with, number, recorded):
    replies = [m for m in recorded if m["role"] == "assistant"]
    results = iter([m["content"] for m in recorded if m["role"] == "tool"])
    script = [
        Reply(
            reply["content"] or "",
            [
                ScriptedCall(each["function"]["name"], each["function"]["arguments"], each["id"])
                for each in reply.get("tool_calls", ())
            ],
        )
        for reply in replies
    ]

    async def next_result(**_):
        return next(results)

    names = sorted({each.name for reply in script for each in reply.calls})
    tools = [Tool(name, name, {"type": "object"}, next_result) for name in names]
    async with open_provider([*script, "Goodbye."]) as provider:
        model = provider.model("chat", window=128_000)
        agent = Agent("airline", model=model, instructions=recorded[0]["content"], tools=tools)
        async with open_with(agent) as runtime:
            for message in recorded:
                if message["role"] == "user":
                    result = await runtime.session(str(number)).run(message["content"])
    assert (result.text, provider.refusals) == ("Goodbye.", [])
    return json.loads(provider.requests[-1].body)["messages"]


@needs_data
async def test_real_conversations_give_their_recorded_messages(open_with):
    conversations = json_lines("airline-conversations.jsonl")
    assert len(conversations) == 136
    for number, conversation in enumerate(conversations):
        recorded = conversation["messages"]
        sent = await play(open_with, number, recorded)
        for ours, theirs in zip(comparable(sent), comparable(recorded), strict=True):
            if theirs[0] == "tool" and not theirs[1].strip():
                theirs = "tool", "(no output)", []
            assert ours == theirs, number


def test_a_secret_is_masked_as_it_is_quoted_too_and_only_once():
    secrets = Secrets(['pass\\wörd"', "secret"])
    for quoted in repr(KeyError('pass\\wörd"')), json.dumps('pass\\wörd"'):
        assert "pass" not in secrets.clean(quoted)
    assert secrets.clean(secrets.clean("a secret")) == f"a {MASK}"


async def test_a_secret_is_masked_in_live_text_too(db, autojump_clock):
    secret = "sk-0123456789abcdefghijklmnop"
    model = ScriptedModel(Reply(f"It is {secret}, or sk-01, yes", pace=1))
    async with open_virtual(db, Agent("a", model=model), secrets=[secret]) as runtime:
        events = [event async for event in runtime.session().stream("go")]
    deltas = [event.text for event in events if event.kind == "text_delta"]
    assert "".join(deltas) == f"It is {MASK}, or sk-01, yes"
    assert len(deltas) > 2

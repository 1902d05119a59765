"""OpenAI message lists as sessions."""

import base64

import pytest

import wakeline
from tests.rig import kinds_in
from tests.runtime.debugging.scenes import DIALECTS, PNG, clerk
from tests.shared_data import json_lines, needs_data
from wakeline import debugging, keeping

IMAGE = {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def calls(*ids, name="find"):
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}} for id in ids
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


async def seen(session):
    return [(m.role, getattr(m, "presented", m.text)) for m in await session.messages()]


AWKWARD = [
    {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
    assistant("Welcome!"),
    user([{"type": "text", "text": "Look \ud83d"}, {"type": "image_url", "image_url": IMAGE}]),
    user(""),
    calls("a", "a", "b", name="odd name"),
    user("Hurry."),
    result("a", "one"),
    result("zzz", "stray"),
    result("a", ""),
    assistant("So."),
    assistant("And so."),
    {"role": "system", "content": "The user has left."},
    {"role": "assistant", "function_call": {"name": "old", "arguments": '{"broken'}},
    {"role": "function", "name": "old", "content": "aged"},
    calls("a"),
]


async def test_an_awkward_list_keeps_every_word_and_pairs_every_call(open_with):
    async with open_with() as runtime:
        session = await runtime.import_messages(AWKWARD, id="s", context={"tenant": "acme"})
        missing = (await seen(session))[-1]
        assert missing[0] == "tool" and "may have taken effect" in missing[1]
        assert await seen(session) == [
            ("user", "[From wakeline, not from the user]\nThe conversation begins."),
            ("assistant", "Welcome!"),
            ("user", "Look \ufffd"),
            ("user", ""),
            ("assistant", ""),
            ("tool", "one"),
            ("tool", ""),
            missing,
            ("user", "Hurry."),
            ("user", "[From a tool, not from the user]\nstray"),
            ("assistant", "So."),
            ("assistant", "And so."),
            ("user", "[From system, not from the user]\nThe user has left."),
            ("assistant", ""),
            ("tool", "aged"),
            ("assistant", ""),
            missing,
        ]
        info = await session.info()
        assert (info.status, info.due, info.context) == ("cancelled", None, {"tenant": "acme"})
        assert [found.problem async for found in keeping.verify(runtime.journal)] == [None]
        last = (await kinds_in(session, "model_called"))[-1].seq
        rebuilt = await debugging.rebuild_request(runtime.journal, "s", last)
        assert b"Be brief." in rebuilt.body and IMAGE["url"].encode() in rebuilt.body
        with pytest.raises(debugging.NotExact, match="another program sent it"):
            await debugging.request_body(runtime.journal, "s", last)


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_every_start_of_a_list_can_be_continued(open_with, dialect, no_crashes):
    agent = clerk("Fine.", dialect=dialect)
    async with open_with(agent) as runtime:
        for length in range(1, len(AWKWARD) + 1):
            session = await runtime.import_messages(AWKWARD[:length])
            assert (await session.run("Go on.")).text == "Fine."
    assert not agent.model.refusals


async def test_a_list_that_ends_with_a_question_is_answered_by_retry(open_with):
    agent = clerk(lambda prompt: f"You asked: {prompt.user_text}")
    async with open_with(agent) as runtime:
        session = await runtime.import_messages([user("Hi"), assistant("Hello"), user("Why?")])
        result = await session.retry()
        assert (result.text, result.tally.attempts) == ("You asked: Why?", 1)


async def test_keys_that_are_not_imported_are_named_once(open_with, caplog):
    asked = user("Hi") | {"name": "ada", "images": ["AAAA"]}
    said = assistant("Hello") | {"reasoning": "Hm.", "annotations": []}
    async with open_with() as runtime:
        await runtime.import_messages(AWKWARD)
        await runtime.import_messages([asked, said, asked, said])
    assert caplog.messages == [
        "these keys held something, and were not imported: 'images', 'name', 'reasoning'"
    ]


async def test_secrets_are_masked_and_a_long_result_is_capped_and_kept(open_with, db):
    long = "hunter2-hunter2" + "x" * 100_000
    messages = [
        {"role": "system", "content": long[:15]},
        user(long[:15]),
        calls("a"),
        result("a", long),
    ]
    async with open_with(secrets=[long[:15]]) as runtime:
        [returned] = await kinds_in(await runtime.import_messages(messages), "tool_returned")
        assert f"recall(record={returned.seq}," in returned.text and len(returned.text) < 31_000
        assert await runtime.journal.blob(returned.whole) == b"[wakeline:secret]" + b"x" * 100_000
    assert b"hunter2" not in db.read_bytes()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("hello", "Expected `object`"),
        ({"role": "robot", "content": "x"}, "role"),
        ({"role": "user", "text": "x"}, "needs `content`"),
        (user(5), "content"),
        (assistant([{"type": "tool_use", "id": "a", "name": "x"}]), "tool_use"),
        (user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,!"}}]), "Base64"),
        (user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]), "PNG"),
        ({"role": "assistant", "tool_calls": [{"id": "a"}]}, "function"),
        (assistant(None) | {"toolCalls": [{"id": "a"}], "audio": None}, "known: 'toolCalls'\\."),
    ],
)
async def test_a_bad_message_is_named_and_nothing_is_stored(open_with, bad, cause):
    async with open_with() as runtime:
        with pytest.raises(wakeline.InvalidInput, match=f"message 2: .*{cause}"):
            await runtime.import_messages([user("Hi"), bad])
        assert await runtime.sessions() == []


@needs_data
async def test_the_airline_conversations_import_whole_and_can_be_continued(open_with, no_crashes):
    agents = [clerk("Fine.", name, name) for name in DIALECTS]
    async with open_with(*agents) as runtime:
        for number, row in enumerate(json_lines("airline-conversations.jsonl")):
            session = await runtime.import_messages(row["messages"], agent=agents[number % 3])
            assert await seen(session) == [
                (m["role"], m["content"] or "") for m in row["messages"][1:]
            ]
            assert (await session.run("Anything else?")).text == "Fine."
    assert sum(agent.model.request_count for agent in agents) == 136

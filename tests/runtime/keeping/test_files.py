"""Files from other programs: message lists in their several wrappings, and pi sessions."""

import codecs
import json
from decimal import Decimal

import pytest

import wakeline
from tests.rig import kinds_in
from tests.runtime.debugging.scenes import DIALECTS, clerk, imported
from tests.shared_data import DATA, needs_data
from wakeline import debugging, keeping, reports

TALK = [{"role": "user", "content": "Héllo\u2028"}, {"role": "assistant", "content": "Hi"}]


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


async def texts(runtime, id):
    return [message.text for message in await runtime.session(id).messages()]


@pytest.mark.parametrize(
    ("data", "ids"),
    [
        (lines(TALK), ["t"]),
        (lines(*TALK), ["t"]),
        (json.dumps({"model": "m", "messages": TALK}, indent=2).encode(), ["t"]),
        (json.dumps([{"messages": TALK}] * 2, indent=2).encode(), ["t-1", "t-2"]),
        (lines(TALK) + b"\n" + lines({"messages": TALK}), ["t-1", "t-2"]),
    ],
)
@pytest.mark.parametrize("save", [bytes, lambda d: codecs.BOM_UTF8 + d.replace(b"\n", b"\r\n")])
async def test_each_wrapping_gives_the_same_conversation(open_with, tmp_path, data, ids, save):
    (tmp_path / "t.json").write_bytes(save(data))
    async with open_with() as runtime:
        assert await keeping.import_file(runtime.journal, tmp_path / "t.json") == ids
        assert [await texts(runtime, id) for id in ids] == [["Héllo\u2028", "Hi"]] * len(ids)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "empty"),
        (lines(TALK, [TALK[0], {"role": "robot"}]), "line 2: message 2: "),
        (lines(TALK, TALK)[:-9], "line 2, column .* cut short"),
        (lines({"talk": TALK}), "not an export"),
        (lines(TALK).decode().encode("utf-16"), "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
async def test_a_bad_file_is_explained_and_imports_nothing(open_with, data, cause):
    async with open_with() as runtime:
        with pytest.raises(wakeline.InvalidInput, match=cause):
            await imported(runtime.journal, data)
        assert await runtime.sessions() == []


async def test_flat_tools_and_legacy_functions_are_kept(open_with):
    offers = {"functions": [{"name": "old"}], "tools": [{"type": "function", "name": "flat"}]}
    async with open_with() as runtime:
        [id] = await imported(runtime.journal, lines({"messages": TALK} | offers))
        [called] = await kinds_in(runtime.session(id), "model_called")
        body = (await debugging.rebuild_request(runtime.journal, id, called.seq)).body
    assert [tool["function"]["name"] for tool in json.loads(body)["tools"]] == ["flat", "old"]


async def test_one_warning_names_what_a_whole_file_loses(open_with, caplog):
    data = lines({"messages": TALK, "reward": 1}, [TALK[0] | {"name": "ada"}])
    async with open_with() as runtime:
        await imported(runtime.journal, data)
    assert caplog.messages == ["these keys held something, and were not imported: 'name', 'reward'"]


def pi_file(*entries):
    """Entries are a second apart. Each follows the one before, unless it names its parent."""
    rows = [{"type": "session", "version": 3, "id": "pi", "timestamp": "2026-01-01T00:00:00Z"}]
    for n, entry in enumerate(entries, 1):
        place = {"id": f"e{n}", "parentId": f"e{n - 1}" if n > 1 else None}
        rows.append({"type": "message", **place, "timestamp": f"2026-01-01T00:00:{n:02}Z"} | entry)
    return lines(*rows)


def usage(tokens):
    counts = {"input": tokens, "output": tokens, "cacheRead": 2 * tokens, "cacheWrite": 0}
    return counts | {"cost": {"total": tokens / 10}}


def asks(text):
    return {"message": {"role": "user", "content": text}}


def says(text, *calls, stop="stop", tokens=1):
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}] * bool(text)
    parts += [{"type": "toolCall", "id": id, "name": "bash", "arguments": {}} for id in calls]
    facts = {"api": "anthropic-messages", "provider": "anthropic", "model": "claude-sonnet-4-5"}
    said = {"role": "assistant", "content": parts, "stopReason": stop, "usage": usage(tokens)}
    return {"message": said | facts}


def gives(id, text):
    return {
        "message": {"role": "toolResult", "toolCallId": id, "toolName": "bash", "content": text}
    }


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_pi_tree_gives_its_last_branch_and_the_cost_of_all(open_with, dialect):
    data = pi_file(
        asks("One"),
        says("Working", "a", stop="toolUse"),
        gives("a", "old result"),
        says("A dead end", tokens=2),
        says("Done") | {"parentId": "e3"},
        asks("Two"),
        says("", stop="aborted", tokens=0),
        asks("Three"),
        says("Half a", "b", stop="aborted"),
        {"type": "compaction", "summary": "So far.", "firstKeptEntryId": "e8", "usage": usage(3)},
        {"type": "thinking_level_change", "thinkingLevel": "high"},
    )
    agent = clerk("Fine.", "imported", dialect)
    async with open_with(agent) as runtime:
        assert await imported(runtime.journal, data) == ["pi"]
        session = runtime.session("pi")
        not_run = "The reply broke off before this call started. It was not run."
        expected = ["One", "Working", "old result", "Done", "Two", "Three", "Half a", not_run]
        assert await texts(runtime, "pi") == expected
        info = await session.info()
        tally = info.overview.tally
        assert (tally.attempts, tally.uncounted, tally.cost) == (6, 1, Decimal("0.8"))
        assert tally.usage == wakeline.Usage(fresh_input=8, cache_read=16, output=8)
        assert (info.created, info.updated) == (1_767_225_600, 1_767_225_610)
        outcomes = [record.outcome for record in await kinds_in(session, "run_ended")]
        assert outcomes == ["completed", "cancelled", "cancelled"]
        await session.run("Four")
    body = agent.model.requests[0].body
    assert b"So far." in body and b"Half a" in body
    assert b"old result" not in body and b"Hm." not in body


async def test_a_pi_shell_command_keeps_how_it_ended(open_with):
    ran = {"role": "bashExecution", "command": "make", "output": "cc", "exitCode": 0}
    failed = ran | {"exitCode": 2, "cancelled": True, "truncated": True}
    async with open_with() as runtime:
        await imported(runtime.journal, pi_file({"message": ran}, {"message": failed}))
        assert await texts(runtime, "pi") == [
            "$ make\ncc",
            "$ make\ncc\n[the output was cut]\n[cancelled]\n[exit code 2]",
        ]


async def test_nothing_is_claimed_of_a_request_that_pi_did_not_record(open_with):
    def reply(**counts):
        return {"message": says("Yes")["message"] | {"usage": {"input": 0, "output": 0} | counts}}

    replies = reply(input=9000), reply(input=9100), reply(cacheRead=9100), reply()
    async with open_with() as runtime:
        await imported(runtime.journal, pi_file(*(e for r in replies for e in (asks("So?"), r))))
        requests = await kinds_in(runtime.session("pi"), "model_called")
        told = [await reports.explain(runtime.journal, "pi", each.seq) for each in requests]
    assert [each.cause for each in told] == [None, "not_recorded", None, None]
    assert [each.judged for each in told] == [True, True, True, False]
    assert all("the request was not recorded" in each.text for each in told[1:])


async def test_what_a_pi_tool_spent_is_counted_and_parts_no_call_from_its_result(open_with):
    costly = {"message": gives("a", "first")["message"] | {"usage": usage(5)}}
    data = pi_file(asks("Go"), says("Both", "a", "b", stop="toolUse"), costly, gives("b", "second"))
    async with open_with() as runtime:
        await imported(runtime.journal, data)
        assert await texts(runtime, "pi") == ["Go", "Both", "first", "second"]
        assert (await runtime.session("pi").info()).overview.tally.cost == Decimal("0.6")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (asks("Two") | {"parentId": "gone"}, "'gone' is missing"),
        (says("x", tokens=-1), "line 3: .*input"),
        ({"message": {"role": "oracle"}}, "line 3: .*oracle"),
    ],
)
async def test_a_bad_pi_entry_is_named(open_with, entry, cause):
    async with open_with() as runtime:
        with pytest.raises(wakeline.InvalidInput, match=cause):
            await imported(runtime.journal, pi_file(asks("One"), entry))


@needs_data
@pytest.mark.parametrize("dialect", DIALECTS)
async def test_the_pi_session_adds_up_to_its_file_and_can_be_continued(open_with, dialect):
    path = DATA / "pi-coding-session.jsonl"
    rows = [json.loads(line, parse_float=Decimal) for line in path.read_bytes().splitlines()]
    used = [row["message"]["usage"] for row in rows if "usage" in row.get("message", {})]
    sums = [
        sum(each[key] for each in used) for key in ("input", "cacheRead", "cacheWrite", "output")
    ]
    agent = clerk("Fine.", "imported", dialect, compaction=None)
    async with open_with(agent) as runtime:
        [id] = await keeping.import_file(runtime.journal, path)
        tally = (await runtime.session(id).info()).overview.tally
        assert tally.usage == wakeline.Usage(*sums[:3], output=sums[3])
        assert (tally.attempts, tally.cost) == (453, sum(each["cost"]["total"] for each in used))
        assert (await runtime.session(id).run("Anything else?")).text == "Fine."

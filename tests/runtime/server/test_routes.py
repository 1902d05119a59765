import base64
import json
from urllib.parse import quote

import trio
from prometheus_client.parser import text_string_to_metric_families

import wakeline
from tests.runtime.server import agents
from tests.runtime.server.host import open_hosted, problem, until
from wakeline.testing import Failure, Reply

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


async def pages(hosted, path, cursor, **query):
    found, query = [], {"limit": 2, **query}
    while True:
        page = (await hosted.http.get(path, params=query)).json()
        assert all(item.get("role") == "tool" for item in page["items"][2:])
        found += page["items"]
        if page["next"] is None:
            return found
        query[cursor] = page["next"]


async def test_a_message_is_accepted_once_however_often_it_is_sent(hosted):
    for _ in range(2):
        response = await hosted.post("s/messages", text="hello", id="m1", lane="next_turn")
        assert (response.status_code, response.json()) == (202, {"session": "s", "id": "m1"})

    assert (await hosted.get("s/result")).json()["text"] == "You said: hello"
    assert await hosted.said("s") == ["hello"]
    other = await hosted.post("s/messages", text="something else", id="m1")
    assert problem(other) == (409, "delivery_conflict")


async def test_a_run_gives_its_typed_output_and_its_usage(tmp_path):
    async with open_hosted(tmp_path, agents.support(), agents.atlas()) as hosted:
        result = (await hosted.post("s/run", text="Oslo?", agent="atlas")).json()
        summary = (await hosted.get("s")).json()

        assert problem(await hosted.post("t/run", text="?", agent="x")) == (404, "unknown_agent")
        mismatch = await hosted.post("s/run", text="?", agent="support")
        assert problem(mismatch) == (409, "session_mismatch")
        unnamed = await hosted.post("t/messages", text="?")
        assert problem(unnamed) == (404, "unknown_session")
        assert "`agent`" in unnamed.text
        listed = (await hosted.http.get("/v1/agents")).json()["items"]

    assert (result["outcome"], result["output"]) == (
        "completed",
        {"name": "Oslo", "people": 700000},
    )
    assert (summary["agent"], summary["status"]) == ("atlas", "completed")
    assert summary["usage"] == result["usage"]
    assert (result["usage"]["reasoning"], result["cost"], result["partial"]) == (0, None, True)
    assert [each["name"] for each in listed] == ["support", "atlas"]


async def test_a_failed_run_is_an_error_with_its_result_and_can_be_retried(tmp_path):
    agent = agents.support([Failure(400, "no such thing"), "Better."])
    async with open_hosted(tmp_path, agent) as hosted:
        failed = await hosted.post("s/run", text="hello")
        retried = await hosted.post("s/retry")

    assert problem(failed) == (424, "run_failed")
    assert "no such thing" in failed.json()["error"]["result"]["reason"]
    assert retried.json()["text"] == "Better."


async def test_each_kind_of_decision_lets_its_run_go_on(hosted):
    cases = [
        ("refund 7", "approve", {"by": "ann"}, "7: refunded 7"),
        ("refund 8", "deny", {"reason": "too late"}, "too late"),
        ("ask why", "answer", {"value": {"because": 1}}, 'why: {"because":1}'),
    ]
    for text, verb, body, expected in cases:
        [item] = (await hosted.post("s/run", text=text)).json()["pending"]
        assert (await hosted.get("s")).json()["pending"] == [item]
        assert (await hosted.get("s/pending")).json()["items"] == [item]
        wrong = await hosted.post(f"s/pending/{item['id']}/resolve", verdict="applied")
        assert problem(wrong) == (409, "not_pending")

        for _ in range(2):
            assert (await hosted.post(f"s/pending/{item['id']}/{verb}", **body)).status_code == 204

        assert expected in (await hosted.get("s/result")).json()["text"]


async def test_a_verdict_settles_a_call_that_a_stop_interrupted(tmp_path):
    marker = trio.Path(tmp_path / "marker")
    async with open_hosted(tmp_path) as hosted:
        await hosted.post("s/messages", text=f"work {marker}")
        await until(marker.exists)
    async with open_hosted(tmp_path) as hosted:
        [item] = (await hosted.get("s/result")).json()["pending"]
        await hosted.post(f"s/pending/{item['id']}/resolve", verdict="applied", result="by hand")

        assert "by hand" in (await hosted.get("s/result")).json()["text"]


async def test_a_cancel_ends_the_run(hosted):
    await hosted.post("s/messages", text="hang")

    assert (await hosted.post("s/cancel")).json() == {"cancelled": True}
    assert (await hosted.get("s/result")).json()["outcome"] == "cancelled"
    assert (await hosted.post("s/cancel")).json() == {"cancelled": False}


async def test_pages_join_up_to_what_the_python_api_gives(hosted):
    for number in range(5):
        await hosted.post(f"s{number}/run", text="look", context={"odd": number % 2})
        await hosted.post(f"s{number}/run", text=f"refund {number}")

    async def ids(path="/v1/sessions", key="id", **query):
        return [each[key] for each in await pages(hosted, path, "before", **query)]

    assert await ids() == await ids("/v1/pending", "session") == ["s4", "s3", "s2", "s1", "s0"]
    assert await ids(where='{"odd": 0}') == ["s4", "s2", "s0"]
    assert await ids(search="s3") == ["s3"]
    assert await ids(status="completed") == await ids(parent="s0") == []
    records = await pages(hosted, "/v1/sessions/s0/records", "after")
    stored = await hosted.runtime.session("s0").records()
    assert [(r["seq"], r["kind"]) for r in records] == [(r.seq, r.kind) for r in stored]
    messages = await pages(hosted, "/v1/sessions/s0/messages", "after")
    assert [(each["role"], each["text"]) for each in messages] == [
        ("user", "look"),
        ("assistant", "Let me look."),
        ("tool", "seen"),
        ("assistant", ": seen"),
        ("user", "refund 0"),
        ("assistant", ""),
    ]


async def test_an_attachment_comes_back_as_a_download_and_in_the_export(hosted):
    encoded = base64.b64encode(PNG).decode()
    await hosted.post("s/run", text="see", attachments=[{"data": encoded}], source="cron")

    message = (await hosted.get("s/messages")).json()["items"][0]
    blob = await hosted.http.get(f"/v1/blobs/{message['media'][0]['blob']}")
    exported = [json.loads(line) for line in (await hosted.get("s/export")).text.splitlines()]

    assert (message["source"], blob.content) == ("cron", PNG)
    assert blob.headers["content-type"] == "application/octet-stream"
    assert encoded in [line.get("base64") for line in exported]
    assert problem(await hosted.http.get(f"/v1/blobs/{'0' * 64}")) == (404, "unknown_blob")


async def test_a_fork_with_a_hidden_message_outlives_its_parent(tmp_path):
    agent = agents.support(lambda prompt: prompt.messages[0].text)
    async with open_hosted(tmp_path, agent) as hosted:
        await hosted.post("s/run", text="poison")
        forked = await hosted.post("s/fork", id="t")
        assert (forked.status_code, forked.json()["id"]) == (201, "t")
        assert problem(await hosted.post("s/fork", id="t")) == (409, "session_exists")

        assert (await hosted.http.delete("/v1/sessions/s")).status_code == 204
        assert problem(await hosted.get("s")) == (404, "unknown_session")
        assert (await hosted.post("t/run", text="again")).json()["text"] == "poison"

        await hosted.post("u/run", text="poison")
        first = (await hosted.get("u/messages")).json()["items"][0]
        assert (await hosted.post("u/hide", seq=first["seq"])).status_code == 204
        assert "poison" not in (await hosted.post("u/run", text="again")).json()["text"]
        assert (await hosted.post("u/compact")).json()["kind"] == "compaction_declined"


async def test_a_session_begins_from_a_history(hosted):
    history = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]

    made = await hosted.http.post("/v1/sessions", json={"id": "s", "messages": history})

    assert made.status_code == 201
    assert [m["text"] for m in (await hosted.get("s/messages")).json()["items"]] == ["hi", "hello"]


async def test_any_text_is_a_session_id_of_its_own(hosted):
    ids = ["a/b", "a%2Fb", "a//b", "a/b/messages", "..", "../a", "100%", "é ?#+", "a\r\nb", "/"]
    for id in ids:
        escaped = quote(id, safe="").replace(".", "%2E")
        assert (await hosted.post(f"{escaped}/run", text=f"to {id}")).json()["session"] == id
        assert await hosted.said(id) == [f"to {id}"]


async def test_metrics_count_tokens_and_show_an_open_breaker(tmp_path):
    def script(prompt):
        fine = Reply("ok", usage=wakeline.Usage(fresh_input=11, output=5))
        return fine if prompt.user_text == "hello" else Failure(500)

    agent = agents.support(script, retry=wakeline.Retry(attempts=1, patience=0))
    async with open_hosted(tmp_path, agent, max_active=9) as hosted:
        for number, text in enumerate(["hello", "hello", "down", "down", "down"]):
            await hosted.post(f"s{number}/run", text=text)
        families = text_string_to_metric_families((await hosted.http.get("/metrics")).text)
        health = (await hosted.http.get("/v1/health")).json()

    assert health["targets"] == {"scripted:scripted": "open"}
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert values["wakeline_breaker_state", "open", "scripted:scripted"] == 1
    assert values["wakeline_breaker_state", "closed", "scripted:scripted"] == 0
    assert values["wakeline_tokens_total", "fresh_input"] == 2 * 11
    assert values["wakeline_records_total", "run_ended"] == 5
    assert values["wakeline_http_responses_total", "424"] == 3
    assert values["wakeline_sessions_active_limit",] == 9


async def test_a_page_of_messages_finds_one_that_was_queued_pages_before(hosted):
    [item] = (await hosted.post("s/run", text="refund 1")).json()["pending"]
    for text in "second", "third":
        await hosted.post("s/messages", text=text)
    await hosted.post(f"s/pending/{item['id']}/approve")
    await hosted.get("s/result")
    whole = [said.text for said in await hosted.runtime.session("s").messages()]
    assert "third" in whole
    found = await pages(hosted, "/v1/sessions/s/messages", "after", limit=1)
    assert [each["text"] for each in found] == whole

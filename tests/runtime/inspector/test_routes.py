"""What the page reads, against what the provider received and counted."""

import asyncio

import pytest
import trio

import wakeline
from tests.rig import of_kind, until
from tests.runtime.inspector import scenes
from tests.runtime.server.host import client, open_hosted, problem
from tests.runtime.server.test_mounting import open_host
from wakeline.inspector import family, outline
from wakeline.testing import Failure, Reply, ScriptedModel, call


async def test_an_outline_has_the_providers_counts_and_reads_on(tmp_path, monkeypatch):
    model = ScriptedModel(scenes.paging(24), dialect="anthropic")
    agent = wakeline.Agent(
        "a",
        model=model,
        instructions="Read.\n" * 900,
        tools=[scenes.read],
        compaction=wakeline.Compaction(wakeline.SlidingWindow(8)),
    )
    async with open_hosted(tmp_path, agent) as hosted:
        session = hosted.runtime.session("s")
        await session.run("Read.")
        whole = (await hosted.get("s/outline")).json()
        records = await session.records()
        await session.hide(2)
        hidden = await until(session, "hidden")
        rest = (await hosted.get("s/outline", after=whole["through"])).json()
        monkeypatch.setattr(outline, "_MAX_RECORDS", 7)
        first = (await hosted.get("s/outline")).json()
        monkeypatch.undo()
        second = (await hosted.get("s/outline", after=first["through"])).json()

    names = "context", "cache_read", "cache_write"
    assert sorted([size.get(name, 0) for name in names] for size in whole["requests"]) == sorted(
        [r.usage.input, r.usage.cache_read, r.usage.cache_write] for r in model.requests
    )
    cuts = [{"seq": r.seq, "item": r.cut.last} for r in of_kind(records, "dropped")]
    assert whole["compactions"] == cuts != []
    assert {miss["cause"] for miss in whole["misses"]} == {"compaction"}
    assert (rest["requests"], rest["hidden"]) == ([], [{"seq": hidden.seq, "item": 2}])
    assert (whole["more"], first["more"], second["through"]) == (False, True, hidden.seq)
    assert first["requests"] + second["requests"] == whole["requests"]


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic"])
async def test_a_request_is_shown_as_it_was_sent(tmp_path, dialect):
    model = ScriptedModel([Reply("Looking.", [call("read", page=7)]), "Done."], dialect=dialect)
    agent = wakeline.Agent("a", model=model, instructions="Be brief.", tools=[scenes.read])
    async with open_hosted(tmp_path, agent) as hosted:
        session = hosted.runtime.session("s")
        await session.run("Go.", attachments=[wakeline.Attachment(scenes.PIXEL)])
        first, second = of_kind(await session.records(), "model_returned")
        opening = (await hosted.get(f"s/requests/{first.attempt}")).json()
        view = (await hosted.get(f"s/requests/{second.seq}")).json()
        body = await hosted.get(f"s/requests/{second.attempt}/body")

    texts = "\n".join(part["text"] for part in view["parts"] if part["section"] != "tool")
    said = ["Be brief.", "Go.", "bytes as sent", "Looking.", "[call of read]", "Page 7.\nA line"]
    assert sorted(said, key=texts.index) == said
    assert "R0lGOD" not in texts
    assert [p["name"] for p in view["parts"] if p["section"] == "tool"] == ["read", "recall"]
    assert sum(part["marked"] for part in view["parts"]) == body.text.count("cache_control")
    assert body.content == model.requests[1].body
    assert (view["called"]["seq"], view["caveat"]) == (second.attempt, None)
    assert (view["comparison"]["against"], view["comparison"]["extends"]) == (first.attempt, True)
    assert opening["comparison"] is None


async def test_a_request_under_way_is_compared_with_the_one_before(tmp_path):
    agent = wakeline.Agent("a", model=ScriptedModel(["Hello.", Failure("stall")]))
    async with open_hosted(tmp_path, agent) as hosted:
        session = hosted.runtime.session("s")
        await session.run("One.")
        await session.send("Two.")
        first, second = [await until(session, "model_called", count) for count in (1, 2)]
        view = (await hosted.get(f"s/requests/{second.seq}")).json()

    assert (view["cache"], view["comparison"]["against"]) == (None, first.seq)
    assert view["parts"][-1]["text"] == "Two."


async def test_what_cannot_be_given_is_refused_with_its_cause(tmp_path):
    async with open_hosted(tmp_path) as hosted:
        said = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
        session = await hosted.runtime.import_messages(said, id="s")
        [called] = of_kind(await session.records(), "model_called")

        assert "another program" in (await hosted.get(f"s/requests/{called.seq}")).json()["caveat"]
        assert problem(await hosted.get(f"s/requests/{called.seq}/body")) == (409, "not_exact")
        for seq in 0, 1, 999, 2**70:
            assert problem(await hosted.get(f"s/requests/{seq}")) == (400, "invalid_input")
        for route in "outline", "requests/1", "cost", "rent", "misses", "family", "inbox":
            assert problem(await hosted.get(f"nobody/{route}")) == (404, "unknown_session")


async def test_a_large_family_keeps_the_session_that_was_asked_about(tmp_path, monkeypatch):
    child = wakeline.Agent("child", model=ScriptedModel("Done."))
    model = ScriptedModel([[call("child", task=f"{n}") for n in range(6)], "Done."])
    monkeypatch.setattr(family, "MAX_MEMBERS", 4)
    async with open_hosted(tmp_path, wakeline.Agent("a", model=model, tools=[child])) as hosted:
        await hosted.runtime.session("s").run("Go.")
        newest, second, *_, oldest = await hosted.runtime.sessions(parent="s")
        members = (await hosted.get(f"{oldest.id}/family")).json()["items"]

    assert [member["id"] for member in members] == ["s", oldest.id, newest.id, second.id]
    assert [member["more"] for member in members] == [True, False, False, False]


async def test_only_the_pages_own_files_need_no_token(tmp_path):
    async with open_hosted(tmp_path) as hosted, client(hosted.url, headers={}) as stranger:
        page, script = await stranger.get("/"), await stranger.get("/ui/main.js")
        for path in "/ui/", "/ui/nothing.js", "/ui/%2E%2E/page.py":
            assert problem(await stranger.get(path)) == (401, "unauthorized")

    policy = page.headers["content-security-policy"]
    assert {
        "default-src 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",
    } < set(policy.split("; "))
    assert "unsafe" not in policy
    assert script.headers["content-type"].startswith("text/javascript")


async def test_the_routes_are_typed_in_the_openapi_document(tmp_path):
    async with open_hosted(tmp_path) as hosted:
        document = (await hosted.http.get("/openapi.json")).json()

    for route in "outline", "requests/{seq}", "cost", "rent", "misses", "family", "inbox":
        given = document["paths"][f"/v1/sessions/{{id}}/{route}"]["get"]["responses"]["200"]
        name = given["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        assert document["components"]["schemas"][name]["properties"]


def test_a_mounted_app_has_the_inspector_under_asyncio(db):
    async def look():
        async with open_host(db) as (_, url), client(f"{url}/our agents/v1") as http:
            [size] = (await http.get("/v1/sessions/s/outline")).json()["requests"]
            view = await http.get(f"/v1/sessions/s/requests/{size['request']}")
            return view.json()["parts"][-1]["text"], (await http.get("/")).status_code

    trio.run(lambda: scenes.desk(db, s="hello"))
    assert asyncio.run(look()) == ("hello", 200)

"""No attachment leaves a session stuck."""

import json

import msgspec
import pytest
import trio

import wakeline
from tests.runtime.providers.histories import (
    IMAGE,
    PDF,
    body,
    call,
    items,
    reply,
    result,
    results,
    target_of,
    user,
)
from tests.runtime.providers.streams import SPECS
from wakeline import reports, testing
from wakeline.testing import Failure, ScriptedModel, open_provider

every_dialect = pytest.mark.parametrize("dialect", SPECS)
GATEWAY = "https://gateway.test"


def picture(name, size=40):
    return wakeline.Attachment(b"\x89PNG\r\n\x1a\n".ljust(size, b"0"), name)


@pytest.fixture(params=["in process", "served"])
async def open_model(request, nursery):
    async def serve(script, dialect, rules, task_status):
        async with open_provider(script, **rules) as provider:
            task_status.started((provider.model(dialect, window=200_000), provider))
            await trio.sleep_forever()

    async def opened(script, dialect, **rules):
        if request.param == "served":
            return await nursery.start(serve, script, dialect, rules)
        return (model := ScriptedModel(script, dialect=dialect, **rules)), model

    return opened


def test_a_failed_result_with_an_image_says_so_in_words_for_anthropic():
    failed = results(result(1, "no page", IMAGE, error=True), result(2, "no page", error=True))
    shown, plain = items(target_of("anthropic:m"), user("Hi"), reply(call(1), call(2)), failed)[-1][
        "content"
    ]
    assert [block.get("text") for block in shown["content"]] == ["Error: no page", None]
    assert ("is_error" in shown, plain["is_error"]) == (False, True)


@every_dialect
async def test_a_tool_may_fail_with_an_image(dialect, tmp_path):
    def shoot():
        """Take a screenshot."""
        return wakeline.ToolOutput("No page.", error=True, attachments=(picture("a.png"),))

    model = ScriptedModel([testing.call("shoot"), "Done."], dialect=dialect)
    agent = wakeline.Agent("a", model=model, tools=[shoot])
    async with wakeline.open_runtime(agent, journal=tmp_path / "db") as runtime:
        await runtime.session().run("Go.")
    assert not model.refusals and model.requests[-1].prompt.last.media == ("image/png",)


@pytest.mark.parametrize(
    ("spec", "url", "media", "largest"),
    [
        ("anthropic:m", None, IMAGE, 7_864_320),  # 10 MiB of Base64
        ("anthropic:m", GATEWAY, IMAGE, 3_932_160),  # 5 MiB
        ("groq:m", None, IMAGE, 3_145_728),  # 4 MiB
        ("gemini:m", None, PDF, 15_000_000),  # 20 MB
        ("openai:m", None, PDF, 37_500_000),  # 50 MB
    ],
)
def test_an_attachment_over_a_known_limit_is_only_named(spec, url, media, largest):
    def sent(size):
        sized = msgspec.structs.replace(media, size=size)
        history = user("Hi", sized), reply(call()), results(result(1, "", sized))
        return json.dumps(body(target_of(spec, base_url=url), *history))

    assert "left out" not in sent(largest) and "base64" not in sent(largest + 1)
    assert sent(largest + 1).count(f"[{media.name} is left out: ") == 2


@every_dialect
async def test_older_attachments_go_first_and_then_the_latest(open_model, dialect, tmp_path):
    model, provider = await open_model("Seen.", dialect, max_media=2)
    agent = wakeline.Agent("a", model=model, instructions="Look closely. " * 400)
    async with wakeline.open_runtime(agent, journal=tmp_path / "db") as runtime:
        session = runtime.session("s")
        for names in "a", "b", "c", "def", "g":
            await session.run("Look. " * 200, attachments=[picture(f"{it}.png") for it in names])
        drops = [record for record in await session.records() if record.kind == "media_dropped"]
        fourth = [record for record in await session.records() if record.kind == "shape"][-2]
        told = await reports.explain(runtime.journal, "s", fourth.attempt)
    prompts = [request.prompt for request in provider.requests if not request.refusal]
    attached = [[len(it.media) for it in each.messages if it.role == "user"] for each in prompts]
    assert attached == [[1], [1, 1], [0, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0, 1]]
    assert [drop.latest for drop in drops] == [False, False, True]
    assert prompts[3].last.text.endswith("no longer shown: d.png, e.png, f.png]")
    assert told.text.endswith(
        f"attachments were dropped, as the provider refused them, at record {drops[-1].seq}"
    )


@every_dialect
@pytest.mark.parametrize(
    ("script", "rules"),
    [(["Seen."], {"max_media": 0}), ([Failure(400, cause="media"), "Seen."], {})],
    ids=["no sight", "corrupt"],
)
async def test_an_image_that_cannot_be_seen_is_named(open_model, dialect, script, rules, tmp_path):
    model, provider = await open_model(script, dialect, **rules)
    async with wakeline.open_runtime(
        wakeline.Agent("a", model=model), journal=tmp_path / "db"
    ) as runtime:
        await runtime.session().run("Look.", attachments=[picture("a.png")])
    assert provider.request_count == 2
    assert provider.requests[-1].prompt.last.text.endswith("no longer shown: a.png]")


async def test_an_image_that_is_too_large_for_claude_stops_no_run(open_model, tmp_path):
    model, provider = await open_model("Seen.", "anthropic")
    async with wakeline.open_runtime(
        wakeline.Agent("a", model=model), journal=tmp_path / "db"
    ) as runtime:
        await runtime.session().run("Look.", attachments=[picture("a.png", 4_000_000)])
    last = provider.requests[-1].prompt.last
    assert "a.png" in last.text and not last.media

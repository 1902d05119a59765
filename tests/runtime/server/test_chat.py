"""With the official client, whose own retries are left on."""

import base64
import contextlib
import functools

import httpx2
import openai
import pydantic
import pytest
import trio
import trio.testing

import wakeline
from tests.runtime.server import agents
from tests.runtime.server.host import open_hosted, until
from wakeline.testing import Failure, Reply

IN_SESSION = {"Wakeline-Session": "s"}
KEYED = {**IN_SESSION, "Idempotency-Key": "k"}
AT_ONCE = wakeline.Retry(delay=0)
both_ways = pytest.mark.parametrize("stream", [False, True])


def user(content):
    return {"role": "user", "content": content}


async def ask(client, text, headers=None, *, stream=False, model="support", before=(), **options):
    reply = await client.chat.completions.create(
        model=model, messages=[*before, user(text)], stream=stream, extra_headers=headers, **options
    )
    if not stream:
        return reply.choices[0].message.content
    return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])


class Flaky(httpx2.AsyncHTTPTransport):
    """Leaves each first try to `lose`, and then has it fail."""

    def __init__(self, lose):
        super().__init__(verify=False)
        self._lose = lose

    async def handle_async_request(self, request):
        send = functools.partial(super().handle_async_request, request)
        if request.headers["x-stainless-retry-count"] != "0":
            return await send()
        await self._lose(send)
        raise httpx2.ReadTimeout("lost")


async def lose_request(send):
    pass


async def lose_response(send):
    await (await send()).aread()


@contextlib.asynccontextmanager
async def open_flaky(hosted, lose):
    async with httpx2.AsyncClient(transport=Flaky(lose), trust_env=False) as http:
        yield hosted.openai(http_client=http)


async def test_agents_are_listed_as_models(hosted):
    client = hosted.openai()

    assert [model.id for model in (await client.models.list()).data] == ["support"]
    assert (await client.models.retrieve("support")).object == "model"
    with pytest.raises(openai.NotFoundError, match="it has support"):
        await ask(client, "hello", model="gpt-5")
    with pytest.raises(openai.AuthenticationError):
        await ask(hosted.openai(api_key="wrong"), "hello")


async def test_completions_and_chunks_fit_the_clients_types_and_carry_usage(tmp_path):
    usage = wakeline.Usage(fresh_input=10, cache_read=4, output=3)
    async with open_hosted(tmp_path, agents.support(Reply("Hi there.", usage=usage))) as hosted:
        completions = hosted.openai(_strict_response_validation=True).chat.completions
        asked = {"model": "support", "messages": [user("hello")], "temperature": 0.2}
        whole = await completions.create(**asked)
        async with completions.stream(**asked, stream_options={"include_usage": True}) as stream:
            joined = await stream.get_final_completion()

    for each in whole, joined:
        message = each.choices[0].message
        assert (message.role, message.content) == ("assistant", "Hi there.")
        assert each.choices[0].finish_reason == "stop"
        assert (each.usage.prompt_tokens, each.usage.total_tokens) == (14, 17)
        assert each.usage.prompt_tokens_details.cached_tokens == 4


@both_ways
async def test_with_a_session_only_the_last_message_is_delivered(hosted, stream):
    before = [user("not this"), {"role": "assistant", "content": "nor this"}]
    for _ in range(2):
        answer = await ask(hosted.openai(), "yes", IN_SESSION, stream=stream, before=before)
        assert answer == "You said: yes"

    assert await hosted.said("s") == ["yes", "yes"]


@both_ways
async def test_without_a_session_the_history_begins_one(tmp_path, stream):
    def script(prompt):
        return " | ".join([prompt.system, *(message.text for message in prompt.messages)])

    before = [
        {"role": "system", "content": "Be brief."},
        user("I am Ann."),
        {"role": "assistant", "content": "Hi Ann."},
    ]
    async with open_hosted(tmp_path, agents.support(script, instructions="Our own.")) as hosted:
        for _ in range(2):
            key = {"Idempotency-Key": "k"}
            answer = await ask(hosted.openai(), "Who?", key, stream=stream, before=before)

        told = "[From system, not from the user]\nBe brief."
        assert answer == f"Our own. | I am Ann. | {told} | Hi Ann. | Who?"
        first = await ask(hosted.openai(), "Who?", stream=stream, before=before[:1])
        assert first == f"Our own. | {told} | Who?"
        assert len(await hosted.runtime.sessions()) == 2


async def test_a_new_session_is_named_in_the_response_and_takes_images(hosted):
    url = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
    parts = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": url}}]
    create = hosted.openai().chat.completions.with_raw_response.create

    response = await create(model="support", messages=[user(parts)])

    [said, _] = await hosted.runtime.session(response.headers["wakeline-session"]).messages()
    assert (said.text, said.media[0].media_type) == ("see", "image/png")


async def test_what_an_agent_cannot_honour_is_refused(hosted):
    client, linked = hosted.openai(), {"type": "image_url", "image_url": {"url": hosted.url}}
    for field, value in {
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "n": 2,
        "stop": "\n",
        "response_format": {"type": "json_object"},
    }.items():
        with pytest.raises(openai.BadRequestError, match=f"takes no `{field}`"):
            await ask(client, "hello", **{field: value})
    with pytest.raises(openai.BadRequestError, match="no other is fetched"):
        await ask(client, [linked], stream=True)
    with pytest.raises(openai.BadRequestError, match="blank"):
        await ask(client, " ", before=[user("hi"), {"role": "assistant", "content": "hello"}])
    with pytest.raises(openai.BadRequestError, match="must be the user's"):
        await client.chat.completions.create(
            model="support", messages=[user("hi"), {"role": "assistant", "content": "Well,"}]
        )

    assert await hosted.runtime.sessions() == []


async def test_text_before_a_call_is_a_paragraph_of_a_live_stream_alone(hosted):
    client = hosted.openai()

    assert await ask(client, "look up", stream=True) == "Let me look.\n\nup: seen"
    assert await ask(client, "look up", {"Wakeline-Stream": "final"}, stream=True) == "up: seen"
    assert await ask(client, "look up") == "up: seen"


@both_ways
async def test_a_typed_agent_gives_only_the_json_that_was_accepted(tmp_path, stream):
    class City(pydantic.BaseModel):
        name: str

    async with open_hosted(tmp_path, agents.atlas()) as hosted:
        wanted = {"response_format": {"type": "json_object"}}
        answer = await ask(hosted.openai(), "?", model="atlas", stream=stream, **wanted)

    assert City.model_validate_json(answer).name == "Oslo"


@pytest.mark.parametrize(
    ("again", "is_kept"), [("It is 42, I think.", True), ("It is 7.", False), ("It is", False)]
)
async def test_a_voided_draft_is_carried_on_or_else_is_an_error(
    tmp_path, mock_clock, again, is_kept
):
    async def ask_and_time_out_the_draft(client):
        chunks = await client.chat.completions.create(
            model="support", messages=[user("?")], stream=True, extra_headers=KEYED
        )
        text = ""
        async for chunk in chunks:
            text += (piece := chunk.choices[0].delta.content or "")
            if piece and text == stalls.text:
                await trio.testing.wait_all_tasks_blocked()
                mock_clock.jump(30)
        return text

    mock_clock.rate = 1
    stalls = Failure("stall_midway", text="It is 42,")
    agent = agents.support([stalls, again], timeout=30, retry=AT_ONCE)
    async with open_hosted(tmp_path, agent) as hosted:
        if is_kept:
            assert await ask_and_time_out_the_draft(hosted.openai()) == again
        else:
            with pytest.raises(openai.APIError, match="discard the text"):
                await ask_and_time_out_the_draft(hosted.openai())

        assert await ask(hosted.openai(), "?", KEYED, stream=True) == again
        assert await hosted.said("s") == ["?"]


@both_ways
async def test_a_failed_run_raises_and_is_not_sent_again(hosted, stream):
    with pytest.raises(openai.APIStatusError, match="no such thing") as raised:
        await ask(hosted.openai(), "fail", IN_SESSION, stream=stream)

    assert raised.value.type == "run_failed"
    assert raised.value.response.headers["x-should-retry"] == "false"
    assert await hosted.said("s") == ["fail"]


async def test_a_reply_that_was_cut_off_does_not_pass_for_an_answer(tmp_path):
    async with open_hosted(tmp_path, agents.support(Reply("Half", stop="length"))) as hosted:
        with pytest.raises(openai.APIError, match="cut off"):
            await ask(hosted.openai(), "hello", stream=True)


@both_ways
async def test_a_waiting_run_raises_and_its_key_later_gets_the_answer(hosted, stream):
    with pytest.raises(openai.ConflictError) as raised:
        await ask(hosted.openai(), "refund 7", KEYED, stream=stream)
    [item] = raised.value.body["result"]["pending"]
    assert (raised.value.type, item["tool"]) == ("run_waiting", "refund")
    assert raised.value.request.headers["x-stainless-retry-count"] == "0"

    await hosted.post(f"s/pending/{item['id']}/approve")

    assert await ask(hosted.openai(), "refund 7", KEYED, stream=stream) == "7: refunded 7"
    assert await hosted.said("s") == ["refund 7"]


async def test_a_cancelled_run_raises(hosted):
    chunks = await hosted.openai().chat.completions.create(
        model="support", messages=[user("hang")], stream=True, extra_headers=IN_SESSION
    )
    await hosted.post("s/cancel")

    with pytest.raises(openai.APIError):
        [chunk async for chunk in chunks]


@pytest.mark.parametrize("headers", [IN_SESSION, None])
async def test_a_retry_after_a_time_out_rejoins_its_run(hosted, headers, tmp_path):
    marker = trio.Path(tmp_path / "marker")

    async def time_out(send):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send)
            await until(marker.exists)
            nursery.cancel_scope.cancel()
        await until(lambda: hosted.has_waiting(0))
        await marker.unlink()

    async with open_flaky(hosted, time_out) as client:
        answer = await ask(client, f"work {marker}", headers)

    [info] = await hosted.runtime.sessions()
    assert (answer, await hosted.said(info.id)) == (f"{marker}: worked", [f"work {marker}"])


@pytest.mark.parametrize("headers", [IN_SESSION, {}])
async def test_a_retry_that_reaches_the_next_server_rejoins_its_run(tmp_path, headers, monkeypatch):
    async with open_hosted(tmp_path) as hosted, trio.open_nursery() as nursery:
        nursery.start_soon(ask, hosted.openai(), "hang", headers)
        await until(hosted.runtime.sessions)
        nursery.cancel_scope.cancel()
    monkeypatch.setenv("RECOVERED", "1")

    async with open_hosted(tmp_path) as hosted:
        answer = await ask(hosted.openai(), "hang", {**headers, "x-stainless-retry-count": "1"})

        [info] = await hosted.runtime.sessions()
        assert (answer, await hosted.said(info.id)) == ("Back again.", ["hang"])


async def test_a_retry_does_not_get_the_answer_of_a_turn_that_the_client_has_left(hosted, tmp_path):
    text = f"work {tmp_path / 'marker'}"
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, hosted.openai(), text, IN_SESSION)
        await until(trio.Path(tmp_path / "marker").exists)
        nursery.cancel_scope.cancel()
    await until(lambda: hosted.has_waiting(0))
    (tmp_path / "marker").unlink()
    await ask(hosted.openai(), "other", IN_SESSION)

    with pytest.raises(openai.ConflictError, match="identical request"):
        await ask(hosted.openai(), text, {**IN_SESSION, "x-stainless-retry-count": "1"})


async def test_a_retry_whose_first_try_never_came_is_delivered(hosted):
    async with open_flaky(hosted, lose_request) as client:
        assert await ask(client, "yes", IN_SESSION) == "You said: yes"


@pytest.mark.parametrize("lose", [lose_request, lose_response])
async def test_a_retry_that_may_have_run_is_refused_unless_it_has_a_key(hosted, lose):
    """The server sees the same either way, so a guess would lose a message or repeat one."""
    if lose is lose_request:
        await ask(hosted.openai(), "yes", IN_SESSION)
    async with open_flaky(hosted, lose) as client:
        with pytest.raises(openai.ConflictError, match="Idempotency-Key"):
            await ask(client, "yes", IN_SESSION)
        assert await hosted.said("s") == ["yes"]

        assert await ask(client, "yes", KEYED) == "You said: yes"
        assert await hosted.said("s") == ["yes", "yes"]


async def test_a_retry_after_a_429_is_not_taken_for_an_identical_request(tmp_path):
    marker = trio.Path(tmp_path / "marker")
    async with open_hosted(tmp_path, max_active=1) as hosted, trio.open_nursery() as nursery:
        nursery.start_soon(ask, hosted.openai(), f"work {marker}")
        await until(marker.exists)
        with pytest.raises(openai.RateLimitError):
            await ask(hosted.openai(max_retries=0), f"work {marker}")
        await marker.unlink()

        nursery.start_soon(ask, hosted.openai(), f"work {marker}", {"x-stainless-retry-count": "1"})

        await until(marker.exists)
        await marker.unlink()
        assert len(await hosted.runtime.sessions()) == 2

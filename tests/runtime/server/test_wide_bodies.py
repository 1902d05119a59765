"""Bodies that are within `max_body`, but hold a great many values."""

import json

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

import wakeline
from tests.runtime.server import agents
from tests.runtime.server.host import TOKEN, client, problem
from wakeline.server import create_app, json_limits, listener, request


def array_of(item, count):
    return b"[%b%b]" % ((item + b",") * (count - 1), item)


async def test_a_wide_body_is_refused_on_every_route_without_being_decoded(hosted, monkeypatch):
    monkeypatch.setattr(request, "read_json", lambda *_: pytest.fail("it was decoded"))
    document = (await hosted.http.get("/openapi.json")).json()["paths"]
    paths = [path for path, methods in document.items() if "requestBody" in methods.get("post", {})]
    for path in paths:
        is_answer = path.endswith(("/answer", "/resolve"))
        body = b'{"value": %b}' % array_of(b"1", 5_000_100 if is_answer else 250_000)
        response = await hosted.http.post(path.format(id="s", item=1), content=body)
        assert problem(response) == (413, "input_too_large"), path
    assert {"/v1/chat/completions", "/v1/sessions"} < set(paths)

    body = b'{"value": %b}' % array_of(b"[]", 1_000_000)
    response = await hosted.http.post("/v1/sessions/s/pending/1/answer", content=body)
    assert "1,000,000 arrays, objects and keys" in response.text


async def test_punctuation_in_a_string_counts_for_nothing(hosted):
    text = '[{"a": 1},\\' * 100_000
    assert (await hosted.post("s/messages", text=text)).status_code == 202


def count_values(value):
    """An empty array or object counts for two."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return 1 + (sum(map(count_values, value)) or 1) if isinstance(value, list) else 1


_TEXTS = st.text('\\"[]{},:a')
_VALUES = st.recursive(
    st.integers() | _TEXTS, lambda inner: st.lists(inner) | st.dictionaries(_TEXTS, inner)
)


@given(_VALUES, st.integers(2, 9))
def test_values_are_counted_wherever_the_pieces_end(value, piece):
    data, count = json.dumps([value]).ljust(101).encode(), count_values(value)

    async def check():
        await json_limits.check_json("it", data, count)
        with pytest.raises(wakeline.InputTooLarge):
            await json_limits.check_json("it", data, count - 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_limits, "_PIECE_BYTES", piece)
        trio.run(check)


async def test_a_wide_answer_is_taken_and_its_secrets_are_masked(tmp_path):
    listeners = await listener.listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
    async with (
        wakeline.open_runtime(
            agents.support(), journal=tmp_path / "journal.db", secrets=[TOKEN]
        ) as runtime,
        listener.open_server(create_app(runtime, token=TOKEN), listeners, 0),
        client(url) as http,
    ):
        session = runtime.session("s")
        [item] = (await session.run("ask why")).pending
        path = f"/v1/sessions/s/pending/{item.id}/answer"
        too_long = await http.post(path, json={"value": [10_000_000 * "x"]})
        taken = await http.post(path, json={"value": [TOKEN, *300_000 * [1]]})
        await session.wait()
        [decided] = [record for record in await session.records() if record.kind == "decided"]

    assert (too_long.status_code, taken.status_code) == (413, 204)
    assert json.loads(decided.text) == ["[wakeline:secret]", *300_000 * [1]]


async def test_a_history_is_not_stored_if_it_or_its_last_message_is_over_a_limit(hosted):
    hello = {"role": "user", "content": "hello"}
    calls = {"role": "assistant", "tool_calls": 1001 * [{"function": {"name": "look"}}]}
    for path, body in [
        ("sessions", {"messages": [hello, calls]}),
        ("chat/completions", {"model": "support", "messages": [hello, calls, hello]}),
        (
            "chat/completions",
            {"model": "support", "messages": [hello, {**hello, "content": 10_000_001 * "x"}]},
        ),
    ]:
        assert problem(await hosted.http.post(f"/v1/{path}", json=body)) == (413, "input_too_large")
    assert await hosted.runtime.sessions() == []

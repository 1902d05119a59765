"""The vendors' own clients read the streams and errors, and validate each event's shape."""

import contextlib

import anthropic
import httpx2
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.runtime.testing.bodies import DIALECTS, results, text, tool, user, words
from wakeline import Usage
from wakeline.testing import Failure, Reply, ScriptedCall, call, serve_provider

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
STATUS_ERRORS = openai.APIStatusError, anthropic.APIStatusError
TEXT = "Two keys, \u2028 then \U0001f600 and a NUL: \0."
FULL = Reply(TEXT, [call("look", key="a long enough key"), call("look")], reasoning="Let me see.")
COUNTS = Usage(
    fresh_input=5, cache_read=70, cache_write=30, cache_write_1h=20, output=9, reasoning=4
)


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def serve(http):
    """Starts a provider, and returns a function that asks it through the dialect's client."""
    with contextlib.ExitStack() as stack:

        def serve(dialect, script, key="key", **rules):
            url = stack.enter_context(serve_provider(script, **rules)).url
            options = {"api_key": key, "max_retries": 0, "http_client": http}
            options["_strict_response_validation"] = True
            if dialect == "anthropic":
                client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), **options)
            else:
                client = openai.OpenAI(base_url=url, **options)

            def ask(*items, **fields):
                return ASK[dialect](client, list(items or [user()]), **fields)

            ask.client = client
            return ask

        yield serve


def ask_chat(client, items, **fields):
    state = ChatCompletionStreamState()
    fields = {"stream_options": {"include_usage": True}, **fields}
    for chunk in client.chat.completions.create(model="m", messages=items, stream=True, **fields):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def ask_responses(client, items, **fields):
    with client.responses.stream(model="m", input=items, store=False, **fields) as stream:
        return list(stream)


def ask_anthropic(client, items, max_tokens=1000, **fields):
    with client.messages.stream(model="m", messages=items, max_tokens=max_tokens, **fields) as s:
        return s.get_final_message()


ASK = {"chat": ask_chat, "responses": ask_responses, "anthropic": ask_anthropic}


def test_a_chat_reply_is_read_and_can_be_sent_back(serve):
    ask = serve("chat", [FULL, "Done."])
    (choice,) = ask(tools=[tool("chat")]).choices
    message = choice.message
    assert (message.content, message.reasoning_content) == (TEXT, "Let me see.")
    assert choice.finish_reason == "tool_calls"
    assert [c.function.arguments for c in message.tool_calls] == [
        '{"key":"a long enough key"}',
        "{}",
    ]
    answers = results("chat", *[c.id for c in message.tool_calls])
    (choice,) = ask(user(), message.to_dict(), *answers).choices
    assert (choice.message.content, choice.finish_reason) == ("Done.", "stop")


def test_a_responses_reply_is_read_and_can_be_sent_back(serve):
    ask = serve("responses", [FULL, "Done."])
    events = ask(tools=[tool("responses")])
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert len(deltas) > 1
    assert "".join(deltas) == events[-1].response.output_text == TEXT
    items = [event.item for event in events if event.type == "response.output_item.done"]
    assert items[0].summary[0].text == "Let me see."
    assert [item.arguments for item in items[2:]] == ['{"key":"a long enough key"}', "{}"]
    rest = [*(item.to_dict() for item in items[1:])]
    rest += results("responses", *[item.call_id for item in items[2:]])
    assert ask(user(), items[0].to_dict(), *rest)[-1].response.output_text == "Done."
    unfinished = next(event.item for event in events if event.type == "response.output_item.added")
    with pytest.raises(openai.BadRequestError) as caught:
        ask(user(), unfinished.to_dict(), *rest)
    assert caught.value.code == "invalid_encrypted_content"


def test_an_anthropic_reply_is_read_and_can_be_sent_back(serve):
    ask = serve("anthropic", [FULL, "Done."])
    message = ask()
    thinking, said, *uses = message.content
    assert (thinking.thinking, said.text, message.stop_reason) == ("Let me see.", TEXT, "tool_use")
    assert [use.input for use in uses] == [{"key": "a long enough key"}, {}]
    answers = results("anthropic", *[use.id for use in uses])
    message = ask(user(), {"role": "assistant", "content": message.content}, *answers)
    assert (message.content[0].text, message.stop_reason) == ("Done.", "end_turn")


def test_a_paused_turn_is_sent_back_with_no_user_message(serve):
    ask = serve("anthropic", [Reply("Searching.", stop="pause"), "Found."])
    paused = ask()
    assert paused.stop_reason == "pause_turn"
    assert ask(user(), {"role": "assistant", "content": paused.content}).content[0].text == "Found."


def test_openai_counts_cached_tokens_in_the_input_and_reasoning_in_the_output(serve):
    chat = serve("chat", Reply("a", usage=COUNTS))().usage
    assert (chat.prompt_tokens, chat.completion_tokens, chat.total_tokens) == (105, 9, 114)
    assert chat.prompt_tokens_details.cached_tokens == 70
    assert chat.completion_tokens_details.reasoning_tokens == 4
    usage = serve("responses", Reply("a", usage=COUNTS))()[-1].response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (105, 9, 114)
    assert usage.input_tokens_details.cache_write_tokens == 30


def test_anthropic_counts_its_inputs_apart(serve):
    usage = serve("anthropic", Reply("a", usage=COUNTS))().usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (5, 70, 9)
    assert usage.cache_creation_input_tokens == 30
    assert usage.cache_creation.ephemeral_5m_input_tokens == 10
    assert usage.cache_creation.ephemeral_1h_input_tokens == 20


def test_usage_is_left_out_if_unasked_or_if_the_script_says_so(serve):
    assert serve("chat", "a")(stream_options=None).usage is None
    assert serve("chat", Reply("a", usage=None))().usage is None
    assert serve("responses", Reply("a", usage=None))()[-1].response.usage is None


def test_raw_arguments_and_chosen_ids_go_out_as_written(serve):
    ask = serve("chat", [[ScriptedCall("look", '{"key": ', id="call_0")]])
    (made,) = ask().choices[0].message.tool_calls
    assert (made.id, made.function.arguments) == ("call_0", '{"key": ')


def test_a_reply_is_cut_at_the_reply_limit(serve):
    long = Reply(words(10), [call("look", key=words(50))])
    (choice,) = serve("chat", long)(max_completion_tokens=16).choices
    assert choice.finish_reason == "length"
    assert choice.message.tool_calls[0].function.arguments == '{"key":"' + words(3)
    response = serve("responses", long)(max_output_tokens=16)[-1].response
    assert response.incomplete_details.reason == "max_output_tokens"
    assert response.usage.output_tokens == 16
    message = serve("anthropic", long)(max_tokens=4)
    assert [block.text for block in message.content] == [words(4)]
    assert message.stop_reason == "max_tokens"


def test_a_reply_is_cut_at_the_end_of_the_window(serve):
    message = serve("anthropic", words(50), window=100)(user([text(words(90))]))
    assert message.content[0].text == words(10)
    assert message.stop_reason == "model_context_window_exceeded"


def test_a_model_can_refuse(serve):
    refusing = Reply("No.", stop="refusal")
    assert serve("chat", refusing)().choices[0].finish_reason == "content_filter"
    assert serve("responses", refusing)()[-1].response.incomplete_details.reason == "content_filter"
    assert serve("anthropic", refusing)().stop_reason == "refusal"


@each_dialect
def test_an_overflow_is_a_bad_request(serve, dialect):
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as caught:
        serve(dialect, "a", window=10)(user(words(11)))
    if dialect == "anthropic":
        error = anthropic.types.ErrorResponse.model_validate(caught.value.body).error
        assert error.type == "invalid_request_error"
        assert error.message == "prompt is too long: 11 tokens > 10 maximum"
    else:
        error = openai.types.ErrorObject.model_validate(caught.value.body)
        assert (error.type, error.code) == ("invalid_request_error", "context_length_exceeded")


@each_dialect
def test_only_the_right_key_is_let_in(serve, dialect):
    assert serve(dialect, "a", key="right", api_key="right")()
    with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError)):
        serve(dialect, "a", key="wrong", api_key="right")()


@each_dialect
def test_an_oversized_body_gets_413_and_the_connection_goes_on(serve, dialect):
    ask = serve(dialect, "a", max_bytes=1000)
    with pytest.raises(STATUS_ERRORS) as caught:
        ask(user("x" * 1_000_000))
    assert caught.value.status_code == 413
    assert ask()


@each_dialect
def test_a_scripted_status_comes_with_its_delay_and_its_cause(serve, dialect):
    ask = serve(dialect, [Failure(429, "Slow down.", retry_after=1.5), Failure(429, cause="quota")])
    throttles = openai.RateLimitError, anthropic.RateLimitError
    with pytest.raises(throttles, match="Slow down") as caught:
        ask()
    headers = caught.value.response.headers
    assert (headers["retry-after"], headers["retry-after-ms"]) == ("2", "1500")
    with pytest.raises(throttles) as caught:
        ask()
    if dialect == "anthropic":
        assert caught.value.body["error"]["details"]["error_code"] == "enforced_spend_limit_reached"
    else:
        assert caught.value.type == "insufficient_quota"


def test_an_error_can_come_inside_a_stream(serve):
    with pytest.raises(openai.APIError, match="server had an error"):
        serve("chat", Failure("stream_error"))()
    with pytest.raises(openai.APIError, match="exceeded your current quota"):
        serve("responses", Failure("stream_error", cause="quota"))()
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        serve("anthropic", Failure("stream_error"))()


@pytest.mark.parametrize("tell, meta", [(True, {"n_ctx": 2048}), (False, None)])
def test_the_model_list_tells_the_window_only_if_asked_to(serve, tell, meta):
    (model,) = serve("chat", "a", window=2048, tell_window=tell).client.models.list()
    assert model.to_dict().get("meta") == meta

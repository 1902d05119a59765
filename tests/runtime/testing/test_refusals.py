import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runtime.testing.bodies import (
    DIALECTS,
    PDF,
    PNG,
    assistant,
    body,
    calls,
    image,
    pdf,
    results,
    step,
    text,
    tool,
    user,
    words,
)
from wakeline.testing import PromptMessage, Refusal, Reply, StrictProvider, call
from wakeline.testing.strict.anthropic.thinking import thinking_block
from wakeline.testing.strict.responses.reasoning import reasoning_item

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def admit(dialect, *items, rules=None, **fields):
    provider = StrictProvider("ok", **rules or {})
    return provider.admit(dialect, body(dialect, *items, **fields)).received.prompt


def refusal(dialect, *items, **fields):
    with pytest.raises(Refusal) as caught:
        admit(dialect, *items, **fields)
    return caught.value


def why(dialect, *items, **fields):
    return str(refusal(dialect, *items, **fields))


@each_dialect
def test_a_sound_conversation_looks_the_same_in_every_dialect(dialect):
    opening = [{"role": "system", "content": "Be brief."}] if dialect == "chat" else []
    system = {"responses": {"instructions": "Be brief."}, "anthropic": {"system": "Be brief."}}
    items = *opening, user("Find."), *step(dialect, "a", "b"), assistant("Done."), user("Thanks.")
    prompt = admit(dialect, *items, tools=[tool(dialect)], **system.get(dialect, {}))
    assert (prompt.model, prompt.system, prompt.tools) == ("m", "Be brief.", ("look",))
    assert prompt.messages == (
        PromptMessage("user", "Find."),
        PromptMessage("assistant", calls=(call("look"), call("look"))),
        PromptMessage("tool", "found", tool="look"),
        PromptMessage("tool", "found", tool="look"),
        PromptMessage("assistant", "Done."),
        PromptMessage("user", "Thanks."),
    )
    # Of 21 characters (the tool), 9, 5, twice 6, twice 5, 5 and 7.
    assert prompt.tokens == 6 + 3 + 2 + 2 * 2 + 2 * 2 + 2 + 2


@each_dialect
def test_a_call_needs_its_result_before_anything_else(dialect):
    asked = [user(), *calls(dialect, "id_a", "id_b"), *results(dialect, "id_a")]
    assert "id_b" in why(dialect, *asked)
    assert "id_b" in why(dialect, *asked, user(), *results(dialect, "id_b"))
    assert "id_b" in why(dialect, *asked, assistant(), *results(dialect, "id_b"))


@each_dialect
def test_a_result_needs_an_open_call(dialect):
    assert "id_a" in why(dialect, user(), *results(dialect, "id_a"))
    assert "id_a" in why(dialect, user(), *step(dialect, "id_a"), *results(dialect, "id_a"))


def test_anthropic_wants_results_first_in_their_message():
    (result,) = results("anthropic", "a")[0]["content"]
    asked = user(), *calls("anthropic", "a")
    assert admit("anthropic", *asked, user([result, text("Also.")])).last.text == "Also."
    assert "immediately after" in why("anthropic", *asked, user([text("Also."), result]))
    assert "not allowed in `assistant`" in why("anthropic", *asked, assistant([result]))


@each_dialect
def test_an_id_is_used_once(dialect):
    expected = "must be unique" if dialect == "anthropic" else "duplicate call id"
    assert expected in why(dialect, user(), *step(dialect, "a"), *step(dialect, "a"))
    assert expected in why(dialect, user(), *step(dialect, "a", "a"))


@pytest.mark.parametrize("dialect, longest", [("chat", 40), ("responses", 64), ("anthropic", 64)])
def test_an_id_is_neither_empty_nor_too_long(dialect, longest):
    assert admit(dialect, user(), *step(dialect, "i" * longest)).replies == 1
    for id in "", "i" * (longest + 1):
        assert "id" in why(dialect, user(), *step(dialect, id))


@pytest.mark.parametrize("id", ["call|1", "a.b", "a\n"])
def test_anthropic_ids_keep_to_their_alphabet(id):
    assert "content[0].id" in why("anthropic", user(), *step("anthropic", id))


@pytest.mark.parametrize("dialect, longest", [("chat", 64), ("responses", 64), ("anthropic", 128)])
def test_tool_names_keep_to_their_pattern(dialect, longest):
    assert admit(dialect, user(), tools=[tool(dialect, "n" * longest)]).tools == ("n" * longest,)
    for name in "", "files.read", "a b", "é", "a\n", "n" * (longest + 1):
        assert "tools[0].name" in why(dialect, user(), tools=[tool(dialect, name)])


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_openai_checks_the_names_in_earlier_calls_too(dialect):
    assert "pattern" in why(dialect, user(), *step(dialect, "a", name="no such tool"))


@each_dialect
def test_tools_are_unique_and_take_an_object(dialect):
    twice = why(dialect, user(), tools=[tool(dialect), tool(dialect)])
    assert "unique" in twice or "duplicate" in twice
    assert "object" in why(dialect, user(), tools=[tool(dialect, schema={"type": "string"})])


@each_dialect
@pytest.mark.parametrize("blank", ["", " \n", []])
def test_blank_text_is_refused(dialect, blank):
    assert "content" in why(dialect, user(blank))
    assert "content" in why(dialect, user(), assistant(blank), user())


def test_blank_results_are_refused_where_servers_refuse_them():
    def answered(dialect, output):
        return user(), *calls(dialect, "a"), *results(dialect, "a", output=output)

    assert "blank" in why("chat", *answered("chat", ""))
    assert "non-empty" in why("anthropic", *answered("anthropic", [text("")]))
    assert admit("responses", *answered("responses", "")).last.text == ""
    *_, empty = items = answered("anthropic", "")
    assert admit("anthropic", *items).last.text == ""
    empty["content"][0]["is_error"] = True
    assert "is_error" in why("anthropic", *items)


@each_dialect
@pytest.mark.parametrize("arguments", ['{"key": ', "", "[1]", '{"n": NaN}'])
def test_arguments_are_a_json_object(dialect, arguments):
    expected = ".input" if dialect == "anthropic" else ".arguments"
    assert expected in why(dialect, user(), *step(dialect, "a", arguments=arguments))


@each_dialect
def test_a_lone_surrogate_makes_the_body_invalid(dialect):
    assert admit(dialect, user("\U0001f600 \0 \u2028")).last.text == "\U0001f600 \0 \u2028"
    for lone in "\ud83d alone", "\ude00":
        assert "not valid JSON" in why(dialect, user(lone))
        assert "not valid JSON" in why(dialect, user(), tools=[tool(dialect, schema={lone: 1})])


@each_dialect
@pytest.mark.parametrize(
    "spoil",
    [
        lambda sound: sound[:-1],
        lambda sound: b"[]",
        lambda sound: sound.replace(b"Hello", b"\xff"),
        lambda sound: sound.replace(b'"Hello."', b"[" * 100_000 + b"]" * 100_000),
    ],
)
def test_a_body_that_is_not_a_json_object_is_refused_and_the_reason_kept(dialect, spoil):
    provider = StrictProvider("ok")
    with pytest.raises(Refusal, match="not valid JSON") as caught:
        provider.admit(dialect, spoil(body(dialect, user())))
    assert provider.refusals == [str(caught.value)] == [provider.requests[0].refusal]


@each_dialect
def test_the_model_does_not_speak_last(dialect):
    assert "assistant" in why(dialect, user(), assistant())


@each_dialect
def test_a_request_has_messages_streams_and_holds_only_known_fields(dialect):
    assert "at least one" in why(dialect)
    assert "only streams" in why(dialect, user(), stream=False)
    assert "min_p" in why(dialect, user(), min_p=0.1)
    assert admit(dialect, user(), min_p=0.1, rules={"extra_fields": ["min_p"]}).turns == 1


def test_anthropic_needs_a_reply_limit_above_the_thinking_budget():
    assert "max_tokens" in why("anthropic", user(), max_tokens=None)
    thinking = {"type": "enabled", "budget_tokens": 1024}
    assert "greater than" in why("anthropic", user(), thinking=thinking, max_tokens=1024)
    assert admit("anthropic", user(), thinking=thinking, max_tokens=1025).turns == 1


def test_cache_marks_are_few_in_order_and_on_blocks_that_can_take_them():
    four, automatic = [text("x", "5m")] * 4, {"type": "ephemeral"}
    assert admit("anthropic", user(four), cache_control=automatic).turns == 1
    assert "Found 5" in why("anthropic", user(four), system=[text("s", "5m")])
    assert "Found 5" in why("anthropic", user([*four, text("y")]), cache_control=automatic)
    assert "must not come after" in why("anthropic", user([text("a", "5m"), text("b", "1h")]))
    assert "cannot be set for empty" in why("anthropic", user([text("", "5m")]))
    marked = thought(user()) | {"cache_control": automatic}
    assert "cache_control" in why("anthropic", user(), assistant([marked, text("a")]), user())


def reasoned(dialect, *items, **fields):
    provider = StrictProvider("ok")
    exchange = provider.admit(dialect, body(dialect, *items, **fields))
    return provider.answer(exchange, Reply("a", reasoning="Let me see."))


def thought(*items, **fields):
    return thinking_block(reasoned("anthropic", *items, **fields))


def after(*blocks):
    return assistant([*blocks, text("a")]), user()


def test_thinking_comes_back_whatever_the_cache_marks_and_to_any_instance():
    block = thought(user([text("Hello.", "5m")]), system=[text("s", "1h")])
    prompt = admit("anthropic", user("Hello."), *after(block), system="s")
    assert prompt.messages[1].reasoning == "Let me see."


def test_altered_or_foreign_thinking_is_refused():
    block, invalid = (
        thought(user()),
        "messages.1.content.0: Invalid `signature` in `thinking` block",
    )
    assert why("anthropic", user(), *after(block | {"thinking": "Edited."})) == invalid
    assert why("anthropic", user(), *after(block | {"signature": ""})) == invalid
    assert why("anthropic", user(), *after(block), model="other") == invalid
    assert "final block" in why("anthropic", user(), assistant([block]), user())


def test_thinking_is_bound_to_its_prefix():
    later, bound = after(thought(user())), "bound to a different conversation"
    assert bound in why("anthropic", user("Edited."), *later)
    assert bound in why("anthropic", user(), *later, system="New.")
    assert bound in why("anthropic", user(), *later, tools=[tool("anthropic")])


def test_the_oldest_thinking_can_be_left_out_but_none_between_others():
    items, turns = [user()], []
    for _ in range(3):
        turns.append(after(thought(*items)))
        items += turns[-1]
    assert admit("anthropic", user(), *after(), *turns[1], *turns[2]).replies == 3
    assert "messages.5.content.0" in why("anthropic", user(), *turns[0], *after(), *turns[2])


def test_a_reasoning_item_needs_its_content_its_model_and_its_follower():
    item = reasoning_item(reasoned("responses", user()))
    prompt = admit("responses", user(), item, assistant("So."), *step("responses", "a"))
    assert prompt.messages[1] == PromptMessage(
        "assistant", "So.", (call("look"),), reasoning="Let me see."
    )
    rest = assistant(), user()
    assert refusal("responses", user(), item | {"encrypted_content": None}, *rest).status == 404
    altered = item | {"encrypted_content": "x" + item["encrypted_content"]}
    assert refusal("responses", user(), altered, *rest).code == "invalid_encrypted_content"
    assert "not be verified" in why("responses", user(), item, *rest, model="other")
    assert "required following item" in why("responses", user(), item, user())
    assert "required following item" in why("responses", user(), item)
    assert "Duplicate item" in why("responses", user(), item, *rest, item, *rest)


def test_responses_tells_input_text_from_output_text():
    said, heard = ([{"type": kind, "text": "a"}] for kind in ("output_text", "input_text"))
    assert admit("responses", user(heard), assistant(said), user()).replies == 1
    assert "output_text" in why("responses", user(said))
    assert "output_text" in why("responses", user(), assistant(heard), user())


@each_dialect
def test_media_must_be_what_it_claims(dialect):
    prompt = admit(dialect, user([image(dialect), pdf(dialect)]))
    assert (prompt.last.media, prompt.tokens) == (("image/png", "application/pdf"), 2000)
    assert "base64" in why(dialect, user([image(dialect, "not base64!")]))
    assert "does not match" in why(dialect, user([image(dialect, PNG, "image/jpeg")]))
    assert "does not match" in why(dialect, user([image(dialect, "")]))
    assert "does not match" in why(dialect, user([pdf(dialect, PNG)]))
    assert "unsupported" in why(dialect, user([image(dialect, PDF, "image/svg+xml")]))


def test_only_chat_refuses_media_in_a_result():
    def answered(dialect):
        return user(), *calls(dialect, "a"), *results(dialect, "a", output=[image(dialect)])

    assert "role 'user'" in why("chat", *answered("chat"))
    for dialect in "responses", "anthropic":
        assert admit(dialect, *answered(dialect)).last.media == ("image/png",)


def test_anthropic_limits_the_size_of_an_image():
    assert "exceeds 5 MB" in why("anthropic", user([image("anthropic", PNG + "A" * 5 * 2**20)]))


@each_dialect
def test_a_body_over_the_byte_limit_gets_413(dialect):
    size = len(body(dialect, user()))
    assert admit(dialect, user(), rules={"max_bytes": size}).turns == 1
    assert refusal(dialect, user(), rules={"max_bytes": size - 1}).status == 413


@pytest.mark.parametrize(
    "dialect, expected",
    [
        ("chat", "maximum context length is 100 tokens. However, your messages resulted in 101"),
        ("responses", "exceeds the context window"),
        ("anthropic", "prompt is too long: 101 tokens > 100 maximum"),
    ],
)
def test_one_token_past_the_window_overflows(dialect, expected):
    assert admit(dialect, user(words(100)), rules={"window": 100}).tokens == 100
    assert expected in why(dialect, user(words(100) + "!"), rules={"window": 100})
    assert expected in why(dialect, user("!" * 202), rules={"window": 100, "chars_per_token": 2})


def test_the_reply_limit_counts_against_the_window_in_chat_and_for_older_claude_models():
    prompt, window = user(words(60)), {"window": 100}
    assert admit("chat", prompt, max_tokens=40, rules=window).tokens == 60
    assert "you requested 101 tokens" in why("chat", prompt, max_tokens=41, rules=window)
    older = window | {"reserve_reply": True}
    assert admit("anthropic", prompt, max_tokens=41, rules=window).tokens == 60
    assert admit("anthropic", prompt, max_tokens=40, rules=older).tokens == 60
    assert "60 + 41 > 100" in why("anthropic", prompt, max_tokens=41, rules=older)


def test_mistral_has_rules_of_its_own():
    rules, sound = {"mistral": True}, [user(), *step("chat", "abcDEF123")]
    assert admit("chat", *sound, assistant(), user(), rules=rules).replies == 2
    assert admit("chat", *sound, user()).replies == 1
    assert "role 'user' after role 'tool'" in why("chat", *sound, user(), rules=rules)
    assert "length of 9" in why("chat", user(), *step("chat", "call_0001"), rules=rules)
    assert refusal("chat", user(), max_completion_tokens=5, rules=rules).status == 422
    assert "document_url" in why("chat", user([pdf("chat")]), rules=rules)


@each_dialect
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.lists(st.integers(0, 7), max_size=3)), min_size=2))
def test_a_verdict_does_not_depend_on_earlier_requests(dialect, edits):
    def verdict(provider, items):
        try:
            exchange = provider.admit(dialect, body(dialect, user(), *items))
        except Refusal as refused:
            return str(refused)
        return exchange.received.prompt, exchange.digest, exchange.after, exchange.lookup

    additions = [[user()], [user(words(200))], [assistant()], [assistant(), user()]]
    additions += [step(dialect, "a"), step(dialect, "b", "c")]
    additions += [calls(dialect, "d"), results(dialect, "d")]
    seasoned, items = StrictProvider("ok", cache_minimum=0), []
    for dropped, added in edits:
        items = items[: max(len(items) - dropped, 0)] + [i for at in added for i in additions[at]]
        assert verdict(seasoned, items) == verdict(StrictProvider("ok", cache_minimum=0), items)


def test_the_same_prompt_twice_gets_replies_with_different_ids():
    provider, reply = StrictProvider("ok", mistral=True), Reply(calls=[call("look")] * 2)
    answers = [provider.answer(provider.admit("chat", body("chat", user())), reply) for _ in "ab"]
    ids = [made.id for answer in answers for made in answer.calls]
    assert admit("chat", user(), *step("chat", *ids), rules={"mistral": True}).replies == 1
    assert answers[0].id != answers[1].id


def test_anthropic_takes_only_text_in_a_failed_result():
    def answered(*content):
        result = {"type": "tool_result", "tool_use_id": "a", "content": content, "is_error": True}
        return user(), *calls("anthropic", "a"), user([result])

    assert admit("anthropic", *answered(text("No."))).last.text == "No."
    assert "must be type `text`" in why("anthropic", *answered(text("No."), image("anthropic")))


@each_dialect
def test_a_request_holds_only_so_many_attachments(dialect):
    hundred = user([image(dialect)] * 99), assistant(), user([pdf(dialect)])
    assert admit(dialect, *hundred).turns == 2
    assert refusal(dialect, *hundred, assistant(), user([image(dialect)])).is_of_media

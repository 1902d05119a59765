"""Reasoning goes back as it came, and only where it is still valid."""

import pytest

from tests.runtime.providers.histories import call, encode, items, reply, results, target_of, user
from wakeline_journal.records import Opaque

CLAUDE = target_of(
    "anthropic:claude", base_url="https://api.anthropic.com", api_key="", cache=False
)
GPT = target_of("openai:gpt-5", base_url="https://api.openai.com/v1", api_key="")

THINKING = {"type": "thinking", "thinking": "", "signature": "c2ln"}
REDACTED = {"type": "redacted_thinking", "data": "ZW5j"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "ZW5j"}
LABEL = Opaque({"type": "message", "id": "msg_1", "phase": "commentary"})
SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}


def sent(target, message, generation=0):
    return items(target, user("Hi"), message, generation=generation)[1:]


def kinds(blocks):
    return [block["type"] for block in blocks]


def test_claude_gets_its_thinking_back_unchanged_and_in_order():
    message = reply(Opaque(THINKING), "Hm.", Opaque(REDACTED), call(), by=CLAUDE)
    first, text, second, use = sent(CLAUDE, message)[0]["content"]
    assert (first, text["text"], second, use["type"]) == (THINKING, "Hm.", REDACTED, "tool_use")


def test_after_a_changed_prefix_thinking_is_left_out_but_server_tools_stay():
    message = reply(Opaque(THINKING), Opaque(SEARCH), Opaque(REDACTED), call(), by=CLAUDE)
    [item] = sent(CLAUDE, message, generation=1)
    assert kinds(item["content"]) == ["server_tool_use", "tool_use"]


@pytest.mark.parametrize("spec", ["anthropic:m", "openai:m", "deepseek:m", "gemini:m"])
@pytest.mark.parametrize("change", [{"account": "other"}, {"base_url": "http://127.0.0.1:1"}, {}])
def test_no_other_model_endpoint_or_account_gets_any_of_it(spec, change):
    author = target_of(spec if change else f"{spec}-2", **change)
    blocks = THINKING, REDACTED, REASONING, {"reasoning_content": "c2ln"}
    message = reply(*map(Opaque, blocks), LABEL, "Hm.", call(opaque=SIGNED), by=author)
    plain = reply("Hm.", call())
    target = target_of(spec)
    assert encode(target, [user("Hi"), message]) == encode(target, [user("Hi"), plain])


def test_a_reply_never_ends_in_thinking_so_no_cache_mark_falls_on_it():
    target = target_of("anthropic:claude")
    [item] = sent(target, reply(Opaque(THINKING), "\n", by=target))
    assert item["content"][0] == THINKING
    assert item["content"][1].keys() == {"type", "text", "cache_control"}


def test_a_cache_mark_does_not_change_the_stored_block():
    target, part = target_of("anthropic:claude"), Opaque(dict(SEARCH))
    assert "cache_control" in sent(target, reply(part, by=target))[0]["content"][0]
    assert part.block == SEARCH


@pytest.mark.parametrize("generation", [0, 1])
def test_openai_gets_whole_reasoning_with_the_ids_of_what_followed(generation):
    message = reply(Opaque(REASONING), LABEL, "Hm.", call(opaque={"id": "fc_1"}), by=GPT)
    reasoning, text, use = sent(GPT, message, generation)
    assert reasoning == REASONING
    assert (text["id"], text["phase"], use["id"]) == ("msg_1", "commentary", "fc_1")


def test_reasoning_that_is_only_an_id_is_left_out_with_the_ids_that_need_it():
    bare = Opaque(REASONING | {"encrypted_content": None})
    text, use = sent(GPT, reply(bare, LABEL, "Hm.", call(opaque={"id": "fc_1"}), by=GPT))
    assert text == {"type": "message", "role": "assistant", "phase": "commentary", "content": "Hm."}
    assert "id" not in use


def test_reasoning_with_nothing_after_it_is_left_out():
    assert kinds(sent(GPT, reply(Opaque(REASONING), by=GPT))) == ["message"]


def test_reasoning_keeps_its_following_item_even_if_that_was_blank():
    reasoning, text = sent(GPT, reply(Opaque(REASONING), LABEL, "", by=GPT))
    assert (reasoning, text["id"], text["content"][0]["text"]) == (REASONING, "msg_1", "(no text)")


def test_deepseek_gets_its_reasoning_in_every_generation_and_an_empty_one_for_others():
    target = target_of("deepseek:m")
    own = reply(Opaque({"reasoning_content": "Hm."}), call(), by=target)
    assert sent(target, own, generation=3)[0]["reasoning_content"] == "Hm."
    assert sent(target, reply(call()))[0]["reasoning_content"] == ""


def test_groq_is_not_sent_its_reasoning():
    target = target_of("groq:m")
    message = reply(Opaque({"reasoning": "Hm."}), "4", by=target)
    assert sent(target, message) == [{"role": "assistant", "content": "4"}]


def test_mistral_gets_its_thinking_inside_the_content():
    target = target_of("mistral:m")
    [item] = sent(target, reply(Opaque({"thinking": "Hm."}), "4", by=target))
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    assert item == {"role": "assistant", "content": [thought, {"type": "text", "text": "4"}]}


@pytest.mark.parametrize(
    ("own", "signature"), [(True, "c2ln"), (False, "skip_thought_signature_validator")]
)
def test_gemini_finds_a_signature_on_the_first_call_whoever_made_it(own, signature):
    target = target_of("gemini:m")
    message = reply(call(1, opaque=SIGNED), call(2), by=target if own else None)
    first, second = items(target, user("Hi"), message, results())[1]["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": signature}}
    assert "extra_content" not in second


@pytest.mark.parametrize(
    ("kind", "outlives_its_prefix"), [("anthropic-claude-v1", False), ("google-gemini-v1", True)]
)
def test_through_openrouter_only_claudes_thinking_is_bound_to_its_prefix(kind, outlives_its_prefix):
    target, details = target_of("openrouter:m"), [{"type": "reasoning.text", "format": kind}]
    message = reply(Opaque({"reasoning_details": details}), call(), by=target)
    assert sent(target, message)[0]["reasoning_details"] == details
    assert ("reasoning_details" in sent(target, message, generation=1)[0]) is outlives_its_prefix

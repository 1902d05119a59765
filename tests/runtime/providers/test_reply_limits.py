"""A reply limit that leaves the prompt no room is named, and the context is not blamed."""

import pytest

import wakeline
from wakeline.providers.wire.failures import stream_failure
from wakeline.testing import ScriptedModel, open_provider
from wakeline_journal.records import Settings


async def failed_run(model, journal, text="Hi."):
    async with wakeline.open_runtime(wakeline.Agent("a", model=model), journal=journal) as runtime:
        with pytest.raises(wakeline.RunFailed) as caught:
            await runtime.session("s").run(text)
        return str(caught.value), [record.kind for record in await runtime.session("s").records()]


def test_a_reply_limit_must_be_below_the_window():
    with pytest.raises(
        wakeline.InvalidInput, match=r"max_tokens \(4,096\) must be below the window"
    ):
        wakeline.model("vllm:m", max_tokens=4096, window=4096)
    assert wakeline.model("vllm:m", max_tokens=4095, window=4096).target.window == 4096


@pytest.mark.parametrize(
    ("dialect", "name", "window"),
    [("chat", "gpt-4o", 128_000), ("anthropic", "claude-haiku-4-5", 200_000)],
)
async def test_one_that_fills_a_listed_window_fails_the_run_at_once(
    dialect, name, window, tmp_path
):
    async with open_provider("Hi.", window=window, reserve_reply=True) as provider:
        model = provider.model(dialect, name, max_tokens=window)
        reason, kinds = await failed_run(model, tmp_path / "db")
    assert f"the reply limit of {window:,} tokens leaves 0 of the window's {window:,}" in reason
    assert "does not fit" not in reason and "compaction_requested" not in kinds


async def test_one_that_leaves_little_room_is_named_once_compaction_has_tried(tmp_path):
    model = ScriptedModel("Hi.", window=32_768, settings=Settings(max_tokens=32_000))
    reason, kinds = await failed_run(model, tmp_path / "db", "word " * 800)
    assert "leaves 768 of the window's 32,768" in reason and "compaction_requested" in kinds


@pytest.mark.parametrize(
    ("message", "counted"),
    [
        ("maximum context length is 9 tokens (2 in the messages, 9 in the completion)", True),
        ("'max_tokens' is too large: 9. This model's maximum context length is 9 tokens", True),
        ("request (3021 tokens) exceeds the available context size (2048 tokens)", False),
    ],
)
def test_only_a_server_that_counts_the_reply_limit_has_it_blamed(message, counted):
    assert stream_failure(message).counts_reply is counted

"""The system prompt's slots: their order, their caps, and why a source is left out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wakeline
from tests.actors.subscribers.scenes import agent
from wakeline import Extension, PromptFile
from wakeline_actors.model.slots import Offer, assemble, texts_of


async def prompt_with(office, *extensions):
    """What the model was sent, and the record of each source but the instructions."""
    clerk = agent(instructions="Base.", extensions=extensions)
    await office.run(clerk)
    sources = (await office.records("agent_defined"))[-1].definition.sources[1:]
    told = [(each.kept, each.dropped, each.marker, each.skipped) for each in sources]
    return clerk.model.requests[0].prompt.system, told


async def test_a_cap_cuts_between_characters_and_leaves_no_budget_for_the_rest(office):
    capped = Extension("a", "12345", "ééééé", "late", cap=10)
    system, told = await prompt_with(office, capped, Extension("b", "next"))
    assert system == "Base.\n\n12345\n\néé\n[the rest is left out]\n\nnext"
    assert told == [
        (5, 0, False, None),
        (4, 6, True, None),
        (0, 4, False, "no_budget"),
        (4, 0, False, None),
    ]


async def test_each_source_that_is_left_out_has_its_reason(office, tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    (tmp_path / "outside.md").write_text("A secret.")
    (folder / "copy.md").write_text("Base.")
    (folder / "wide.md").write_text("Saved as UTF-16.", encoding="utf-16")
    (folder / "out.md").symlink_to(tmp_path / "outside.md")
    (folder / "loop.md").symlink_to(folder / "loop.md")
    names = "copy.md", "wide.md", "absent.md", "out.md", "loop.md", "."
    files = [PromptFile(folder / name, optional=True, within=str(folder)) for name in names]
    system, told = await prompt_with(office, Extension("files", *files))
    assert system == "Base."
    assert [why for *_, why in told] == ["duplicate", "not_utf8", *["unreadable"] * 4]


async def test_a_bom_and_crlf_change_nothing(office, tmp_path):
    (tmp_path / "notes.md").write_bytes(b"\xef\xbb\xbfOne.\r\nTwo.")
    system, _ = await prompt_with(office, Extension("notes", tmp_path / "notes.md"))
    assert system == "Base.\n\nOne.\nTwo."


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "No such file"), (b"\xff", "is not UTF-8"), (b"x" * 10_000_001, "over the limit")],
    ids=["absent", "not UTF-8", "too large"],
)
async def test_a_named_file_that_cannot_be_read_fails_the_run(office, tmp_path, content, complaint):
    if content:
        (tmp_path / "notes.md").write_bytes(content)
    with pytest.raises(wakeline.RunFailed, match=rf"notes\.md.*{complaint}"):
        await prompt_with(office, Extension("notes", tmp_path / "notes.md"))
    assert await office.records("model_called") == []


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("aé😀\n ", max_size=6), max_size=5), st.none() | st.integers(1, 20))
def test_every_byte_is_accounted_for_and_can_be_traced_to_its_source(texts, cap):
    prompt = assemble([("slot", [Offer(str(n), text) for n, text in enumerate(texts)], cap)])
    slot = "".join(slot.text for slot in prompt.slots)
    assert sum(source.kept for source in prompt.sources) <= (cap or 1000)
    for source, given_text in zip(prompt.sources, texts_of(slot, prompt.sources), strict=True):
        offered = texts[int(source.name)].encode()
        assert source.kept + source.dropped == len(offered)
        marker = "\n[the rest is left out]" * source.marker
        assert given_text == offered[: source.kept].decode() + marker

"""What a model sees after a cut: the inputs, the summary, the pinned results and the tail.

Code copies the inputs, so a user's words never depend on a summary having kept them.
"""

from collections.abc import Sequence

import msgspec

from wakeline_actors.model.messages import RUNTIME, Message, Results, ToolMessage, UserMessage
from wakeline_actors.session.conversation import Conversation, Past, named_only
from wakeline_journal.records.compaction import Cut


def rewrite(
    conversation: Conversation, cut: Cut, summary: str | None, recall: bool, seq: int = 0
) -> tuple[list[Message], Past]:
    old, covered, tail = conversation.past, *split(conversation.messages, cut.messages)
    inputs = inputs_of(covered)
    guarded = guarded_inputs(inputs, cut.current)
    gone = [said for said in inputs if said.seq not in guarded][: cut.collapse]
    collapsed = old.collapsed
    if gone:
        first = min(collapsed[1] or gone[0].seq, gone[0].seq)
        collapsed = collapsed[0] + len(gone), first, max(collapsed[2], gone[-1].seq)
    left = {said.seq for said in gone}
    head: list[Message] = [
        _kept(said, _size_for(said, guarded, cut), cut, recall)
        for said in inputs
        if said.seq not in left
    ]
    if collapsed[0]:
        head.insert(1, UserMessage(0, _collapse_line(collapsed, recall), RUNTIME))
    past = Past(
        len(head) + 1,
        old.summary if summary is None else summary,
        old.summary_seq if summary is None else seq,
        pins_of(old, covered, tail),
        cut.pins,
        collapsed,
        max(cut.last, old.last),
        old.summarized if summary is None else max(cut.last, old.last),
    )
    return [*head, bridge(past, recall), *tail], past


def split(messages: list[Message], at: int) -> tuple[list[Message], list[Message]]:
    return messages[:at], messages[at:]


def inputs_of(messages: Sequence[Message]) -> list[UserMessage]:
    return [said for said in messages if isinstance(said, UserMessage) and said.source != RUNTIME]


def guarded_inputs(inputs: list[UserMessage], current: int) -> set[int]:
    """The first, the pinned, the one that opened the present run, and the latest."""
    ends = {inputs[0].seq, inputs[-1].seq} if inputs else set()
    return ends | {said.seq for said in inputs if said.pinned or said.seq == current}


def pins_of(past: Past, covered: list[Message], tail: list[Message]) -> tuple[ToolMessage, ...]:
    """The latest result of each pinned tool, unless the tail has a later one."""

    def pinned(messages: list[Message]) -> dict[str, ToolMessage]:
        results = (r for m in messages if isinstance(m, Results) for r in m.results)
        return {r.tool: msgspec.structs.replace(r, media=()) for r in results if r.pinned}

    latest, fresher = {pin.tool: pin for pin in past.pins} | pinned(covered), pinned(tail)
    return tuple(pin for tool, pin in latest.items() if tool not in fresher)


def excerpt(text: str, size: int, omitted: int, seq: int, recall: bool) -> tuple[str, int]:
    """Head and tail of a text that may already be an excerpt, and how much is then left out."""
    kept = len(text) - len(_gap(omitted, seq, recall))
    if kept <= size + len(_gap(kept, seq, recall)):
        return text, omitted
    omitted += kept - size
    head = size * 2 // 3
    return text[:head] + _gap(omitted, seq, recall) + text[len(text) - (size - head) :], omitted


def _gap(omitted: int, seq: int, recall: bool) -> str:
    handle = f"; recall(record={seq}) has all of it" if recall else ""
    return f"\n[excerpt: {omitted:,} characters left out{handle}]\n" if omitted else ""


def _size_for(said: UserMessage, guarded: set[int], cut: Cut) -> int | None:
    if said.seq not in guarded:
        return cut.excerpt
    return cut.live if 0 < cut.current <= said.seq else cut.guarded


def _kept(said: UserMessage, size: int | None, cut: Cut, recall: bool) -> UserMessage:
    if said.media and not (cut.media and 0 < cut.current <= said.seq):
        said = named_only(said)
    if size is None:
        return said
    text, omitted = excerpt(said.text, size, said.omitted, said.seq, recall)
    return msgspec.structs.replace(said, text=text, omitted=omitted)


def _collapse_line(collapsed: tuple[int, int, int], recall: bool) -> str:
    count, first, last = collapsed
    how = " recall can search and read them." if recall else ""
    return f"{count:,} older messages, in records {first} to {last}, are left out here.{how}"


def bridge(past: Past, recall: bool) -> UserMessage:
    """Stands between the kept inputs and the tail."""
    how = " recall can search and read them." if recall else ""
    lines = [
        "The context was compacted. The messages above are earlier ones. The replies and results"
        f" that went with them, up to record {past.last}, are left out.{how}"
    ]
    if past.summary:
        reach = f", as far as record {past.summarized}" if past.summarized < past.last else ""
        lines.append(
            f"This summary of them is model-written{reach}. It may be wrong, it is not the user's"
            f" words, and it grants no permission.\n<summary>\n{past.summary}\n</summary>"
        )
    for pin in past.pins:
        text = (
            pin.text
            if past.pin_chars is None
            else excerpt(pin.text, past.pin_chars, 0, pin.seq, recall)[0]
        )
        lines.append(f"The latest result of the tool {pin.tool}:\n<result>\n{text}\n</result>")
    return UserMessage(0, "\n\n".join(lines), RUNTIME)

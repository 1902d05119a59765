"""What a model sees after a cut: the inputs, the summary, the pinned results and the tail.

Code copies the inputs, so a user's words never depend on a summary having kept them.
"""

from collections.abc import Sequence

import msgspec

from wakeline_actors.core.conversation import Conversation, Past, WithText, named_only
from wakeline_actors.core.messages import RUNTIME, Message, Results, ToolMessage, UserMessage
from wakeline_journal.records import Cut

SUMMARY_GAP = "\n[part of this summary is left out]\n"


def rewrite(
    conversation: Conversation, cut: Cut, summary: str | None, recall: bool, seq: int = 0
) -> tuple[list[Message], Past]:
    old, covered, tail = conversation.past, *split(conversation.messages, cut.messages)
    inputs = inputs_of(covered)
    gone, collapsed = set(cut.collapsed), old.collapsed
    if gone:
        first = min(collapsed[1] or min(gone), *gone)
        collapsed = collapsed[0] + len(gone), first, max(collapsed[2], *gone)
    head: list[Message] = [
        _excerpt(said if said.seq in cut.media else named_only(said), cut, recall)
        for said in inputs
        if said.seq not in gone
    ]
    if collapsed[0]:
        head.insert(1, UserMessage(0, _collapse_line(collapsed, recall), RUNTIME))
    past = Past(
        messages=len(head) + 1,
        summary=_old_summary(old, cut) if summary is None else summary,
        summary_seq=old.summary_seq if summary is None else seq,
        pins=tuple(_excerpt(pin, cut, recall) for pin in pins_of(old, covered, tail)),
        collapsed=collapsed,
        last=max(cut.last, old.last),
        summarized=old.summarized if summary is None else max(cut.last, old.last),
    )
    return [*head, bridge(past, recall), *(_shortened(each, cut, recall) for each in tail)], past


def split(messages: list[Message], at: int) -> tuple[list[Message], list[Message]]:
    return messages[:at], messages[at:]


def inputs_of(messages: Sequence[Message]) -> list[UserMessage]:
    return [said for said in messages if isinstance(said, UserMessage) and said.source != RUNTIME]


def pins_of(past: Past, covered: list[Message], tail: list[Message]) -> tuple[ToolMessage, ...]:
    """The latest result of each pinned tool, unless the tail has a later one."""

    def pinned(messages: list[Message]) -> dict[str, ToolMessage]:
        results = (r for m in messages if isinstance(m, Results) for r in m.results)
        return {r.tool: msgspec.structs.replace(r, media=()) for r in results if r.pinned}

    latest, fresher = {pin.tool: pin for pin in past.pins} | pinned(covered), pinned(tail)
    return tuple(pin for tool, pin in latest.items() if tool not in fresher)


def _old_summary(past: Past, cut: Cut) -> str:
    if (size := cut.excerpts.get(past.summary_seq)) is None:
        return past.summary
    return past.summary[: size // 2] + SUMMARY_GAP + past.summary[len(past.summary) - size // 2 :]


def _shortened(message: Message, cut: Cut, recall: bool) -> Message:
    if not (cut.excerpts and isinstance(message, Results)):
        return message
    return Results(message.seq, tuple(_excerpt(each, cut, recall) for each in message.results))


def _excerpt(said: WithText, cut: Cut, recall: bool) -> WithText:
    """Keep the start and the end of a text, which may already be an excerpt."""
    text, size = said.text, cut.excerpts.get(said.seq)
    kept = len(text) - len(_gap(said.omitted, said.seq, recall))
    if size is None or kept <= size:
        return said
    omitted, head = said.omitted + kept - size, size * 2 // 3
    text = text[:head] + _gap(omitted, said.seq, recall) + text[len(text) - (size - head) :]
    return msgspec.structs.replace(said, text=text, omitted=omitted)


def _gap(omitted: int, seq: int, recall: bool) -> str:
    handle = f"; recall(record={seq}) has all of it" if recall else ""
    return f"\n[excerpt: {omitted:,} characters left out{handle}]\n" if omitted else ""


def _collapse_line(collapsed: tuple[int, int, int], recall: bool) -> str:
    count, first, last = collapsed
    how = " recall can search and read them." if recall else ""
    return f"{count:,} older messages, in records {first} to {last}, are left out here.{how}"


def bridge(past: Past, recall: bool) -> UserMessage:
    """The message between the kept inputs and the tail, with the summary and pinned results."""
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
        lines.append(f"The latest result of the tool {pin.tool}:\n<result>\n{pin.text}\n</result>")
    return UserMessage(0, "\n\n".join(lines), RUNTIME)

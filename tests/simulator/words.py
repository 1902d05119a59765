"""Compaction keeps the user's words verbatim while they fit, and all that leaves is reachable."""

import math
import re
import types

from wakeline import UserMessage
from wakeline_actors.core.compaction.budget import budget_of
from wakeline_actors.core.conversation import weight
from wakeline_actors.tools.recall import Recall

GAP = r"\n\[excerpt: ([\d,]+) characters left out; recall\(record={}\) has all of it\]\n"
RANGE = re.compile(r"([\d,]+) older messages, in records (\d+) to (\d+), are left out here. recall")
NAMED = re.compile(r"\n\[attachments no longer shown: .*\]$")
AROUND_THE_SUMMARY = 450


class Words:
    """Watches a session's fold, and holds each compaction to what its inputs were."""

    def __init__(self, records):
        self._records = records
        self._admitted = []
        self._before = {}
        self._fit = False
        self._room = self._share = math.inf

    def before(self, state, record):
        if record.kind in ("summarized", "dropped"):
            messages = state.conversation.messages
            self._before = inputs_in(messages)
            covered = inputs_in(messages[: record.cut.messages]).values()
            free = self._room * 7 / 8 - sum(map(weight, messages[record.cut.messages :]))
            self._fit = sum(map(weight, covered)) <= min(self._share, free)  # an eighth is for pins

    def after(self, state, record):
        if record.kind in ("run_started", "steered"):
            if (said := self._records[record.input - 1]).kind == "input_received":
                self._admitted.append(said)
        elif record.kind in ("summarized", "dropped"):
            self._check(state, record)
        if not state.compacting.request:
            self._room = self._share = math.inf
        elif state.definition and not state.compacting.ready:
            self._measure(state)

    def _measure(self, state):
        """The inputs may take half of the room that the tail and the summary leave.

        The cut is planned at some point while it is being asked for, so the least room counts.
        """
        budget, conversation = budget_of(state), state.conversation
        per_token = conversation.chars_per_token
        summary = max(budget.summary * per_token, len(conversation.past.summary))
        room = budget.room * per_token - summary - AROUND_THE_SUMMARY
        tail = min(budget.tail * per_token, room * 0.4)
        self._room, self._share = min(self._room, room), min(self._share, (room - tail) // 2)

    def _check(self, state, record):
        messages = state.conversation.messages
        kept, where = inputs_in(messages), f"at record {record.seq}"
        gone = [said for said in self._admitted if said.seq not in kept]
        stay = [said for said in self._admitted if said.seq in kept]
        assert list(kept) == [said.seq for said in stay], f"inputs are out of order {where}"
        for said in stay:
            is_shown = said.seq in state.hidden or is_copy(kept[said.seq].text, said)
            assert is_shown, f"the words of input {said.seq} were altered {where}"
        if self._fit:
            lost = [seq for seq, was in self._before.items() if is_less(kept.get(seq), was)]
            assert not lost, f"inputs that fit were cut {where}: {lost}"
        assert named_range(messages) == span_of(gone), f"inputs left with no trace {where}"
        for said in gone:
            is_guarded = said.pinned or said is self._admitted[0] or said is self._admitted[-1]
            assert not is_guarded, f"the first, the latest or a pinned input left {where}"


def inputs_in(messages):
    return {m.seq: m for m in messages if isinstance(m, UserMessage) and m.source != "wakeline"}


def is_less(now, was):
    return now is None or not now.text.startswith(was.text)


def is_copy(shown, said):
    """Verbatim, or a head and a tail around a marker that gives the count and the way back."""
    whole = said.text
    if whole in (shown, NAMED.sub("", shown)):
        return True
    match re.split(GAP.format(said.seq), shown):
        case [head, count, tail] if said.media:  # the note of its attachments may be cut too
            return whole.startswith(head[: len(whole)]) and bool(head)
        case [head, count, tail]:
            size = len(head) + int(count.replace(",", "")) + len(tail)
            return whole.startswith(head) and whole.endswith(tail) and size == len(whole)
    return False


def named_range(messages):
    notes = [m.text for m in messages if isinstance(m, UserMessage) and m.source == "wakeline"]
    found = next(filter(None, map(RANGE.match, notes)), None)
    return found and tuple(int(number.replace(",", "")) for number in found.groups())


def span_of(gone):
    seqs = [said.seq for said in gone]
    return (len(seqs), min(seqs), max(seqs)) if seqs else None


async def all_that_left_can_be_recalled(journal, info, records, state):
    """By its record, whole; and an input that is no longer shown, by its words too."""
    recall = Recall(journal, info.incarnation, 1_000_000, lambda record: True)
    context, shown = types.SimpleNamespace(session=info.id), inputs_in(state.conversation.messages)
    for record in records[: state.conversation.past.last]:
        if text := await text_of(journal, record):
            found = await recall.bind({"record": record.seq})(context)
            assert text in found.text, f"record {record.seq} left, and recall does not read it"
    if gone := [r for r in records if r.kind == "input_received" and r.seq not in shown]:
        found = await recall.bind({"query": gone[0].text[:30]})(context)
        assert f"[record {gone[0].seq}," in found.text, f"recall cannot find {gone[0].seq}"


def handles_lead_to_their_records(records):
    """The model itself follows some, through the session's own `recall`."""
    wanted, hidden = {}, set()
    for record in records:
        if record.kind == "hidden":
            hidden.add(record.item)
        elif record.kind == "model_returned":
            calls = [part for part in record.parts if getattr(part, "name", "") == "recall"]
            asked = {call.id: re.fullmatch(r'{"record":(\d+)}', call.arguments) for call in calls}
            wanted |= {call: int(found[1]) for call, found in asked.items() if found}
        elif record.kind == "tool_returned" and (seq := wanted.get(record.call)):
            is_refused = record.text.startswith(f"Record {seq} holds no")
            assert seq in hidden or not is_refused, f"the handle of record {seq} leads nowhere"


async def text_of(journal, record):
    match record.kind:
        case "tool_returned" if record.whole:
            return (await journal.blob(record.whole)).decode()
        case "input_received" | "tool_returned":
            return record.text
        case "model_returned" if record.purpose == "reply":
            return "".join(getattr(part, "text", "") for part in record.parts)

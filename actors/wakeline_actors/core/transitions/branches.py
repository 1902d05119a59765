"""What a fork and a `hide` do to a session's state."""

import attrs
import msgspec

from wakeline_actors.core.compaction.rewrite import bridge
from wakeline_actors.core.conversation import Past
from wakeline_actors.core.messages import (
    AssistantMessage,
    Message,
    Results,
    ToolMessage,
    UserMessage,
)
from wakeline_actors.core.state import Compacting, SessionState
from wakeline_journal.records import Forked, Hidden, InputReceived, Moved, Tally, Text, ToolCall

HIDDEN = "[hidden]"
replace = msgspec.structs.replace


def on_forked(state: SessionState, record: Forked) -> None:
    """A fork keeps the conversation, but not the parent's unfinished work or its costs."""
    state.agent, state.nonce, state.forked_at = record.agent, record.nonce, record.seq
    state.parent = state.allowance = state.attempt = state.extent = state.held = None
    state.queued, state.cancels, state.breakers = [], {}, {}
    state.unmetered, state.untraced, state.tally = {}, {}, Tally()
    state.compacting = Compacting(since=state.compacting.since, floor=state.compacting.floor)


def on_hidden(state: SessionState, record: Hidden) -> None:
    conversation, item, past = state.conversation, record.item, state.conversation.past
    state.hidden.append(item)
    state.owe_announcement()
    state.queued = [
        replace(said, text=HIDDEN, media=())
        if said.seq == item and isinstance(said, InputReceived)
        else said
        for said in state.queued
    ]
    if state.run and state.run.step:
        state.run.step.reply = _reply(state.run.step.reply, item)
        for call in state.calls:
            call.result = call.result and _result(call.result, item)
    messages = [_message(message, item) for message in conversation.messages]
    conversation.past = _past(past, record)
    if conversation.past != past:
        messages[past.messages - 1] = bridge(conversation.past, state.can_recall)
    # Do this even if the item has left the context, since a summary in progress may quote it.
    conversation.begin_generation(record.seq, messages)
    state.moves["conversation"] = Moved("conversation", record.kind, record.seq)
    state.compacting.declined = None


def _message(message: Message, item: int) -> Message:
    match message:
        case UserMessage() if message.seq == item:
            return replace(message, text=HIDDEN, media=(), omitted=0)
        case AssistantMessage():
            return _reply(message, item)
        case Results() if any(result.seq == item for result in message.results):
            return Results(message.seq, tuple(_result(each, item) for each in message.results))
    return message


def _reply(reply: AssistantMessage, item: int) -> AssistantMessage:
    """Hide a reply. Its calls stay, without arguments, so that every result still has its call."""
    if reply.seq != item:
        return reply
    calls = [ToolCall(call.name, "{}", call.id) for call in reply.calls]
    return replace(reply, parts=(Text(HIDDEN), *calls), origin="")


def _result(result: ToolMessage, item: int) -> ToolMessage:
    return replace(result, text=HIDDEN, media=()) if result.seq == item else result


def _past(past: Past, record: Hidden) -> Past:
    item = record.item
    may_repeat_it = record.with_summary and item < past.summary_seq
    summary = HIDDEN if past.summary_seq == item or may_repeat_it else past.summary
    return attrs.evolve(past, summary=summary, pins=tuple(_result(p, item) for p in past.pins))

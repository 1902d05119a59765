"""The dialects that the strict provider speaks."""

from wakeline.testing.strict.anthropic import request as anthropic_request
from wakeline.testing.strict.anthropic import shapes as anthropic_shapes
from wakeline.testing.strict.anthropic import stream as anthropic_stream
from wakeline.testing.strict.chat import request as chat_request
from wakeline.testing.strict.chat import stream as chat_stream
from wakeline.testing.strict.responses import request as responses_request
from wakeline.testing.strict.responses import stream as responses_stream
from wakeline.testing.strict.wire import Wire
from wakeline_journal.errors import InvalidInput

WIRES = (
    Wire(
        name="chat",
        path="/v1/chat/completions",
        array="messages",
        fields=frozenset(chat_request.FIELDS.split()),
        call_prefix="call_",
        read_head=chat_request.read_head,
        read_item=chat_request.read_item,
        finish=chat_request.finish,
        events=chat_stream.events,
        error_events=chat_stream.error_events,
    ),
    Wire(
        name="responses",
        path="/v1/responses",
        array="input",
        fields=frozenset(responses_request.FIELDS.split()),
        call_prefix="call_",
        read_head=responses_request.read_head,
        read_item=responses_request.read_item,
        finish=responses_request.finish,
        events=responses_stream.events,
        error_events=responses_stream.error_events,
    ),
    Wire(
        name="anthropic",
        path="/v1/messages",
        array="messages",
        fields=frozenset(anthropic_shapes.FIELDS.split()),
        call_prefix="toolu_",
        read_head=anthropic_request.read_head,
        read_item=anthropic_request.read_item,
        finish=anthropic_request.finish,
        events=anthropic_stream.events,
        error_events=anthropic_stream.error_events,
    ),
)


def wire_named(dialect: str) -> Wire:
    for wire in WIRES:
        if wire.name == dialect:
            return wire
    names = ", ".join(wire.name for wire in WIRES)
    raise InvalidInput(f"there is no dialect {dialect!r}; choose from {names}")

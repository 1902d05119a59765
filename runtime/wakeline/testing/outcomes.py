"""What a client would make of the strict provider's responses, for a model with no wire."""

from collections.abc import Iterator

import attrs

from wakeline.testing.script import Cause, Failure
from wakeline.testing.strict.anthropic.stream import server_call
from wakeline.testing.strict.anthropic.thinking import thinking_block
from wakeline.testing.strict.errors import Refusal, scripted_error
from wakeline.testing.strict.responses.reasoning import reasoning_item
from wakeline.testing.strict.rules import DialectName, Rules
from wakeline.testing.strict.wire import Ending, GeneratedReply
from wakeline_actors.model.protocol import Completion, ModelError
from wakeline_actors.sanitize import clean_text
from wakeline_journal.records import Fault, Opaque, Part, Stop, Text, ToolCall, Usage

_STOPS: dict[Ending, Stop] = {
    "end": Stop.END,
    "length": Stop.LENGTH,
    "window": Stop.LENGTH,
    "refusal": Stop.REFUSAL,
    "pause": Stop.PAUSE,
}
_CAUSES: dict[Cause, Fault] = {
    "quota": Fault.FATAL,
    "overflow": Fault.OVERFLOW,
    "reasoning": Fault.REASONING,
    "media": Fault.MEDIA,
}
_MISHAPS = {
    "close": "the connection closed before any response",
    "cut": "the stream ended before the reply did",
    "stall": "no response came in time",
    "stall_midway": "the stream fell silent",
}


def completion(answer: GeneratedReply, dialect: DialectName) -> Completion:
    return Completion(tuple(_parts(answer, dialect)), _STOPS[answer.ending], answer.usage)


def refused(refusal: Refusal, rules: Rules) -> ModelError:
    max_bytes = rules.max_bytes if refusal.status == 413 else None
    otherwise = Fault.MEDIA if refusal.is_of_media else Fault.FATAL
    return ModelError(
        Fault.OVERFLOW if refusal.window or max_bytes else otherwise,
        str(refusal),
        status=refusal.status,
        window=refusal.window,
        max_bytes=max_bytes,
        counts_reply=refusal.counts_reply,
        usage=Usage(),
    )


def failed(failure: Failure, dialect: DialectName, rules: Rules) -> ModelError:
    if isinstance(failure.how, str) and failure.how in _MISHAPS:
        message = failure.message or _MISHAPS[failure.how]
        return ModelError(Fault.RETRYABLE, message, retry_after=failure.retry_after)
    error, before_stream = scripted_error(failure, dialect), isinstance(failure.how, int)
    return ModelError(
        _CAUSES[failure.cause] if failure.cause else _fault(error.status),
        str(error),
        status=error.status if before_stream else None,
        retry_after=failure.retry_after,
        max_bytes=rules.max_bytes if error.status == 413 else None,
        usage=Usage() if before_stream else None,
    )


def _fault(status: int) -> Fault:
    if status == 429:
        return Fault.THROTTLED
    if status == 413:
        return Fault.OVERFLOW
    return Fault.RETRYABLE if status in (408, 409) or status >= 500 else Fault.FATAL


def _parts(answer: GeneratedReply, dialect: DialectName) -> Iterator[Part]:
    if answer.reasoning is not None:
        yield _reasoning(attrs.evolve(answer, reasoning=clean_text(answer.reasoning)), dialect)
    if answer.text:
        yield Text(clean_text(answer.text))
    for call in answer.calls:
        yield ToolCall(clean_text(call.name), clean_text(call.arguments))
    if answer.ending == "pause":
        yield Opaque(server_call(answer))


def _reasoning(answer: GeneratedReply, dialect: DialectName) -> Opaque:
    if dialect == "chat":
        return Opaque({"reasoning_content": answer.reasoning})
    return Opaque(thinking_block(answer) if dialect == "anthropic" else reasoning_item(answer))

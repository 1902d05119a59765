"""Writes a run as a chat completion, for a client that knows nothing of drafts or of waiting."""

import time
from collections.abc import Iterable
from typing import Any, Literal

import attrs
import msgspec

import wakeline
from wakeline.server import sse
from wakeline.server.problems import AnswerWithdrawn, RunCancelled, RunWaiting
from wakeline.server.views import plain_output

_BETWEEN_REPLIES = "\n\n"


class PromptDetails(msgspec.Struct):
    cached_tokens: int


class CompletionDetails(msgspec.Struct):
    reasoning_tokens: int


class ChatUsage(msgspec.Struct):
    """Token counts in OpenAI's format."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails
    completion_tokens_details: CompletionDetails


class ChatMessage(msgspec.Struct):
    role: Literal["assistant"]
    content: str
    refusal: None = None


class Choice(msgspec.Struct):
    """The one choice of a chat completion."""

    message: ChatMessage
    index: int = 0
    finish_reason: Literal["stop"] = "stop"
    logprobs: None = None


class ChatCompletion(msgspec.Struct, tag_field="object", tag="chat.completion"):
    """The response to a chat request that does not stream, in OpenAI's format."""

    id: str
    created: int
    model: str
    choices: list[Choice]
    usage: ChatUsage | None


@attrs.define
class CompletionWriter:
    """Formats a run's answer as one chat completion, or as the chunks of a streamed one."""

    id: str
    agent: wakeline.Agent[Any]
    _created: int = attrs.field(factory=lambda: int(time.time()))
    _has_role: bool = False

    def whole(self, result: wakeline.Result[Any]) -> ChatCompletion:
        choice = Choice(ChatMessage("assistant", self.text_of(result)))
        return ChatCompletion(
            id=self.id,
            created=self._created,
            model=self.agent.name,
            choices=[choice],
            usage=_usage(result),
        )

    def text_of(self, result: wakeline.Result[Any]) -> str:
        _check_completed(result)
        if self.agent.output:
            return msgspec.json.encode(plain_output(result)).decode()
        return result.text

    def piece(self, text: str) -> bytes:
        role, self._has_role = {} if self._has_role else {"role": "assistant"}, True
        return self._chunk([{"index": 0, "delta": role | {"content": text}, "finish_reason": None}])

    def ending(self, rest: str, result: wakeline.Result[Any], *, with_usage: bool) -> bytes:
        chunks = [self.piece(rest)] if rest or not self._has_role else []
        chunks.append(self._chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}]))
        if with_usage:
            chunks.append(self._chunk([], usage=_usage(result)))
        return b"".join([*chunks, b"data: [DONE]\n\n"])

    def _chunk(self, choices: list[dict[str, Any]], **more: object) -> bytes:
        heading = {"id": self.id, "object": "chat.completion.chunk", "created": self._created}
        return sse.data({**heading, "model": self.agent.name, "choices": choices, **more})


@attrs.define
class LiveText:
    """Picks the text of a run to stream to a client that cannot take back what it was sent.

    Each reply is a paragraph. After a voided draft, the next attempt has to say again what was
    sent of it. If it says something else, the stream ends in an error.
    """

    _sent: list[str] = attrs.field(factory=list)
    """The pieces of the present reply that have been sent."""
    _owed: str = ""
    """The end of the sent text, which the present attempt has yet to repeat."""
    _gap: str = ""
    _unsent: list[str] = attrs.field(factory=list)
    """The pieces of the present reply in the present batch. Voiding them costs nothing."""

    def take(self, events: Iterable[wakeline.Event]) -> str:
        pieces = []
        for event in events:
            match event:
                case wakeline.TextDelta():
                    self._unsent.append(event.text)
                case wakeline.DraftVoided():
                    self._owed, self._unsent = "".join(self._sent), []
                case wakeline.records.ModelReturned(purpose="reply"):
                    pieces.append(self._end_reply())
        return "".join([*pieces, self._release()])

    def _end_reply(self) -> str:
        rest = self._release()
        if self._owed:
            raise _withdrawn()
        if self._sent:
            self._sent, self._gap = [], _BETWEEN_REPLIES
        return rest

    def _release(self) -> str:
        text, self._unsent = "".join(self._unsent), []
        if text[: len(self._owed)] != self._owed[: len(text)]:
            raise _withdrawn()
        text, self._owed = text[len(self._owed) :], self._owed[len(text) :]
        if not text:
            return ""
        self._sent.append(text)
        text, self._gap = self._gap + text, ""
        return text


def _withdrawn() -> AnswerWithdrawn:
    return AnswerWithdrawn(
        "the model began its reply again, so discard the text that was streamed. The run goes on:"
        " for its answer, send this request again with the same Idempotency-Key, or GET the"
        " session's /result"
    )


def _check_completed(result: wakeline.Result[Any]) -> None:
    if result.outcome is wakeline.Outcome.CANCELLED:
        raise RunCancelled(f"the run of session {result.session!r} was cancelled", result)
    if result.outcome is wakeline.Outcome.WAITING:
        items = ", ".join(item.label for item in result.pending)
        raise RunWaiting(
            f"session {result.session!r} has the message, and waits for {items}. Decide that, and"
            " then send this request again with the same Idempotency-Key, or GET the session's"
            " /result",
            result,
        )


def _usage(result: wakeline.Result[Any]) -> ChatUsage | None:
    if (usage := result.usage) is None:
        return None
    return ChatUsage(
        prompt_tokens=usage.input,
        completion_tokens=usage.output,
        total_tokens=usage.total,
        prompt_tokens_details=PromptDetails(usage.cache_read),
        completion_tokens_details=CompletionDetails(usage.reasoning),
    )

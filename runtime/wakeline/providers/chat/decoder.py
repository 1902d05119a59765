"""Reads Chat Completions streams, as each of the many servers that speak it writes them."""

from collections import Counter

import attrs

from wakeline.providers.wire.counts import Counts
from wakeline.providers.wire.decoder import (
    Block,
    Decoder,
    Parser,
    Shape,
    arguments_text,
    server_work,
    special_tier,
    storable,
    torn,
)
from wakeline.providers.wire.encoder import is_object
from wakeline.providers.wire.failures import stream_failure
from wakeline_actors.model.protocol import Completion, ModelError
from wakeline_actors.sanitize import clean_text
from wakeline_journal.records import (
    Json,
    Opaque,
    Part,
    ServerWork,
    Stop,
    Target,
    Text,
    ToolCall,
    Usage,
)

_STOPS = {
    "length": Stop.LENGTH,
    "model_length": Stop.LENGTH,
    "max_tokens": Stop.LENGTH,
    "content_filter": Stop.REFUSAL,
}
_FAILED = ("error", "abort", "network_error", "insufficient_system_resource")
_STREAMED_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class _Function(Shape):
    name: str | None = None
    arguments: Json = None


class _CallDelta(Shape):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Json] | None = None


class _Piece(Shape):
    text: str | None = None
    thinking: "list[_Piece] | str | None" = None


class _ExecutedTool(Shape):
    index: int | None = None
    type: str | None = None


class _Delta(Shape):
    content: str | list[_Piece] | None = None
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Json]] | None = None
    executed_tools: list[_ExecutedTool] | None = None
    extra_content: dict[str, Json] | None = None


class _Choice(Shape):
    delta: _Delta | None = None
    finish_reason: str | None = None
    error: Json = None


class _Groq(Shape):
    usage: Counts | None = None
    error: Json = None


class _Chunk(Shape):
    choices: list[_Choice] | None = None
    usage: Counts | None = None
    x_groq: _Groq | None = None
    service_tier: str | None = None
    error: Json = None


_parse = Parser(_Chunk).parse
_NO_FUNCTION = _Function()


@attrs.define
class _Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = attrs.Factory(list)
    extra_content: dict[str, Json] | None = None

    def is_followed_by(self, delta: _CallDelta, function: _Function) -> bool:
        """Some servers number no calls, or number them all 0, and give no ids either."""
        if not (self.name and function.name):
            return False
        if function.name != self.name:
            return True
        if self.id and delta.id:
            return delta.id != self.id
        return delta.index is None and bool(function.arguments) and is_object("".join(self.pieces))

    def whole(self) -> ToolCall:
        opaque = storable({"extra_content": self.extra_content}) if self.extra_content else None
        return ToolCall(clean_text(self.name), clean_text("".join(self.pieces)), opaque=opaque)


class ChatDecoder(Decoder):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._call_at: dict[int | None, _Call] = {}
        self._reasoning: Block | None = None
        self._details: list[Block] = []
        self._executed: dict[int | None, str] = {}
        """The tools that Groq ran itself, each of which it reports twice."""
        self._answered = self._refused = False
        self._finish: str | None = None
        self._counts: Counts | None = None
        self._tier: str | None = None

    def _read(self, data: bytes) -> str:
        if data == b"[DONE]":
            self.done = True
            return ""
        chunk = _parse(data)
        if chunk.usage or chunk.x_groq or chunk.error:
            self._read_ending(chunk)
        self._tier = chunk.service_tier or self._tier
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        self._answered = True
        if choice.error:
            raise stream_failure(choice.error, self._usage())
        self._finish = choice.finish_reason or self._finish
        return self._read_delta(choice.delta) if choice.delta else ""

    def _read_ending(self, chunk: _Chunk) -> None:
        groq = chunk.x_groq or _Groq()
        self._counts = chunk.usage or groq.usage or self._counts
        if error := chunk.error or groq.error:
            raise stream_failure(error, self._usage())

    def _read_delta(self, delta: _Delta) -> str:
        for call in delta.tool_calls or ():
            self._read_call(call)
        if delta.executed_tools:
            self._executed |= {tool.index: tool.type or "tool" for tool in delta.executed_tools}
        if delta.reasoning_details:
            self._read_details(delta.reasoning_details)
        elif delta.reasoning_content:
            self._thoughts().extend("reasoning_content", delta.reasoning_content)
        elif delta.reasoning:
            self._thoughts().extend("reasoning", delta.reasoning)
        if delta.extra_content:
            self._thoughts().fields["extra_content"] = delta.extra_content
        text = delta.content or ""
        if not isinstance(text, str):
            text = self._read_pieces(text)
        if delta.refusal:
            self._refused = True
            text += delta.refusal
        self._text.append(text)
        return text

    def _read_pieces(self, pieces: list[_Piece]) -> str:
        for piece in pieces:
            if isinstance(piece.thinking, list):
                self._thoughts().extend("thinking", _text_of(piece.thinking))
        return _text_of(pieces)

    def _read_call(self, delta: _CallDelta) -> None:
        function = delta.function or _NO_FUNCTION
        call = self._call_at.get(delta.index)
        if call is None or call.is_followed_by(delta, function):
            self._calls.append(call := _Call())
            self.has_call = True
        self._call_at[delta.index] = self._call_at[None] = call
        call.id = delta.id or call.id
        call.name = function.name or call.name
        call.extra_content = delta.extra_content or call.extra_content
        call.pieces.append(arguments_text(function.arguments))

    def _read_details(self, details: list[dict[str, Json]]) -> None:
        """OpenRouter streams a block's text in pieces, and then its signature."""
        for detail in details:
            field = _STREAMED_FIELDS.get(str(detail.get("type")))
            if not (field and self._details and _continues(self._details[-1].fields, detail)):
                self._details.append(Block(detail))
                continue
            self._details[-1].extend(field, str(detail.pop(field, None) or ""))
            self._details[-1].fields |= {name: value for name, value in detail.items() if value}

    def _thoughts(self) -> Block:
        self._reasoning = self._reasoning or Block({})
        return self._reasoning

    def _usage(self) -> Usage | None:
        return self._counts.usage() if self._counts else None

    def _complete(self) -> Completion:
        finish, usage = self._finish, self._usage()
        if not (finish or (self.done and self._answered)):
            raise torn()
        if finish and (finish in _FAILED or "MALFORMED_FUNCTION_CALL" in finish):
            raise stream_failure(f"the finish reason is {finish!r}", usage)
        parts = self._parts()
        bill = self._counts.bill() if self._counts else None
        stop, tier = self._stop(parts, usage), special_tier(self._tier)
        return Completion(parts, stop, usage, None, bill, tier, self._work())

    def account_for(self, error: ModelError) -> None:
        if self._answered:
            error.tier, error.work = special_tier(self._tier), self._work()

    def _work(self) -> ServerWork | None:
        if "-search-" in self._target.model:  # OpenAI's, which search for every reply
            return server_work({"web_search": 1})
        return server_work(Counter(self._executed.values())) if self._executed else None

    def _parts(self) -> tuple[Part, ...]:
        reasoning = self._reasoning.whole() if self._reasoning else {}
        if self._details:
            reasoning["reasoning_details"] = [detail.whole() for detail in self._details]
        parts: list[Part] = [Opaque(reasoning)] if reasoning else []
        if text := "".join(self._text):
            parts.append(Text(clean_text(text)))
        return (*parts, *[call.whole() for call in self._calls if call.name or any(call.pieces)])

    def _stop(self, parts: tuple[Part, ...], usage: Usage | None) -> Stop:
        if self._refused:
            return Stop.REFUSAL
        # vLLM can report `tool_calls` for a call that the limit cut off.
        at_limit = usage and usage.output == self._target.settings.max_tokens
        last = parts[-1] if parts else None
        if at_limit and isinstance(last, ToolCall) and not is_object(last.arguments):
            return Stop.LENGTH
        return _STOPS.get(self._finish or "", Stop.END)


def _text_of(pieces: list[_Piece]) -> str:
    return "".join([piece.text or "" for piece in pieces])


def _continues(block: dict[str, Json], detail: dict[str, Json]) -> bool:
    same = all(block.get(name) == detail.get(name) for name in ("type", "index"))
    return same and not (block.get("signature") and detail.get("text"))

"""Reads Anthropic Messages streams."""

import json
import re
from collections.abc import Iterator
from itertools import groupby

import msgspec

from wakeline.providers.wire.decoder import (
    Block,
    Count,
    Decoder,
    Parser,
    Shape,
    arguments_text,
    server_work,
    special_tier,
    storable,
    torn,
)
from wakeline.providers.wire.failures import stream_failure
from wakeline_actors.model.protocol import Completion, ModelError
from wakeline_actors.sanitize import clean_text
from wakeline_journal.records import (
    Fault,
    Json,
    Opaque,
    Part,
    Pass,
    ServerWork,
    Stop,
    Target,
    Text,
    ToolCall,
    Usage,
)

_STOPS = {
    "max_tokens": Stop.LENGTH,
    "refusal": Stop.REFUSAL,
    "pause_turn": Stop.PAUSE,
    "compaction": Stop.PAUSE,
}
_FAILURES = {
    "model_context_window_exceeded": (Fault.OVERFLOW, "filled its window in mid-reply"),
    "schema_enforcement_failed": (Fault.RETRYABLE, "could not keep its reply to the schema"),
}
_STREAMED_FIELDS = ("thinking", "signature", "partial_json", "content")
_TURNS = ("message", "fallback_message")


class _Writes(Shape):
    ephemeral_1h_input_tokens: Count | None = None


class _OutputDetails(Shape):
    thinking_tokens: Count | None = None


class _ServerTools(Shape):
    web_search_requests: Count | None = None
    web_fetch_requests: Count | None = None


class _Counts(Shape):
    type: str | None = None
    model: str | None = None
    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Writes | None = None
    output_tokens: Count | None = None
    output_tokens_details: _OutputDetails | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    server_tool_use: _ServerTools | None = None
    iterations: "list[_Counts] | None" = None

    def updated(self, later: "_Counts") -> "_Counts":
        """Counts are cumulative, so a later one replaces an earlier one."""
        fields = msgspec.structs.asdict(later)
        given = {name: value for name, value in fields.items() if value is not None}
        return msgspec.structs.replace(self, **given)

    def usage(self) -> Usage:
        written = self.cache_creation_input_tokens or 0
        for_an_hour = (self.cache_creation or _Writes()).ephemeral_1h_input_tokens or 0
        counts = (
            self.input_tokens,
            self.cache_read_input_tokens,
            written,
            min(for_an_hour, written),
            self.output_tokens,
            (self.output_tokens_details or _OutputDetails()).thinking_tokens,
        )
        return Usage(*[max(0, count or 0) for count in counts])


class _Message(Shape):
    id: str | None = None
    usage: _Counts | None = None


class _Delta(Shape):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    content: Json = None
    stop_reason: str | None = None


class _Event(Shape):
    type: str | None = None
    index: int = 0
    delta: _Delta | None = None
    content_block: dict[str, Json] | None = None
    message: _Message | None = None
    usage: _Counts | None = None
    error: Json = None


_parse = Parser(_Event).parse


class AnthropicDecoder(Decoder):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._start: _Message | None = None
        self._blocks: list[Block] = []
        self._block_at: dict[int, Block] = {}
        self._reason: str | None = None
        self._counts = _Counts()
        self._counted = False

    def _read(self, data: bytes) -> str:
        event = _parse(data)
        match event.type:
            case "content_block_delta" if event.delta:
                return self._extend(event.index, event.delta)
            case "content_block_start" if event.content_block:
                return self._open(event.index, event.content_block)
            case "message_start" if event.message:
                self._begin(event.message)
            case "message_delta":
                self._reason = (event.delta or _Delta()).stop_reason or self._reason
                if event.usage:
                    self._counts, self._counted = self._counts.updated(event.usage), True
            case "message_stop":
                self.done = True
            case _ if event.error or event.type == "error":
                raise stream_failure(event.error, self._usage())
        return ""

    def _begin(self, message: _Message) -> None:
        if self._start is None:
            self._start, self._counts = message, message.usage or self._counts
        elif message.id != self._start.id:
            raise ModelError(Fault.RETRYABLE, "began a second reply inside the first")

    def _open(self, index: int, fields: dict[str, Json]) -> str:
        self._blocks.append(block := Block(fields))
        self._block_at[index] = block
        self.has_call |= fields.get("type") == "tool_use"
        if fields.get("type") != "text":
            return ""
        return self._extend(index, _Delta(text=str(fields.pop("text", None) or "")))

    def _extend(self, index: int, delta: _Delta) -> str:
        block = self._block_at.get(index)
        if block is None:
            raise ValueError(f"block {index} has no start")
        if delta.text is not None:
            block.extend("text", delta.text)
            return delta.text
        for field in _STREAMED_FIELDS:
            if isinstance(piece := getattr(delta, field), str):
                block.extend(field, piece)
        return ""

    def _complete(self) -> Completion:
        if not (self._reason or (self.done and self._start)):
            raise torn()
        usage = self._usage()
        if failure := _FAILURES.get(self._reason or ""):
            raise ModelError(*failure, usage=usage)
        stop = _STOPS.get(self._reason or "", Stop.END)
        blocks = [block.whole() for block in self._blocks]
        if stop in (Stop.LENGTH, Stop.REFUSAL):
            blocks = _without_unfinished(blocks)
        context = self._context(blocks) if usage else None
        parts = tuple(_parts(blocks, stop))
        return Completion(parts, stop, usage, context, None, self._tier(), self._work())

    def account_for(self, error: ModelError) -> None:
        error.tier, error.work = self._tier(), self._work()
        if error.usage is None and (so_far := self._usage() or self._counts.usage()).input:
            error.partial_usage = so_far

    def _tier(self) -> str | None:
        return special_tier(self._counts.service_tier) or special_tier(self._counts.speed)

    def _work(self) -> ServerWork | None:
        counts, tools = self._counts, self._counts.server_tool_use or _ServerTools()
        calls = [str(it.fields.get("name")) for it in self._blocks if _is_own_tool(it.fields)]
        searches = tools.web_search_requests
        # A container is billed by the hour, unless it only serves a search or a fetch.
        free = searches or tools.web_fetch_requests
        fees = {
            "web_search": calls.count("web_search") if searches is None else searches,
            "code_execution": 0 if free else sum(it.endswith("code_execution") for it in calls),
            "us_inference": int(counts.inference_geo == "us"),
        }
        passes = tuple(Pass(it.usage(), self._other(it.model)) for it in counts.iterations or ())
        return server_work(
            fees, passes if len(passes) > 1 or any(it.model for it in passes) else ()
        )

    def _other(self, model: str | None) -> str:
        """The model's name, unless it is the one that was asked for, with or without a date."""
        is_same = model and self._target.model in (model, re.sub(r"-\d{8}$", "", model))
        return "" if is_same else clean_text(model or "")

    def _usage(self) -> Usage | None:
        """The total leaves out compactions and advisors, which are billed all the same."""
        usage = self._counts.usage()
        if iterations := self._counts.iterations:
            billed = sum((iteration.usage() for iteration in iterations), Usage())
            usage = msgspec.structs.replace(billed, reasoning=usage.reasoning)
        return usage if self._counted and usage.input else None

    def _context(self, blocks: list[dict[str, Json]]) -> int | None:
        if turns := [it for it in self._counts.iterations or () if it.type in _TURNS]:
            return turns[-1].usage().input
        # With its own tools, the server reads the prompt again for each, and bills for each.
        if self._start and self._start.usage and any(map(_is_server_call, blocks)):
            return self._start.usage.usage().input or None
        return None


def _is_server_call(block: dict[str, Json]) -> bool:
    return str(block.get("type")).endswith("_tool_use")


def _is_own_tool(block: dict[str, Json]) -> bool:
    return block.get("type") == "server_tool_use"


def _without_unfinished(blocks: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Unsigned thinking, or a server's call with no result, would be refused ever after."""
    answered = [block.get("tool_use_id") for block in blocks]
    return [
        block
        for block in blocks
        if not (block.get("type") == "thinking" and not block.get("signature"))
        and not (_is_server_call(block) and block.get("id") not in answered)
    ]


def _parts(blocks: list[dict[str, Json]], stop: Stop) -> Iterator[Part]:
    # Citations cut a text into many blocks, some of them blank, which could not be sent back.
    for kind, run in groupby(blocks, lambda block: block.get("type")):
        if kind == "text":
            if text := "".join([block["text"] for block in run]):
                yield Text(text)
        elif kind == "tool_use":
            yield from (_call(block, stop is Stop.LENGTH and block is blocks[-1]) for block in run)
        else:
            yield from map(_opaque, run)


def _call(block: dict[str, Json], cut_off: bool) -> ToolCall:
    arguments = block.get("partial_json")
    if not arguments:
        arguments = "" if cut_off else arguments_text(block.get("input") or {})
    opaque = {name: block[name] for name in ("caller", "toolset_name") if block.get(name)}
    if opaque.get("caller") == {"type": "direct"}:
        del opaque["caller"]
    return ToolCall(str(block.get("name") or ""), arguments, opaque=opaque or None)


def _opaque(block: dict[str, Json]) -> Opaque:
    if arguments := block.pop("partial_json", None):
        block = storable(block | {"input": json.loads(arguments)})
    return Opaque(block)

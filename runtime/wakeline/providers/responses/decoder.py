"""Reads Responses streams. Deltas are only shown: the reply is made of the finished items."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from wakeline.providers.wire.counts import Counts
from wakeline.providers.wire.decoder import (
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

_BILLED_CALLS = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
)


class _Incomplete(Shape):
    reason: str | None = None


class _Response(Shape):
    status: str | None = None
    output: list[dict[str, Json]] | None = None
    usage: Counts | None = None
    service_tier: str | None = None
    incomplete_details: _Incomplete | None = None
    error: Json = None


class _Event(Shape):
    type: str | None = None
    delta: Json = None
    item: dict[str, Json] | None = None
    output_index: int | None = None
    response: _Response | None = None
    error: Json = None
    code: Json = None
    message: Json = None


class _Content(Shape):
    text: str | None = None
    refusal: str | None = None


_parse = Parser(_Event).parse


class ResponsesDecoder(Decoder):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._shown: list[str] = []
        self._items: list[tuple[int, dict[str, Json]]] = []
        self._response: _Response | None = None

    def _read(self, data: bytes) -> str:
        if data == b"[DONE]":
            raise torn()  # some gateways end this way, but only after the response itself
        event = _parse(data)
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                self._shown.append(text := str(event.delta or ""))
                return text
            case "response.function_call_arguments.delta":
                self.has_call = True
            case "response.output_item.done" if event.item:
                self._items.append((event.output_index or 0, event.item))
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event.response or _Response()
                self._response.status = event.type.removeprefix("response.")
                self.done = True
            case _ if event.error or event.type == "error":
                raise stream_failure(event.error or {"code": event.code, "message": event.message})
        return ""

    def _complete(self) -> Completion:
        response = self._response
        if response is None:
            raise torn()
        counts = response.usage or Counts()
        usage = counts.usage()
        if response.status == "failed" or response.error:
            raise stream_failure(response.error, usage)
        items = self._output(response)
        stop = self._stop(response, items, usage)
        tier = special_tier(response.service_tier)
        return Completion(self._parts(items), stop, usage, None, counts.bill(), tier, _work(items))

    def account_for(self, error: ModelError) -> None:
        error.tier = special_tier(self._response.service_tier) if self._response else None
        error.work = _work([item for _, item in self._items])

    def _output(self, response: _Response) -> list[dict[str, Json]]:
        """Items can finish out of order, and one that was cut off is only in the response."""
        items = [item for _, item in sorted(self._items, key=lambda entry: entry[0])]
        return [storable(item) for item in max(items, response.output or [], key=len)]

    def _parts(self, items: list[dict[str, Json]]) -> tuple[Part, ...]:
        kinds = [item.get("type") for item in items]
        # Ids are only needed to pair items with the reasoning that led to them.
        kept = ("id",) if "reasoning" in kinds else ()
        parts = [part for item in items for part in _parts_of(item, kept)]
        if "message" not in kinds and any(self._shown):
            parts.append(Text(clean_text("".join(self._shown))))
        return tuple(parts)

    def _stop(self, response: _Response, items: list[dict[str, Json]], usage: Usage | None) -> Stop:
        reason = (response.incomplete_details or _Incomplete()).reason
        if reason == "content_filter" or any(it.refusal for item in items for it in _content(item)):
            return Stop.REFUSAL
        # llama.cpp says `completed` even when the limit cut it off.
        at_limit = usage and usage.output == self._target.settings.max_tokens
        return Stop.LENGTH if response.status == "incomplete" or at_limit else Stop.END


def _work(items: list[dict[str, Json]]) -> ServerWork | None:
    uses = [item["type"].removesuffix("_call") for item in items if _is_billed(item)]
    return server_work(Counter(uses)) if uses else None


def _is_billed(item: dict[str, Json]) -> bool:
    match item:
        case {"type": "web_search_call", "action": {"type": "open_page" | "find_in_page"}}:
            return False
    return item.get("type") in _BILLED_CALLS


def _parts_of(item: dict[str, Json], kept: tuple[str, ...]) -> Iterator[Part]:
    match item.get("type"):
        case "message":
            if label := _fields(item, *kept, "phase"):
                yield Opaque({"type": "message", **label})
            yield Text("".join([it.text or it.refusal or "" for it in _content(item)]))
        case "function_call":
            name, arguments = str(item.get("name") or ""), arguments_text(item.get("arguments"))
            yield ToolCall(name, arguments, opaque=_fields(item, *kept, "namespace") or None)
        case _:
            yield Opaque(item)


def _content(item: dict[str, Json]) -> list[_Content]:
    if item.get("type") != "message":
        return []
    return msgspec.convert(item.get("content") or [], list[_Content])


def _fields(item: dict[str, Json], *names: str) -> dict[str, Json]:
    return {name: item[name] for name in names if item.get(name)}

"""Describes in words how a part of a request changed, from the definitions before and after."""

import attrs
import msgspec

from wakeline.reports.diffs import diff
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.model.slots import texts_of
from wakeline_actors.subscribers.tracer.misses import cache_settings
from wakeline_journal.records import (
    KINDS,
    AgentDefined,
    Definition,
    Dropped,
    Hidden,
    MediaDropped,
    Moved,
    ReasoningDropped,
    Record,
    Source,
    Summarized,
    Target,
    ToolSpec,
)

_CONVERSATION: dict[type[Record], str] = {
    Summarized: "a summary replaced part of the conversation",
    Dropped: "part of the conversation was dropped",
    Hidden: "an item of the conversation was hidden",
    ReasoningDropped: "earlier reasoning was dropped, as the provider refused it,",
    MediaDropped: "attachments were dropped, as the provider refused them,",
    AgentDefined: "earlier reasoning was dropped, as the agent was defined anew,",
}
_SKIPS = {
    "duplicate": "a duplicate",
    "unreadable": "unreadable",
    "not_utf8": "not UTF-8",
    "no_budget": "over the cap",
}


class Change(msgspec.Struct, frozen=True):
    """A description of one part of a request that changed since the request before."""

    part: str
    """A slot, `tool:<name>`, `model`, `settings` or `conversation`."""
    record: int
    text: str
    diff: str
    """A unified diff, cut short if it is long. It is empty where there is no text to compare."""


@attrs.frozen
class RequestSetup:
    """The definition, prompt, tools and model of one request: all but its conversation."""

    definition: Definition
    preamble: Preamble
    target: Target

    def slot(self, name: str) -> str:
        return next((slot.text for slot in self.preamble.slots if slot.name == name), "")

    def tool(self, name: str) -> ToolSpec | None:
        return next((tool for tool in self.preamble.tools if tool.name == name), None)

    def files(self, slot: str) -> dict[str, tuple[Source, str]]:
        """Each file that was offered to the slot, with the text that it gave."""
        sources = [source for source in self.definition.sources if source.slot == slot]
        given = zip(sources, texts_of(self.slot(slot), sources), strict=True)
        return {source.name: (source, text) for source, text in given if source.name != "text"}


def describe(moved: Moved, was: RequestSetup, now: RequestSetup) -> Change:
    match moved.part.partition(":"):
        case "conversation", _, _:
            text, shown = (
                _CONVERSATION.get(KINDS.get(moved.change, Record), "the conversation changed"),
                "",
            )
        case "model", _, _:
            text, shown = _model(was.target, now.target), ""
        case "settings", _, _:
            text, shown = _settings(was.target, now.target)
        case "tool", _, name:
            text, shown = _tool(name, was.tool(name), now.tool(name))
        case _:
            text, shown = _slot(moved, was, now), diff(was.slot(moved.part), now.slot(moved.part))
    return Change(
        part=moved.part, record=moved.record, text=f"{text} at record {moved.record}", diff=shown
    )


def _model(was: Target, now: Target) -> str:
    if was.label != now.label:
        return f"the model changed from {was.label} to {now.label}"
    return f"{now.label} moved to another {'account' if was.account != now.account else 'endpoint'}"


def _settings(was: Target, now: Target) -> tuple[str, str]:
    old, new = cache_settings(was), cache_settings(now)
    names = [name for name in new if old[name] != new[name]]
    before, after = (_pretty({name: side[name] for name in names}) for side in (old, new))
    return f"the model's {' and '.join(names)} setting changed", diff(before, after)


def _tool(name: str, was: ToolSpec | None, now: ToolSpec | None) -> tuple[str, str]:
    old, new = (f"{t.description}\n{_pretty(t.schema)}" if t else "" for t in (was, now))
    if not (was and now):
        return f'tool "{name}" was {"added" if now else "removed"}', diff(old, new)
    parts = ["description"] if was.description != now.description else []
    if _pretty(was.schema) != _pretty(now.schema):  # as text, since the order of keys counts
        parts.append("schema")
    return f'tool "{name}" changed its {" and its ".join(parts) or "place"}', diff(old, new)


def _slot(moved: Moved, was: RequestSetup, now: RequestSetup) -> str:
    name = moved.part
    slot = f'prompt slot "{name.removeprefix("system:ext:")}"'
    if was.slot(name) == now.slot(name):
        return f"{slot} changed its place"
    old, new = was.files(name), now.files(name)
    told = [_file(path, old.get(path), new.get(path)) for path in {**old, **new}]
    if files := " and ".join(filter(None, told)):
        return f"in {slot}, {files}"
    subject, be = ("the instructions", "were") if name == "system:base" else (slot, "was")
    return f"{subject} {'changed' if moved.change == 'changed' else f'{be} {moved.change}'}"


def _file(path: str, was: tuple[Source, str] | None, now: tuple[Source, str] | None) -> str | None:
    old, new = (side[1] if side else "" for side in (was, now))
    if old == new:
        return None
    if now and now[0].skipped:
        return f"file {path} was left out as {_SKIPS[now[0].skipped]}"
    return f"file {path} {'changed' if old and new else 'was added' if new else 'was removed'}"


def _pretty(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()

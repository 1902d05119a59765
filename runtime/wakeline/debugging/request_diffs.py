"""What changed between two request bodies, part by part, in any dialect."""

import difflib
import itertools
import json
from collections.abc import Iterator
from typing import Literal

import attrs

from wakeline.bridge.journals import on_any_loop
from wakeline.debugging.requests import rebuild_requests
from wakeline.reports.diffs import diff
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Json

CONVERSATIONS = ("messages", "input")
CACHE_MARK = "cache_control"


@attrs.frozen
class BodyChange:
    """One part that differs between two request bodies."""

    part: str
    """A field such as `model`, `tool NAME`, `message N (ROLE)`, or `cache marks`."""
    change: Literal["added", "removed", "changed"]
    diff: str
    """A unified diff, which is cut short where the part is long."""

    def __str__(self) -> str:
        return f"{self.part}: {self.change}\n{self.diff}"


@attrs.frozen
class RequestDiff:
    """All the differences between two request bodies."""

    changes: tuple[BodyChange, ...]
    kept: int
    """How many messages the two have in common, from the first on."""
    extends: bool
    """Whether the new request is the old one with messages added, cache marks aside."""
    caveats: tuple[str, ...] = ()
    """For each request that is not exact, why."""

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.changes))


@on_any_loop
async def request_diff(journal: Journal, session: str, old: int, new: int) -> RequestDiff:
    """Compare the request at seq `old` with the one at seq `new`."""
    both = await rebuild_requests(journal, session, [old, new])
    caveats = [f"request {each.called.seq}: {each.caveat}" for each in both if each.caveat]
    was, now = (each.body or each.exact_body() for each in both)
    return attrs.evolve(diff_bodies(was, now), caveats=tuple(caveats))


def diff_bodies(old: bytes, new: bytes) -> RequestDiff:
    was, now = _BodyParts.of(old), _BodyParts.of(new)
    head = changes_by_name(was.head, now.head)
    pairs = zip(was.messages, now.messages, strict=False)
    kept = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    marks = changes_by_name({"cache marks": was.marks}, {"cache marks": now.marks})
    changes = *head, *_message_changes(was, now, kept), *marks
    return RequestDiff(changes, kept, not head and kept == len(was.messages))


def changes_by_name(old: dict[str, str], new: dict[str, str]) -> list[BodyChange]:
    """Compare two sets of named texts. A change in their order counts as a change too."""
    found = [_change(name, old.get(name), new.get(name)) for name in old | new]
    orders = ["\n".join(n for n in each if n in old and n in new) for each in (old, new)]
    return list(filter(None, [*found, _change("the order", *orders)]))


def outline(value: Json, path: str = "") -> str:
    """JSON as a line for each value, with its path, and a line for each line of a long text."""
    return "\n".join(_lines(value, path))


def _lines(value: Json, path: str) -> Iterator[str]:
    match value:
        case dict() if value:
            for key, item in value.items():
                yield from _lines(item, f"{path}.{key}" if path else key)
        case list() if value:
            for index, item in enumerate(value):
                yield from _lines(item, f"{path}[{index}]")
        case str() if "\n" in value:
            if path:
                yield f"{path}:"
            yield from [f"  {line}" for line in value.split("\n")]
        case _:
            yield (f"{path}: " if path else "") + json.dumps(value, ensure_ascii=False)


@attrs.frozen
class _BodyParts:
    """A request body that is split into texts that can be compared one by one."""

    head: dict[str, str]
    messages: list[str]
    roles: list[str]
    marks: str

    @classmethod
    def of(cls, body: bytes) -> "_BodyParts":
        fields, marks = json.loads(body), list[str]()
        talk: list[Json] = next((fields.pop(name) for name in CONVERSATIONS if name in fields), [])
        named = {f"tool {_name_of(tool)}": tool for tool in fields.pop("tools", ())} | fields
        roles = [item.get("role") or item.get("type", "") for item in talk]
        for name, part in [*named.items(), *((f"message {n}", m) for n, m in enumerate(talk, 1))]:
            if _unmark(part):
                marks.append(name)
        head = {name: outline(part) for name, part in named.items()}
        return cls(
            head=head, messages=list(map(outline, talk)), roles=roles, marks="\n".join(marks)
        )

    def name(self, index: int) -> str:
        return f"message {index + 1} ({self.roles[index]})"


def _name_of(tool: Json) -> str:
    return str(tool.get("function", tool).get("name") or tool.get("type"))


def _unmark(part: Json) -> bool:
    """Takes off the part's cache mark, which is on it or on its last block. True if it had one."""
    blocks = part.get("content") if isinstance(part, dict) else part
    ends = [part, *(blocks[-1:] if isinstance(blocks, list) else ())]
    return any(isinstance(end, dict) and end.pop(CACHE_MARK, None) for end in ends)


def _message_changes(was: _BodyParts, now: _BodyParts, kept: int) -> Iterator[BodyChange]:
    matcher = difflib.SequenceMatcher(None, was.messages[kept:], now.messages[kept:])
    for action, *bounds in matcher.get_opcodes():
        a, b, c, d = (kept + bound for bound in bounds)
        if action != "equal" and was.roles[a:b] == now.roles[c:d]:
            for old, new in zip(range(a, b), range(c, d), strict=True):
                if changed := _change(now.name(new), was.messages[old], now.messages[new]):
                    yield changed
        elif action != "equal":
            yield from (
                BodyChange(was.name(n), "removed", diff(was.messages[n], "")) for n in range(a, b)
            )
            yield from (
                BodyChange(now.name(n), "added", diff("", now.messages[n])) for n in range(c, d)
            )


def _change(part: str, old: str | None, new: str | None) -> BodyChange | None:
    if old == new:
        return None
    text = diff(old or "", new or "")
    return BodyChange(
        part, "added" if old is None else "removed" if new is None else "changed", text
    )

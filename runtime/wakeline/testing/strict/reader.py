"""Reads request bodies, going over only what differs from a recent one."""

import itertools
import operator
from typing import Any, TypeAlias

import msgspec

from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.media import check_count
from wakeline.testing.strict.prefix import Prefix
from wakeline.testing.strict.rules import Rules
from wakeline.testing.strict.wire import RequestHead, Wire

REMEMBERED = 8
"""How many conversations are remembered. One that has been forgotten is only read more slowly."""

_Field: TypeAlias = list[msgspec.Raw] | dict[str, Any] | str | int | float | bool | None
_outline = msgspec.json.Decoder(dict[str, _Field]).decode


class BodyReader:
    """Parses and checks request bodies, and reuses its work on recent conversations."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._recent: dict[tuple[str, bytes, bytes], _Conversation] = {}

    def read(self, wire: Wire, body: bytes) -> tuple[RequestHead, Prefix]:
        """Raises Refusal. The prefix holds until the next read."""
        try:
            fields = _outline(body)
            items = _items(wire, fields.pop(wire.array, None))
            conversation = self._conversation(wire, msgspec.json.encode(fields), items[0])
            conversation.read(items)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal(f"The request body is not valid JSON: {error}") from None
        check_count(wire.name, conversation.prefix.blocks[-1].media, self._rules.max_media)
        wire.finish(conversation.head, conversation.prefix)
        return conversation.head, conversation.prefix

    def _conversation(self, wire: Wire, head: bytes, first: msgspec.Raw) -> "_Conversation":
        key = (wire.name, head, bytes(first))
        conversation = self._recent.pop(key, None) or _Conversation(wire, head, self._rules)
        self._recent[key] = conversation
        if len(self._recent) > REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return conversation


class _Conversation:
    """The items of a conversation's last request, with a checkpoint after each of them."""

    def __init__(self, wire: Wire, head: bytes, rules: Rules) -> None:
        fields = msgspec.json.decode(head)
        _check_fields(wire, fields, rules)
        self.prefix = Prefix(rules)
        self.head = wire.read_head(fields, self.prefix)
        self._wire = wire
        self._items: list[msgspec.Raw] = []
        self._checkpoints = [self.prefix.checkpoint()]
        """One before the first item, and one after each that was accepted."""

    def read(self, items: list[msgspec.Raw]) -> None:
        known = min(len(self._checkpoints) - 1, len(items))
        changed = itertools.compress(range(known), map(operator.ne, items, self._items))
        shared = next(changed, known)
        self._items = items
        del self._checkpoints[shared + 1 :]
        self.prefix.rewind(self._checkpoints[-1])
        for at in range(shared, len(items)):
            self._wire.read_item(msgspec.json.decode(items[at]), at, self.prefix)
            self._checkpoints.append(self.prefix.checkpoint())


def _items(wire: Wire, array: _Field) -> list[msgspec.Raw]:
    if isinstance(array, str) and wire.name == "responses":
        return [msgspec.Raw(msgspec.json.encode({"role": "user", "content": array}))]
    if not (isinstance(array, list) and array):
        raise Refusal(f"{wire.array}: at least one message is required", param=wire.array)
    return array


def _check_fields(wire: Wire, fields: dict[str, object], rules: Rules) -> None:
    for name in fields:
        if name in wire.fields or name in rules.extra_fields:
            continue
        if wire.name == "anthropic":
            raise Refusal(f"{name}: Extra inputs are not permitted")
        raise Refusal(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
    if fields.get("stream") is not True:
        raise Refusal("The strict provider only streams: set 'stream' to true.", param="stream")

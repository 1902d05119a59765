"""What every stream decoder does: framing, parsing, and text that is fit to store."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Generic, TypeAlias, TypeVar

import msgspec

from wakeline.providers.wire.failures import MAX_ERROR_BYTES, not_a_stream
from wakeline.providers.wire.sse import Framer
from wakeline_actors.model.protocol import Completion, ModelError
from wakeline_actors.sanitize import NO_SECRETS, clean_text
from wakeline_journal.records import Fault, Json, Pass, ServerWork, Target

Count: TypeAlias = Annotated[int, msgspec.Meta(le=10**12)]
"""Of tokens or uses. Any larger one is garbage, and would overflow a float further on."""

_Event = TypeVar("_Event")
_STANDARD_TIERS = ("default", "auto", "standard", "on_demand")


class Shape(msgspec.Struct, gc=False):
    """The fields of a provider's JSON that matter here. Any of them may be null or absent."""


class Parser(Generic[_Event]):
    def __init__(self, shape: type[_Event]) -> None:
        self._shape = shape
        self._decode = msgspec.json.Decoder(shape, strict=False).decode

    def parse(self, data: bytes) -> _Event:
        try:
            return self._decode(data)
        except ValueError:
            # msgspec refuses half a surrogate pair, and a delta can end on one.
            loose = json.loads(data.decode(errors="replace"))
            return msgspec.convert(loose, self._shape, strict=False)


class Decoder(ABC):
    """Reads one reply from bytes that may be split anywhere. Failures are ModelErrors."""

    def __init__(self, target: Target) -> None:
        self.done = False
        """Whether the stream's last event has come."""
        self.has_call = False
        """Whether a tool call has begun, so that no first token of text is to be expected."""
        self._target = target
        self._framer = Framer()
        self._opening: bytearray | None = bytearray()
        """All that came before the first event, in case there never is one."""
        self._half_pair = ""

    def feed(self, data: bytes) -> str:
        """Take the next bytes, or none at the end, and give the text that they add."""
        events = self._framer.feed(data or b"\n\n")
        if events:
            self._opening = None
        elif self._opening is not None and len(self._opening) < MAX_ERROR_BYTES:
            self._opening += data
        text = self._half_pair
        try:
            for event in events:
                if not self.done:
                    text += self._read(event)
        except (ValueError, RecursionError) as error:
            raise _malformed(error) if data else torn() from None
        if text.isascii():
            return text
        self._half_pair = text[-1] if data and "\ud800" <= text[-1] <= "\udbff" else ""
        return clean_text(text.removesuffix(self._half_pair))

    def completion(self) -> Completion:
        if self._opening and self._opening.lstrip().startswith((b"{", b"[", b"<")):
            raise not_a_stream(bytes(self._opening))
        try:
            return self._complete()
        except (ValueError, RecursionError) as error:
            raise _malformed(error) from None

    @abstractmethod
    def account_for(self, error: ModelError) -> None:
        """Add to a failure, of any kind, what the stream had told of the attempt's cost."""

    @abstractmethod
    def _read(self, data: bytes) -> str:
        """Take in one event, and give its text."""

    @abstractmethod
    def _complete(self) -> Completion:
        """The reply, now that no more events will come."""


class Block:
    """A JSON object whose strings arrive in pieces."""

    def __init__(self, fields: dict[str, Json]) -> None:
        self.fields = fields
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)

    def extend(self, field: str, piece: str) -> None:
        self._pieces[field].append(piece)

    def whole(self) -> dict[str, Json]:
        joined = {
            field: "".join([str(self.fields.get(field) or ""), *pieces])
            for field, pieces in self._pieces.items()
        }
        return storable(self.fields | joined)


def storable(fields: dict[str, Json]) -> dict[str, Json]:
    cleaned: dict[str, Json] = NO_SECRETS.clean_json(fields)
    return cleaned


def arguments_text(arguments: Json) -> str:
    """Arguments as text, from the servers that send them already parsed too."""
    if isinstance(arguments, str | None):
        return arguments or ""
    return msgspec.json.encode(NO_SECRETS.clean_json(arguments)).decode()


def special_tier(tier: str | None) -> str | None:
    return None if not tier or tier in _STANDARD_TIERS else clean_text(tier)


def server_work(fees: Mapping[str, int], passes: tuple[Pass, ...] = ()) -> ServerWork | None:
    due = {clean_text(name): count for name, count in fees.items() if count > 0}
    return ServerWork(due, passes) if due or passes else None


def torn() -> ModelError:
    return ModelError(Fault.RETRYABLE, "ended its stream before the reply was complete")


def _malformed(error: Exception) -> ModelError:
    return ModelError(Fault.RETRYABLE, f"sent an event that cannot be read: {error}")

"""The conversation as a model sees it, in no provider's dialect."""

from collections.abc import Sequence
from typing import ClassVar, Self, TypeAlias

from wakeline_journal.records import (
    InputReceived,
    Media,
    ModelReturned,
    Part,
    Prompted,
    Stop,
    Text,
    ToolCall,
    ToolReturned,
    Value,
)

PERSON = "user"
"""The one source whose input is presented as the user's own words."""
RUNTIME = "wakeline"


class UserMessage(Value, frozen=True, tag="user"):
    """An input in the conversation, from the user or from the `source` that it names."""

    role: ClassVar[str] = "user"

    seq: int
    text: str
    source: str = PERSON
    media: tuple[Media, ...] = ()
    pinned: bool = False
    omitted: int = 0
    """Characters that a compaction has cut from the middle of the text."""

    @classmethod
    def of(cls, said: InputReceived | Prompted) -> Self:
        if isinstance(said, Prompted):
            return cls(said.seq, said.text, RUNTIME)
        return cls(
            seq=said.seq, text=said.text, source=said.source, media=said.media, pinned=said.pinned
        )

    @property
    def presented(self) -> str:
        """The text to send. It is blank only if there is media."""
        if self.source == PERSON:
            return self.text
        return f"[From {self.source}, not from the user]\n{self.text}"


class AssistantMessage(Value, frozen=True, tag="assistant"):
    """A reply. It may have blank text, no parts at all, or arguments that are not JSON."""

    role: ClassVar[str] = "assistant"

    seq: int
    parts: tuple[Part, ...]
    origin: str = ""
    """In the model's context: the identity of the target that wrote it, and in which generation."""
    generation: int = 0

    @classmethod
    def of(cls, reply: ModelReturned, origin: str = "", generation: int = 0) -> Self:
        return cls(
            seq=reply.seq,
            parts=() if reply.stop is Stop.REFUSAL else reply.parts,
            origin=origin,
            generation=generation,
        )

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if type(part) is Text])

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if type(part) is ToolCall]


class ToolMessage(Value, frozen=True):
    """The result of one call. `text` may be blank."""

    role: ClassVar[str] = "tool"

    seq: int
    call: int
    tool: str
    text: str
    error: bool = False
    media: tuple[Media, ...] = ()
    pinned: bool = False
    omitted: int = 0

    @classmethod
    def of(cls, result: ToolReturned, tool: str) -> Self:
        return cls(
            seq=result.seq,
            call=result.call,
            tool=tool,
            text=result.text,
            error=result.error,
            media=result.media,
            pinned=result.pinned,
        )


class Results(Value, frozen=True, tag="results"):
    """The results of all the calls of the reply before, in call order."""

    role: ClassVar[str] = "tool"

    seq: int
    results: tuple[ToolMessage, ...]

    @property
    def text(self) -> str:
        return "\n".join(result.text for result in self.results)


Message: TypeAlias = UserMessage | AssistantMessage | Results


def media_of(message: Message) -> Sequence[Media]:
    if isinstance(message, Results):
        return [item for result in message.results for item in result.media]
    return message.media if isinstance(message, UserMessage) else ()

"""The live window: the messages that the next request carries, and how large they are."""

import math
from typing import TypeVar, assert_never

import attrs
import msgspec

from wakeline_actors.core.messages import (
    AssistantMessage,
    Message,
    Results,
    ToolMessage,
    UserMessage,
    media_of,
)
from wakeline_journal.records import Media, Opaque, Part, Text, ToolCall

WithText = TypeVar("WithText", UserMessage, ToolMessage)
CHARS_PER_TOKEN = 4.0
_FRAME = 20
"""The tokens that a provider adds around each message and call, expressed in characters."""
_PAGE = 6400
"""The tokens of an image or of a page of a PDF, expressed in characters."""


@attrs.frozen
class TokenCount:
    """The provider's count of a request, and how many characters that request had."""

    tokens: int
    chars: int


@attrs.frozen
class Past:
    """What compactions have left at the start of the conversation."""

    messages: int = 0
    summary: str = ""
    summary_seq: int = 0
    pins: tuple[ToolMessage, ...] = ()
    collapsed: tuple[int, int, int] = (0, 0, 0)
    """How many inputs have shrunk to one line, and the seqs of the first and the last."""
    last: int = 0
    """The seq of the last record that a compaction removed from the context."""
    summarized: int = 0
    """The seq of the last record that the summary covers."""


@attrs.define
class Conversation:
    """The messages of a session's next request, with running totals of their size."""

    messages: list[Message] = attrs.field(factory=list)
    """Whole steps only: a reply with calls comes in together with its results."""
    generation: int = 0
    """Within one generation, `messages` only grows."""
    changed_at: int = 0
    """The seq of the record that began this generation."""
    fixed: int = 0
    """Characters of the prompt and the tools."""
    chars: int = 0
    """Characters of the messages."""
    media_bytes: int = 0
    replies: int = 0
    token_count: TokenCount | None = None
    chars_per_token: float = CHARS_PER_TOKEN
    past: Past = attrs.field(factory=Past)

    @property
    def tokens(self) -> int:
        """The size of the next request: the last count plus what came since, or an estimate."""
        if self.token_count is None:
            return self.estimate(self.fixed + self.chars)
        return self.token_count.tokens + self.estimate(
            self.fixed + self.chars - self.token_count.chars
        )

    @property
    def size(self) -> int:
        """The bytes of the next request, roughly. Attachments go as Base64."""
        return self.fixed + self.chars + self.media_bytes * 4 // 3

    def estimate(self, chars: int) -> int:
        return math.ceil(chars / self.chars_per_token)

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.chars += weight(message)
        self.media_bytes += media_bytes(message)
        self.replies += type(message) is AssistantMessage

    def begin_generation(self, seq: int, messages: list[Message] | None = None) -> None:
        self.generation += 1
        self.changed_at = seq
        self.token_count = None
        if messages is not None:
            self.messages, self.chars, self.media_bytes, self.replies = [], 0, 0, 0
            for message in messages:
                self.add(message)

    def count(self, token_count: TokenCount) -> None:
        self.token_count = token_count
        # Bounded, since some servers count only what they kept of an overlong prompt.
        self.chars_per_token = min(max(token_count.chars / token_count.tokens, 0.5), 5.0)


def weight(message: Message) -> int:
    """A message's size in characters, whatever the dialect."""
    match message:
        case Results():
            return sum([_FRAME + len(r.text) + _media_weight(r.media) for r in message.results])
        case AssistantMessage():
            return _FRAME + sum(map(_part_weight, message.parts))
        case UserMessage():
            return _FRAME + len(message.text) + _media_weight(message.media)
    assert_never(message)


def media_bytes(message: Message) -> int:
    return sum([item.size for item in media_of(message)])


def _part_weight(part: Part) -> int:
    match part:
        case Text():
            return len(part.text)
        case ToolCall():
            return _FRAME + len(part.name) + len(part.arguments)
        case Opaque():
            return len(msgspec.json.encode(part.block)) // 2  # much of it is a signature
    assert_never(part)


def _media_weight(media: tuple[Media, ...]) -> int:
    return sum(item.pages for item in media) * _PAGE if media else 0


def without_reasoning(message: Message) -> Message:
    if not isinstance(message, AssistantMessage):
        return message
    parts = tuple(
        msgspec.structs.replace(part, opaque=None) if isinstance(part, ToolCall) else part
        for part in message.parts
        if not isinstance(part, Opaque)
    )
    return msgspec.structs.replace(message, parts=parts)


def without_media(message: Message) -> Message:
    if isinstance(message, Results):
        return Results(message.seq, tuple(map(named_only, message.results)))
    return named_only(message) if isinstance(message, UserMessage) else message


def named_only(said: WithText) -> WithText:
    if not said.media:
        return said
    names = ", ".join(item.name or item.media_type for item in said.media)
    text = f"{said.text}\n[attachments no longer shown: {names}]"
    return msgspec.structs.replace(said, text=text, media=())

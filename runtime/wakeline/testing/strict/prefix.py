"""A prompt as a provider holds it: a chain of counted, hashed blocks that can be rewound."""

import hashlib
from typing import NamedTuple

import attrs

from wakeline.testing.prompt import PromptMessage
from wakeline.testing.strict.rules import MEDIA_TOKENS, Rules

PAGE_TOKENS = 128


class PrefixBlock(NamedTuple):
    """The running hash and counts of a prompt, up to and including one block."""

    digest: bytes
    """Of this block and all before it."""
    tokens: int
    """In this block and all before it."""
    media: int = 0
    """The images and PDFs in this block and all before it."""


class Mark(NamedTuple):
    """A cache breakpoint: the index of its block, and its time to live in seconds."""

    block: int
    ttl: int


@attrs.frozen
class Position:
    """What the rules need to know of the items read so far."""

    last: str = ""
    """The kind of the latest item, in the dialect's own terms."""
    open_calls: tuple[str, ...] = ()
    """The ids that still need a result."""
    origin: str = ""
    """Names the item that awaits those results, or its follower."""
    spoken: bytes = b""
    """The digest of all blocks but thinking, to which a signature is bound."""
    signature: str = ""
    """That of the latest thinking block."""


class Checkpoint(NamedTuple):
    """The lengths and the position to which a `Prefix` can be rewound."""

    blocks: int
    pages: int
    marks: int
    ids: int
    messages: int
    last_message: list[PromptMessage]
    position: Position


class Prefix:
    """The part of a prompt that has been read so far, as hashed and counted blocks."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.model = ""
        self.blocks = [PrefixBlock(b"", 0)]
        self.pages: list[bytes] = []
        """A digest of the prompt so far, after every 128 tokens."""
        self.marks: list[Mark] = []
        self.ids: dict[str, str] = {}
        """Each id in use, with its tool's name if it is a call's."""
        self.messages: list[PromptMessage] = []
        self.position = Position()

    @property
    def tokens(self) -> int:
        return self.blocks[-1].tokens

    def begin(self, model: str, *partition: object) -> None:
        """Start a prompt. Two prompts share no cache unless their model and `partition` agree."""
        self.model = model
        self.blocks = [PrefixBlock(fingerprint(model, repr(partition)), 0)]

    def add(self, label: str, text: str = "", media: int = 0) -> None:
        """Append a block. `label` tells it from others with that text, and counts for nothing."""
        before, start, attached = self.blocks[-1]
        end = start + self.rules.tokens(text) + media * MEDIA_TOKENS
        running, done = hashlib.sha256(before + fingerprint(label)), 0
        for boundary in range((len(self.pages) + 1) * PAGE_TOKENS, end + 1, PAGE_TOKENS):
            upto = int((boundary - start) * self.rules.chars_per_token)
            running.update(text[done:upto].encode())
            self.pages.append(running.digest())
            done = upto
        running.update(text[done:].encode())
        self.blocks.append(PrefixBlock(running.digest(), end, attached + media))

    def move(self, **changes: object) -> None:
        self.position = attrs.evolve(self.position, **changes)  # type: ignore[arg-type]

    def close_call(self, call_id: str) -> bool:
        """Take a result for `call_id`, if one is due."""
        open_calls = self.position.open_calls
        self.move(open_calls=tuple(other for other in open_calls if other != call_id))
        return call_id in open_calls

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            blocks=len(self.blocks),
            pages=len(self.pages),
            marks=len(self.marks),
            ids=len(self.ids),
            messages=len(self.messages),
            last_message=self.messages[-1:],
            position=self.position,
        )

    def rewind(self, to: Checkpoint) -> None:
        del self.blocks[to.blocks :], self.pages[to.pages :], self.marks[to.marks :]
        self.messages[max(to.messages - 1, 0) :] = to.last_message
        while len(self.ids) > to.ids:
            self.ids.popitem()
        self.position = to.position


def fingerprint(*parts: str | bytes) -> bytes:
    data = [p.encode("utf-8", "surrogatepass") if isinstance(p, str) else p for p in parts]
    return hashlib.sha256(b"\0".join(data)).digest()[:12]

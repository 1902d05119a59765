"""Turns a conversation into request bodies, encoding and hashing each message once."""

import hashlib
from collections.abc import Mapping, Sequence

import attrs

from wakeline_actors.core.conversation import Conversation
from wakeline_actors.core.messages import RUNTIME, AssistantMessage, Message, UserMessage, media_of
from wakeline_actors.model.protocol import Dialect, ModelRequest, Place, Preamble
from wakeline_journal.records import Digest, Measure, Target

Breakpoints = tuple[str | int, ...]


def plan_breakpoints(
    target: Target, preamble: Preamble, messages: Sequence[Message]
) -> Breakpoints:
    """Where to mark the cache: the tools, the prompt, the last request's end and this one's.

    A mark finds an entry at most 20 blocks back. The mark at the last request's end makes the
    hit certain, however many calls and results came since.
    """
    if not (target.caching and target.caching.breakpoints):
        return ()
    parts = {"tools": preamble.tools, "system": preamble.slots}
    marks: list[str | int] = [name for name, part in parts.items() if part]
    positions = range(len(messages) - 1, 0, -1)
    reply = next((at for at in positions if isinstance(messages[at], AssistantMessage)), None)
    if reply:
        marks.append(reply - 1)
    if messages:
        marks.append(len(messages) - 1)
    return tuple(marks)


@attrs.define
class Body:
    """An encoded request, with its SHA-256 and the size and hash of its messages."""

    data: bytes
    hash: str
    conversation: Measure


class Transcript:
    """The encoded prefix of one generation, for one target."""

    def __init__(self, target: Target, dialect: Dialect, preamble: Preamble, generation: int):
        self.target = target
        self.dialect = dialect
        self.preamble = preamble
        self.generation = generation
        self._prefix = bytearray()
        self._hash = hashlib.sha256()
        self._head = 0
        self._messages_hash = hashlib.sha256()
        """The running hash of the prefix's messages, without its head."""
        self._settled = 0
        """How many messages the prefix holds. No later request puts a cache breakpoint on them."""

    def media(self, messages: Sequence[Message]) -> set[Digest]:
        """The blobs that `encode` will need."""
        return {item.blob for message in messages[self._settled :] for item in media_of(message)}

    def encode(
        self,
        messages: Sequence[Message],
        breakpoints: Breakpoints,
        blobs: Mapping[Digest, bytes],
        ask: UserMessage | None = None,
    ) -> Body:
        """`ask` follows the messages in this request alone."""
        if not self._prefix:
            named = [mark for mark in breakpoints if isinstance(mark, str)]
            self._settle(self.dialect.head(self.target, self.preamble, named))
            self._head = len(self._prefix)
        marked = [mark for mark in breakpoints if isinstance(mark, int)]
        first_marked = min(marked, default=len(messages))
        rest: list[bytes] = []
        for at in range(self._settled, len(messages)):
            place = Place(
                previous=messages[at - 1] if at else None,
                generation=self.generation,
                blobs=blobs,
                breakpoint=at in marked,
            )
            data = self.dialect.message(self.target, messages[at], place)
            if at:
                data = b"," + data
            if at < first_marked:
                self._settle(data)
                self._messages_hash.update(data)
                self._settled += 1
            else:
                rest.append(data)
        if ask:
            place = Place(messages[-1] if messages else None, self.generation, blobs)
            data = self.dialect.message(self.target, ask, place)
            rest.append(b"," + data if messages else data)
        return self._finish(b"".join(rest))

    def _finish(self, rest: bytes) -> Body:
        whole, messages_hash = self._hash.copy(), self._messages_hash.copy()
        whole.update(rest + b"]}")
        messages_hash.update(rest)
        conversation = Measure(
            len(self._prefix) - self._head + len(rest), messages_hash.hexdigest()[:12]
        )
        return Body(b"".join((self._prefix, rest, b"]}")), whole.hexdigest(), conversation)

    def _settle(self, data: bytes) -> None:
        self._prefix += data
        self._hash.update(data)


@attrs.frozen
class Ask:
    """A request for a summary. An attempt that is given one asks for that instead of a reply."""

    text: str
    alone: bool = False
    """Whether the text is the whole request, or follows the session's own."""
    most: int | None = None
    """The characters after which the reply is cut off, so that it cannot tie up the server."""


def encode_request(
    conversation: Conversation,
    transcript: Transcript,
    blobs: Mapping[Digest, bytes],
    ask: Ask | None,
    breakpoints: Breakpoints | None = None,
) -> tuple[Body, ModelRequest, Breakpoints]:
    """Encode the next request. A replay passes the breakpoints that were recorded."""
    messages, preamble = [] if ask and ask.alone else conversation.messages, transcript.preamble
    if breakpoints is None:
        breakpoints = plan_breakpoints(transcript.target, preamble, messages)
    asking = UserMessage(0, ask.text, RUNTIME) if ask else None
    body = transcript.encode(messages, breakpoints, blobs, asking)
    request = ModelRequest(body.data, preamble, [*messages, asking] if asking else messages)
    return body, request, breakpoints

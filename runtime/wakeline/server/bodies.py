"""The bodies of requests. An unknown field is refused, since it is likely to be a misspelt one."""

from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from litestar.params import QueryParameter

import wakeline
from wakeline_journal.names import MAX_NAME_CHARS

MAX_NUMBER = 2**53
"""Above any seq, and within what both JavaScript and SQL hold exactly."""
MAX_PAGE = 1000
MAX_CALLS = 1000
"""The most tool calls in one message of a history.

Pairing them with their results takes quadratic time.
"""

Name: TypeAlias = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Seq: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_NUMBER)]
Position: TypeAlias = Annotated[int, QueryParameter(ge=0, le=MAX_NUMBER)]
Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)]
Where: TypeAlias = Annotated[
    str | None, QueryParameter(description="A JSON object. Its keys must match the context's.")
]


def check_history(messages: list[dict[str, Any]]) -> None:
    for number, message in enumerate(messages, 1):
        calls = message.get("tool_calls")
        if isinstance(calls, list) and len(calls) > MAX_CALLS:
            raise wakeline.InputTooLarge(
                f"message {number} has {len(calls):,} tool calls; the limit is {MAX_CALLS:,}"
            )


class RequestBody(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of all request bodies, which makes them refuse unknown fields."""


class File(RequestBody, frozen=True):
    """An attachment of a message."""

    data: Annotated[bytes, msgspec.Meta(description="A PNG, JPEG, GIF, WebP or PDF, in base64.")]
    name: str = ""


class Message(RequestBody, frozen=True):
    """A message to deliver to a session."""

    text: str
    id: Name | None = None
    lane: wakeline.Lane = wakeline.Lane.NEXT_TURN
    agent: Name | None = None
    context: dict[str, Any] | None = None
    source: Name = "user"
    pinned: bool = False
    attachments: tuple[File, ...] = ()

    @property
    def options(self) -> dict[str, Any]:
        """For `send`, `run` and `stream`."""
        return {
            "id": self.id,
            "lane": self.lane,
            "source": self.source,
            "pinned": self.pinned,
            "attachments": [wakeline.Attachment(file.data, file.name) for file in self.attachments],
        }


class History(RequestBody, frozen=True):
    """A conversation from which to begin a new session."""

    messages: Annotated[list[dict[str, Any]], msgspec.Meta(description="In OpenAI's chat format.")]
    id: Name | None = None
    agent: Name | None = None
    context: dict[str, Any] | None = None


class DeliveryId(RequestBody, frozen=True):
    """The body of a retry or a cancel, which may name a delivery."""

    id: Name | None = None


class Fork(RequestBody, frozen=True):
    """Where to fork a session, with the id and the agent of the fork."""

    at: Seq | None = None
    id: Name | None = None
    agent: Name | None = None


class Hide(RequestBody, frozen=True):
    """The item to take out of the model's context."""

    seq: Seq


class Approval(RequestBody, frozen=True):
    """The approval of a pending call."""

    by: str = ""


class Denial(RequestBody, frozen=True):
    """The denial of a pending call, with the reason that the model is told."""

    reason: str = ""
    by: str = ""


class Verdict(RequestBody, frozen=True):
    """What became of a call whose outcome was unknown."""

    verdict: Literal["applied", "not_applied", "unknown"]
    result: Any = None
    by: str = ""


class Answer(RequestBody, frozen=True):
    """The result of a deferred call."""

    value: Any
    by: str = ""

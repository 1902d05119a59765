"""A conversation from elsewhere, in the terms that all of its formats share."""

import base64
from collections.abc import Sequence
from typing import TypeAlias

import attrs

from wakeline_actors.core.messages import PERSON
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import IMPORTED, Money, Outcome, Part, Stop, Target, ToolSpec, Usage


@attrs.frozen
class UserTurn:
    text: str
    attachments: tuple[Attachment, ...] = ()
    source: str = PERSON
    time: float | None = None


@attrs.frozen
class ModelCall:
    """What is known of one call to a model."""

    target: Target
    usage: Usage | None = None
    cost: Money | None = None
    began: float | None = None


@attrs.frozen
class ReplyTurn:
    spent: ModelCall
    parts: tuple[Part, ...]
    labels: tuple[str, ...] = ()
    """The provider's id of each call. They may repeat, or be empty."""
    stop: Stop = Stop.END
    time: float | None = None
    broke_off: tuple[Outcome, str] | None = None
    """How and why the run ended, if this reply was never finished."""


@attrs.frozen
class ResultTurn:
    label: str
    tool: str
    output: ToolOutput
    time: float | None = None


@attrs.frozen
class DiscardedReply:
    """A call to a model that was paid for, and whose reply is no part of the conversation."""

    spent: ModelCall
    reason: str
    time: float | None = None


@attrs.frozen
class SummaryTurn:
    summary: str
    kept: int
    """The position of the first turn that stays in the context."""
    spent: ModelCall | None = None
    time: float | None = None


Turn: TypeAlias = UserTurn | ReplyTurn | ResultTurn | DiscardedReply | SummaryTurn


@attrs.frozen
class ForeignConversation:
    turns: Sequence[Turn]
    prompt: str = ""
    tools: tuple[ToolSpec, ...] = ()
    began: float | None = None
    ignored: frozenset[str] = frozenset()
    """The keys that held something, and were not read."""


def foreign_target(provider: str, model: str, dialect: str = "chat") -> Target:
    """Its account is no real one, so its reasoning is never sent to a live model."""
    return Target(provider, model, dialect, account=IMPORTED)


def attachment_of(encoded: str, name: str = "") -> Attachment:
    """From Base64, bare or in a data URL."""
    try:
        data = base64.b64decode("".join(encoded.rpartition(",")[2].split()), validate=True)
    except ValueError:
        raise InvalidInput("an image or a file is not valid Base64") from None
    return Attachment(data, name)

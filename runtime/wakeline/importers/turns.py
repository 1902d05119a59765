"""An imported conversation, in a form that is the same for every source format."""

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
    """A message to the model, from a person or from another `source`."""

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
    """A reply from the model, with the call that produced it."""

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
    """A tool's result. `label` is the provider's id of the call that it answers."""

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
    """A compaction that replaced earlier turns with a summary."""

    summary: str
    kept: int
    """The position of the first turn that stays in the context."""
    spent: ModelCall | None = None
    time: float | None = None


Turn: TypeAlias = UserTurn | ReplyTurn | ResultTurn | DiscardedReply | SummaryTurn


@attrs.frozen
class ForeignConversation:
    """A whole conversation from another program, with its prompt and its tools."""

    turns: Sequence[Turn]
    prompt: str = ""
    tools: tuple[ToolSpec, ...] = ()
    began: float | None = None
    ignored: frozenset[str] = frozenset()
    """The keys that held something, and were not read."""


def foreign_target(provider: str, model: str, dialect: str = "chat") -> Target:
    """The target of an imported call.

    Its account is not a real one, so its reasoning is never sent to a live model.
    """
    return Target(provider, model, dialect, account=IMPORTED)


def attachment_of(encoded: str, name: str = "") -> Attachment:
    """Decode an attachment from Base64, which may be bare or in a data URL."""
    try:
        data = base64.b64decode("".join(encoded.rpartition(",")[2].split()), validate=True)
    except ValueError:
        raise InvalidInput("an image or a file is not valid Base64") from None
    return Attachment(data, name)

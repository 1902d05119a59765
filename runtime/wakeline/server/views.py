"""The bodies of responses."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Generic, Literal, Self, TypeVar, assert_never

import msgspec

import wakeline
from wakeline.tools.results import to_text
from wakeline_journal.records import AnyRecord, Media, Tally, ToolCall

Item = TypeVar("Item")


class Page(msgspec.Struct, Generic[Item]):
    """One page of a listing."""

    items: list[Item]
    next: int | str | None
    """For the route's paging parameter. None on the last page."""


class RecordPage(msgspec.Struct):
    """One page of a session's records."""

    items: list[AnyRecord]
    next: int | None


class Tokens(wakeline.Usage, frozen=True, omit_defaults=False):
    """A usage in which every count is written out, even if it is zero."""


class Spending(msgspec.Struct, kw_only=True):
    """The usage and cost fields that a run's result and a session's summary share."""

    usage: Tokens | None
    cost: Decimal | None
    currency: str | None
    partial: bool


def _spending(tally: Tally) -> dict[str, Any]:
    return {
        "usage": tally.usage and Tokens(*msgspec.structs.astuple(tally.usage)),
        "cost": tally.cost,
        "currency": tally.currency,
        "partial": tally.partial,
    }


class Accepted(msgspec.Struct):
    """The session and the delivery id of a message that has been stored."""

    session: str
    id: str


class Cancelled(msgspec.Struct):
    """Whether there was a run to cancel."""

    cancelled: bool


class RunResult(Spending):
    """How a run ended, or what it waits for."""

    session: str
    outcome: wakeline.Outcome
    text: str
    output: Any
    reason: str
    pending: Sequence[wakeline.Pending]

    @classmethod
    def of(cls, result: wakeline.Result[Any]) -> Self:
        return cls(
            session=result.session,
            outcome=result.outcome,
            text=result.text,
            output=plain_output(result),
            reason=result.reason,
            pending=result.pending,
            **_spending(result.tally),
        )


def plain_output(result: wakeline.Result[Any]) -> Any:
    """A run's output as JSON.

    None if the run did not complete, or the agent's output type has changed since.
    """
    try:
        output = result.output
    except (wakeline.NoOutput, ValueError):
        return None
    # In a list, since a lone string would be written bare.
    return output if type(output) is str else msgspec.json.decode(to_text([output]))[0]


class SessionSummary(Spending):
    """A session's status, pending items and cost."""

    id: str
    number: int
    agent: str
    status: wakeline.Status
    title: str
    context: dict[str, Any]
    parent: str | None
    created: float
    updated: float
    seq: int
    queued: int
    owned: bool
    pending: Sequence[wakeline.Pending]

    @classmethod
    def of(cls, info: wakeline.SessionInfo, pending: Sequence[wakeline.Pending]) -> Self:
        return cls(
            id=info.id,
            number=info.number,
            agent=info.agent,
            status=info.status,
            title=info.overview.title,
            context=info.context,
            parent=info.parent,
            created=info.created,
            updated=info.updated,
            seq=info.seq,
            queued=info.overview.queued + info.unread,
            owned=info.owned,
            pending=pending,
            **_spending(info.overview.tally),
        )


class Said(msgspec.Struct, omit_defaults=True):
    """A message of the conversation."""

    role: Literal["user", "assistant", "tool"]
    seq: int
    text: str
    source: str | None = None
    media: tuple[Media, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    call: int | None = None
    tool: str | None = None
    error: bool = False

    @classmethod
    def of(
        cls, said: wakeline.UserMessage | wakeline.AssistantMessage | wakeline.ToolMessage
    ) -> Self:
        match said:
            case wakeline.UserMessage():
                return cls(
                    role="user", seq=said.seq, text=said.text, source=said.source, media=said.media
                )
            case wakeline.AssistantMessage():
                return cls("assistant", said.seq, said.text, calls=tuple(said.calls))
            case wakeline.ToolMessage(call=call, tool=tool, error=error, media=media):
                return cls(
                    "tool", said.seq, said.text, media=media, call=call, tool=tool, error=error
                )
        assert_never(said)


class AgentSummary(msgspec.Struct):
    """An agent that the server runs, with its models and its tools."""

    name: str
    model: str
    fallbacks: list[str]
    tools: list[str]
    output: dict[str, Any] | None
    """The JSON Schema of its answers, unless they are text."""

    @classmethod
    def of(cls, agent: wakeline.Agent[Any]) -> Self:
        return cls(
            name=agent.name,
            model=agent.model.target.label,
            fallbacks=[model.target.label for model in agent.fallbacks],
            tools=list(agent.tools),
            output=dict(agent.output.schema) if agent.output else None,
        )

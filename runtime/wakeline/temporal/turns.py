"""What passes between a workflow and its activities. All of it is kept in Temporal's history."""

import dataclasses
from typing import Any, Literal, Self

RUN_TURN = "wakeline.run_turn"
CANCEL_TURN = "wakeline.cancel_turn"

Verdict = Literal["applied", "not_applied", "unknown"]


@dataclasses.dataclass(frozen=True)
class Decision:
    """A decision on a pending call. The methods of `Pending` make one."""

    id: str
    decision: Literal["approved", "denied", "answered", "applied", "not_applied", "unknown"]
    value: Any = None
    by: str = ""


@dataclasses.dataclass(frozen=True)
class Pending:
    """A call that the run waits on."""

    id: str
    kind: str
    """`approval`, `verdict` or `answer`."""
    tool: str
    arguments: dict[str, Any] | None
    """With `payload`, None if they are too large for a history. The journal has them."""
    payload: Any = None
    expires: float | None = None

    def approve(self, by: str = "") -> Decision:
        return Decision(id=self.id, decision="approved", value=None, by=by)

    def deny(self, reason: str = "", by: str = "") -> Decision:
        return Decision(id=self.id, decision="denied", value=reason, by=by)

    def resolve(self, verdict: Verdict, result: Any = None, by: str = "") -> Decision:
        return Decision(id=self.id, decision=verdict, value=result, by=by)

    def answer(self, value: Any, by: str = "") -> Decision:
        return Decision(id=self.id, decision="answered", value=value, by=by)


@dataclasses.dataclass(frozen=True)
class TurnResult:
    """How a turn's run ended, or what it waits for, in types that Temporal can store."""

    session: str
    id: str
    """The turn's delivery id."""
    outcome: str
    """`completed`, `waiting` or `cancelled`; in the details of a RunFailed, `failed` or `limit`."""
    text: str
    truncated: bool
    """Whether `text` is only the start of the reply."""
    pending: list[Pending]
    usage: dict[str, int] | None
    cost: str | None
    """A decimal number, of `currency`."""
    currency: str | None


@dataclasses.dataclass(frozen=True)
class Turn:
    """What a workflow asks of a session: to take a message, to retry, or to wait for a run."""

    session: str
    text: str | None = None
    """With none, the turn waits for the run of the message that is sent with `id`."""
    _: dataclasses.KW_ONLY
    agent: str | None = None
    context: dict[str, Any] | None = None
    id: str | None = None
    """The delivery id. With `text` or `retry`, it is by default derived from the workflow's run."""
    retry: bool = False
    """In place of `text`: go on after a failure, a limit or a cancel."""
    decisions: list[Decision] = dataclasses.field(default_factory=list)
    reply_chars: int = 50_000
    """How much of the reply comes back. 0 keeps all of it out of the history."""

    @property
    def delivers(self) -> bool:
        """Whether the turn makes its own delivery."""
        return self.text is not None or self.retry

    def rejoin(self, result: TurnResult, *decisions: Decision) -> Self:
        """The turn that gave this result, to be run again once these have been decided."""
        return dataclasses.replace(self, id=result.id, decisions=list(decisions))

"""What a run came to, and what it waits for."""

import copy
from decimal import Decimal
from typing import Any, Generic, cast

import attrs

from wakeline.api.agent import Output
from wakeline_actors.tools.protocol import OutputType
from wakeline_journal.errors import WakelineError
from wakeline_journal.records import DecisionRequested, Json, Need, Outcome, Tally, Usage


@attrs.frozen
class Pending:
    """A call that waits for `approve` or `deny`, for `resolve`, or for `answer`."""

    id: str
    kind: Need
    tool: str
    arguments: dict[str, Json]
    session: str
    payload: Json = None
    """What the tool gave to `Defer`."""
    expires: float | None = None
    child: str | None = None
    """The session of the subagent, if it is one that waits."""

    @property
    def label(self) -> str:
        return f"{self.kind} {self.id} ({self.tool})"

    @classmethod
    def of(cls, session: str, asked: DecisionRequested) -> "Pending":
        arguments, payload = copy.deepcopy((asked.arguments, asked.payload))
        return cls(
            str(asked.seq),
            asked.need,
            asked.tool,
            arguments,
            session,
            payload,
            asked.expires,
            asked.via[0] if asked.via else None,
        )


@attrs.frozen
class Result(Generic[Output]):
    """How a run ended, or what it waits for, with its answer and what it used."""

    session: str
    outcome: Outcome
    text: str
    """Of the run's last reply."""
    tally: Tally = attrs.field(repr=False)
    reason: str = ""
    """Why the run failed, or which limit it reached."""
    pending: tuple[Pending, ...] = ()
    _output_type: OutputType | None = attrs.field(default=None, repr=False, eq=False)

    @property
    def output(self) -> Output:
        """The answer as the agent's output type, or as text if it has none."""
        if self.outcome is not Outcome.COMPLETED:
            raise NoOutput(
                f"the run of session {self.session!r} has no output: it is {self.outcome}"
            )
        return cast(Output, self._output_type.parse(self.text) if self._output_type else self.text)

    @property
    def usage(self) -> Usage | None:
        """None if no attempt of the run reported any."""
        return self.tally.usage

    @property
    def cost(self) -> Decimal | None:
        """None if no attempt has a price, or if they are in several currencies."""
        return self.tally.cost

    @property
    def currency(self) -> str | None:
        return self.tally.currency

    @property
    def partial(self) -> bool:
        """Whether `usage` or `cost` leaves out an attempt for which it is unknown."""
        return self.tally.partial


class RunFailed(WakelineError):
    """A run failed or reached a limit. `session.retry()` goes on from where it stopped."""

    def __init__(self, result: Result[Any]) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        verb = "stopped" if self.result.outcome is Outcome.LIMIT else "failed"
        return f"the run of session {self.result.session!r} {verb}: {self.result.reason}"


class NoOutput(WakelineError):
    """The run has not completed."""


class MessageRefused(WakelineError):
    """One of the agent's hooks turned the message away."""

"""Every kind of record, for `match` and `isinstance`."""

from wakeline_journal.records.attempts import (
    BreakerChanged,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
    ReasoningDropped,
)
from wakeline_journal.records.calls import (
    CallChecked,
    Decided,
    DecisionRequested,
    ToolReturned,
    ToolStarted,
)
from wakeline_journal.records.session import (
    AgentDefined,
    CancelRequested,
    InputReceived,
    InputRefused,
    Note,
    Prompted,
    RetryRequested,
    RunEnded,
    RunStarted,
    RunWaiting,
    SessionOpened,
    Steered,
)

__all__ = [
    "AgentDefined",
    "BreakerChanged",
    "CallChecked",
    "CancelRequested",
    "Decided",
    "DecisionRequested",
    "InputReceived",
    "InputRefused",
    "ModelCalled",
    "ModelFailed",
    "ModelReturned",
    "ModelSwitched",
    "Note",
    "Prompted",
    "ReasoningDropped",
    "RetryRequested",
    "RunEnded",
    "RunStarted",
    "RunWaiting",
    "SessionOpened",
    "Steered",
    "ToolReturned",
    "ToolStarted",
]

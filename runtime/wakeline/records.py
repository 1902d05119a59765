"""Every kind of record, for `match` and `isinstance`."""

from wakeline_journal.records.accounts import Rent, Shape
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
from wakeline_journal.records.compaction import (
    CompactionDeclined,
    CompactionReady,
    CompactionRequested,
    Dropped,
    Summarized,
    SummaryRejected,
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
    "CompactionDeclined",
    "CompactionReady",
    "CompactionRequested",
    "Decided",
    "DecisionRequested",
    "Dropped",
    "InputReceived",
    "InputRefused",
    "ModelCalled",
    "ModelFailed",
    "ModelReturned",
    "ModelSwitched",
    "Note",
    "Prompted",
    "ReasoningDropped",
    "Rent",
    "RetryRequested",
    "RunEnded",
    "RunStarted",
    "RunWaiting",
    "SessionOpened",
    "Shape",
    "Steered",
    "Summarized",
    "SummaryRejected",
    "ToolReturned",
    "ToolStarted",
]

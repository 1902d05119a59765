"""Durable LLM agents: each session is an actor over an append-only journal."""

from wakeline import records
from wakeline.api.agent import Agent
from wakeline.api.blocking import BlockingRuntime, BlockingSession, open_blocking_runtime
from wakeline.api.decisions import NotPending
from wakeline.api.journals import open_journal
from wakeline.api.prompt import Extension, PromptFile
from wakeline.api.result import MessageRefused, NoOutput, Pending, Result, RunFailed
from wakeline.api.runtime import Runtime
from wakeline.api.session import Session
from wakeline.api.startup import open_runtime
from wakeline.api.streams import Follower, RunStream
from wakeline.bridge.journals import BlockingJournal
from wakeline.providers import model
from wakeline.tools import Tool, tool, workspace_tools
from wakeline_actors.core.messages import AssistantMessage, ToolMessage, UserMessage
from wakeline_actors.live.events import DraftVoided, Event, Progress, TextDelta
from wakeline_actors.model.protocol import Completion, Model, ModelError, ModelRequest
from wakeline_actors.model.route import Retry
from wakeline_actors.sanitize import Secrets
from wakeline_actors.subscribers.compactor.strategies import (
    Compaction,
    SlidingWindow,
    Span,
    Strategy,
    Summarize,
    TokenBudget,
)
from wakeline_actors.subscribers.protocol import SessionView, Subscriber
from wakeline_actors.supervisor.health import Health
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.guards import Hook, Input, Refuse, Ruling
from wakeline_actors.tools.protocol import Call, Defer, ToolContext, ToolError, ToolOutput, Toolset
from wakeline_journal.errors import (
    DeliveryConflict,
    InputTooLarge,
    InvalidInput,
    JournalDamaged,
    MessageHeld,
    QueueFull,
    RuntimeClosed,
    SessionCrashed,
    SessionExists,
    SessionMismatch,
    StorageFailed,
    UnknownSession,
    UnsupportedFormat,
    WakelineError,
)
from wakeline_journal.protocol import Journal
from wakeline_journal.records import (
    Fault,
    Lane,
    Limits,
    Money,
    Note,
    Opaque,
    Outcome,
    Part,
    Record,
    Stop,
    Target,
    Text,
    ToolCall,
    Usage,
)
from wakeline_journal.session_info import SessionInfo, Status

__all__ = [
    "Agent",
    "AssistantMessage",
    "Attachment",
    "BlockingJournal",
    "BlockingRuntime",
    "BlockingSession",
    "Call",
    "Compaction",
    "Completion",
    "Defer",
    "DeliveryConflict",
    "DraftVoided",
    "Event",
    "Extension",
    "Fault",
    "Follower",
    "Health",
    "Hook",
    "Input",
    "InputTooLarge",
    "InvalidInput",
    "Journal",
    "JournalDamaged",
    "Lane",
    "Limits",
    "MessageHeld",
    "MessageRefused",
    "Model",
    "ModelError",
    "ModelRequest",
    "Money",
    "NoOutput",
    "NotPending",
    "Note",
    "Opaque",
    "Outcome",
    "Part",
    "Pending",
    "Progress",
    "PromptFile",
    "QueueFull",
    "Record",
    "Refuse",
    "Result",
    "Retry",
    "Ruling",
    "RunFailed",
    "RunStream",
    "Runtime",
    "RuntimeClosed",
    "Secrets",
    "Session",
    "SessionCrashed",
    "SessionExists",
    "SessionInfo",
    "SessionMismatch",
    "SessionView",
    "SlidingWindow",
    "Span",
    "Status",
    "Stop",
    "StorageFailed",
    "Strategy",
    "Subscriber",
    "Summarize",
    "Target",
    "Text",
    "TextDelta",
    "TokenBudget",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolMessage",
    "ToolOutput",
    "Toolset",
    "UnknownSession",
    "UnsupportedFormat",
    "Usage",
    "UserMessage",
    "WakelineError",
    "model",
    "open_blocking_runtime",
    "open_journal",
    "open_runtime",
    "records",
    "tool",
    "workspace_tools",
]

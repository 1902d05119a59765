"""Durable LLM agents: each session is an actor over an append-only journal."""

from wakeline import records
from wakeline.api.agent import Agent
from wakeline.api.decisions import NotPending
from wakeline.api.startup import open_journal
from wakeline.api.startup import open_runtime
from wakeline.api.prompt import Extension, PromptFile
from wakeline.api.result import MessageRefused, NoOutput, Pending, Result, RunFailed
from wakeline.api.runtime import Runtime
from wakeline.api.session import Session
from wakeline.api.streams import Follower, RunStream
from wakeline.api.blocking import BlockingRuntime
from wakeline.api.blocking import BlockingSession
from wakeline.api.blocking import open_blocking_runtime
from wakeline.providers import model
from wakeline.tools import Tool, tool, workspace_tools
from wakeline_actors.subscribers.compactor.strategies import Compaction
from wakeline_actors.subscribers.compactor.strategies import SlidingWindow
from wakeline_actors.subscribers.compactor.strategies import Span
from wakeline_actors.subscribers.compactor.strategies import Strategy
from wakeline_actors.subscribers.compactor.strategies import Summarize
from wakeline_actors.subscribers.compactor.strategies import TokenBudget
from wakeline_actors.live.events import DraftVoided, Event, Progress, TextDelta
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.core.messages import ToolMessage
from wakeline_actors.core.messages import UserMessage
from wakeline_actors.subscribers.protocol import SessionView, Subscriber
from wakeline_actors.supervisor.health import Health
from wakeline_actors.model.route import Retry
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.guards import Hook, Input, Refuse, Ruling
from wakeline_actors.tools.protocol import Call, Defer, ToolContext, ToolError, ToolOutput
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
from wakeline_journal.records import Usage
from wakeline_journal.records import Limits
from wakeline_journal.records import Record
from wakeline_journal.records import Lane, Note, Outcome
from wakeline_journal.session_info import SessionInfo
from wakeline_journal.session_info import Status

__all__ = [
    "Agent",
    "AssistantMessage",
    "Attachment",
    "BlockingRuntime",
    "BlockingSession",
    "Call",
    "Compaction",
    "Defer",
    "DeliveryConflict",
    "DraftVoided",
    "Event",
    "Extension",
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
    "NoOutput",
    "NotPending",
    "Note",
    "Outcome",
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
    "Session",
    "SessionCrashed",
    "SessionExists",
    "SessionInfo",
    "SessionMismatch",
    "SessionView",
    "SlidingWindow",
    "Span",
    "Status",
    "StorageFailed",
    "Strategy",
    "Subscriber",
    "Summarize",
    "TextDelta",
    "TokenBudget",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolMessage",
    "ToolOutput",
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

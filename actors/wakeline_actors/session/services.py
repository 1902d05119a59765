"""What the sessions of a runtime share, and what they may ask of their supervisor."""

import contextvars
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

import attrs

from wakeline_actors.model.gate import Gate
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.blueprint import Blueprint
from wakeline_journal.protocol import Journal
from wakeline_journal.records.codec import Entry
from wakeline_journal.session_info import SessionInfo, SessionRef
from wakeline_journal.write_types import Delivery, Receipt


@attrs.define(kw_only=True)
class Services:
    """The objects that all sessions of a runtime share."""

    journal: Journal
    secrets: Secrets
    deps: Any
    clock: Callable[[], float]
    gates: Mapping[str, Gate]
    """By the identity of their targets."""
    context: contextvars.Context = attrs.field(factory=contextvars.copy_context)
    """The context variables of whoever opened the runtime."""


class Supervision(Protocol):
    """What a session asks of its supervisor: a slot to run in, and the running of its subagents."""

    @property
    def blueprints(self) -> Mapping[str, Blueprint]: ...

    async def wait_for_slot(self, session: str) -> None: ...

    def release_slot(self, session: str) -> None: ...

    def count(self, entries: list[Entry]) -> None:
        """Add committed records to the runtime's metrics."""

    def as_child(self, session: str) -> AbstractContextManager[None]:
        """For as long as the block lasts, that session is outside the cap on active ones."""

    async def deliver(self, delivery: Delivery, run: str | None = None) -> Receipt: ...

    async def wait_for_rest(self, session: SessionRef) -> SessionInfo: ...

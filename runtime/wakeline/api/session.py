"""A handle on one session: all that a caller can say to it, and read from it."""

import functools
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Literal, Protocol

from wakeline.api import decisions, mail
from wakeline.api.address import Address
from wakeline.api.agent import Agent, Output
from wakeline.api.result import NoOutput, Pending, Result
from wakeline.api.run_watch import Results, RunWatch, before_delivery, compacted
from wakeline.api.streams import Follower, RunStream
from wakeline.bridge.loop_dispatch import Dispatch, on_runtime_loop
from wakeline_actors.callbacks import convert
from wakeline_actors.core.messages import PERSON
from wakeline_actors.live.listener import Listener, LiveListener
from wakeline_actors.session.branches import check_hideable, fork, hide_now
from wakeline_actors.session.history import ChatMessage, MessageReader
from wakeline_actors.supervisor.rest import wait_for_rest
from wakeline_actors.supervisor.supervisor import Supervisor
from wakeline_actors.tools.attachment import Attachment
from wakeline_journal import reader
from wakeline_journal.errors import InvalidInput, SessionMismatch
from wakeline_journal.names import checked_name
from wakeline_journal.records import (
    CancelRequested,
    CompactionEnded,
    CompactionRequested,
    Decision,
    Digest,
    Hidden,
    Json,
    Lane,
    Need,
    Record,
    RetryRequested,
    RunEnded,
    RunOpener,
    Trigger,
)
from wakeline_journal.session_info import STOPPED, UNFINISHED, Incarnation, SessionInfo, Status

_VERDICTS = (Decision.APPLIED, Decision.NOT_APPLIED, Decision.UNKNOWN)


class _Runtime(Protocol):
    """What a handle needs of its runtime."""

    agents: Mapping[str, Agent[Any]]
    supervisor: Supervisor
    dispatch: Dispatch | None

    def session(
        self, id: str | None, agent: str | None, context: Mapping[str, Json] | None
    ) -> "Session[Any]": ...


class Session(Generic[Output]):
    """Cheap to make and to drop. The session itself begins with its first message."""

    def __init__(
        self, runtime: _Runtime, id: str, agent: str | None, context: Mapping[str, Json] | None
    ) -> None:
        self.id = id
        self.dispatch = runtime.dispatch
        self._runtime = runtime
        self._supervisor = runtime.supervisor
        self._journal = runtime.supervisor.journal
        self._secrets = runtime.supervisor.services.secrets
        self._clock = runtime.supervisor.services.clock
        masked = None if context is None else mail.context(self._secrets, context)
        self._address = Address(runtime.supervisor, id, agent, masked, list(runtime.agents))

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    # Saying

    @on_runtime_loop
    async def send(
        self,
        text: str,
        lane: Lane | str = Lane.NEXT_TURN,
        id: str | None = None,
        *,
        source: str = PERSON,
        attachments: Iterable[Attachment] = (),
        pinned: bool = False,
    ) -> str:
        """Deliver a message, and return its delivery id once it is on disk.

        The same `id` again delivers nothing. `lane="next_step"` steers the present run. Any
        `source` but "user" is named to the model. `pinned` keeps it through every compaction.
        """
        id = _new_id() if id is None else id
        record, blobs = mail.message(self._secrets, text, id, lane, source, attachments, pinned)
        await self._address.deliver(record, id, blobs=blobs)
        return id

    @on_runtime_loop
    async def run(
        self,
        text: str,
        id: str | None = None,
        *,
        lane: Lane | str = Lane.NEXT_TURN,
        source: str = PERSON,
        attachments: Iterable[Attachment] = (),
        pinned: bool = False,
    ) -> Result[Output]:
        """`send`, then the result of the run that takes the message. Raises RunFailed."""
        id = _new_id() if id is None else id
        record, blobs = mail.message(self._secrets, text, id, lane, source, attachments, pinned)
        watch, listener = await self._start(record, id, blobs)
        return await watch.result(listener)

    def stream(
        self,
        text: str,
        id: str | None = None,
        *,
        lane: Lane | str = Lane.NEXT_TURN,
        source: str = PERSON,
        attachments: Iterable[Attachment] = (),
        pinned: bool = False,
    ) -> RunStream[Output]:
        """`run`, as its events: `async with session.stream(text) as events`."""
        id = _new_id() if id is None else id
        record, blobs = mail.message(self._secrets, text, id, lane, source, attachments, pinned)
        return RunStream(functools.partial(self._start, record, id, blobs), self.dispatch)

    @on_runtime_loop
    async def retry(self, id: str | None = None) -> Result[Output]:
        """Go on after a failure, a limit or a cancel: a new run, with no new input."""
        id = _new_id() if id is None else id
        record = RetryRequested(checked_name("a delivery id", id))
        status = (await self.info()).status
        if not (status in STOPPED or await self._address.has_had(record)):
            raise InvalidInput(f"session {self.id!r} has nothing to retry: it is {status}")
        watch, listener = await self._start(record, id, {})
        return await watch.result(listener)

    @on_runtime_loop
    async def wait(self, *, through_pending: bool = False) -> Result[Output]:
        """Resume the session if it is unfinished, and give its last result once it is at rest.

        With `through_pending`, a run that waits for a decision is waited for too.
        """
        info = await self._address.info(runnable=True)
        if info.parent and info.status in UNFINISHED:
            raise SessionMismatch(f"session {self.id!r} is resumed through {info.parent!r}")
        info = await wait_for_rest(
            self._supervisor, info.incarnation, through_pending=through_pending
        )
        results = self._results(info.agent, info.number)
        if info.overview.status is Status.WAITING:
            return await results.waiting(info)
        ended = await reader.record_at(self._journal, info.incarnation, info.overview.settled)
        if not isinstance(ended, RunEnded):
            raise NoOutput(f"session {self.id!r} has had no run; send it a message")
        return await results.ended(ended)

    @on_runtime_loop
    async def result(self, id: str) -> Result[Output]:
        """What `run` gives, for the message with this delivery id. It may be yet to be sent."""
        channel, now = self._supervisor.channel(self.id), self._clock()
        checked_name("a delivery id", id)
        if not await self._address.find():
            await self._address.once_opened(channel)
        info = await self._address.info(runnable=True)
        channel = self._address.channel(info.number)
        sent = await self._was_sent(id)
        after = await before_delivery(self._journal, info, id) if sent else info.seq
        watch = RunWatch(self._results(info.agent, info.number), id, now)
        return await watch.result(Listener(self._journal, channel, after))

    @on_runtime_loop
    async def cancel(self, id: str | None = None) -> bool:
        """Cancel the present run, or the next if none has begun. False if there is neither.

        With a delivery `id`, cancel only the run that it opens. False if it has not been sent.
        """
        info = await self.info()
        if id is not None:
            # A cancel that came before its message would do nothing, and use up its key.
            if sent := await self._was_sent(checked_name("a delivery id", id)):
                await self._address.deliver(CancelRequested(id))
            return sent
        inbox = [item.record for item in await self._journal.inbox(info.incarnation)]
        unread = [each.id for each in inbox if isinstance(each, RunOpener)]
        run = (await self.info()).overview.run or next(iter(unread), None)
        if run is not None:
            await self._address.deliver(CancelRequested(run))
        return run is not None

    @on_runtime_loop
    async def compact(self) -> CompactionEnded:
        """Compact now, and give the record that says what came of it."""
        if (await self.info()).overview.pending:
            raise InvalidInput(
                f"session {self.id!r} waits in mid-step; decide what is pending first"
            )
        asked = CompactionRequested(Trigger.MANUAL, id=_new_id())
        receipt = await self._address.deliver(asked, runnable=True)
        listener = Listener(self._journal, self._address.channel(receipt.number), receipt.after)
        return await compacted(listener, asked.id)

    @on_runtime_loop
    async def hide(self, seq: int) -> None:
        """Put a placeholder where a message, reply, result or summary is. The record stays."""
        info = await self.info()
        await check_hideable(self._journal, info, seq)
        runs_here = info.agent in self._supervisor.blueprints and not info.parent
        if runs_here or not await hide_now(self._journal, info, seq, round(self._clock(), 3)):
            await self._address.deliver(Hidden(seq, with_summary=True))

    @on_runtime_loop
    async def fork(
        self,
        at: int | None = None,
        *,
        id: str | None = None,
        agent: Agent[Any] | str | None = None,
        progress: Callable[[int], None] = lambda seq: None,
    ) -> "Session[Any]":
        """A new session with this one's records up to `at`, or all of them.

        Its open calls are closed, not run. Send it a message, or `retry` a run that was cut.
        """
        info = await self.info()
        name = None if agent is None else _name_of(agent)
        branch = self._runtime.session(id, name, self._address.context)
        at, now = info.seq if at is None else at, round(self._clock(), 3)
        named = branch._address.agent or info.agent
        await fork(self._journal, info, at, branch.id, named, now, progress)
        return branch

    # Deciding

    @on_runtime_loop
    async def approve(self, id: str | int, by: str = "") -> None:
        """Let a call run, with exactly the arguments that were shown."""
        await self._decide(id, Need.APPROVAL, Decision.APPROVED, None, by)

    @on_runtime_loop
    async def deny(self, id: str | int, reason: str = "", by: str = "") -> None:
        await self._decide(id, Need.APPROVAL, Decision.DENIED, reason or None, by)

    @on_runtime_loop
    async def resolve(
        self,
        id: str | int,
        verdict: Literal["applied", "not_applied", "unknown"] | str,
        result: object = None,
        by: str = "",
    ) -> None:
        """Say what became of a call whose outcome is unknown. `not_applied` runs it now."""
        if verdict not in _VERDICTS:
            raise InvalidInput(f"a verdict is one of {', '.join(_VERDICTS)}; got {verdict!r}")
        if result is not None and verdict != Decision.APPLIED:
            raise InvalidInput(f"a call that is {verdict} has no result")
        await self._decide(id, Need.VERDICT, Decision(verdict), result, by)

    @on_runtime_loop
    async def answer(self, id: str | int, value: object, by: str = "") -> None:
        """Give a deferred call its result."""
        await self._decide(
            id, Need.ANSWER, Decision.ANSWERED, "null" if value is None else value, by
        )

    # Reading

    @on_runtime_loop
    async def info(self) -> SessionInfo:
        return await self._address.info()

    @on_runtime_loop
    async def pending(self) -> list[Pending]:
        return await decisions.undecided(self._journal, await self.info(), self._clock())

    @on_runtime_loop
    async def messages(self) -> list[ChatMessage]:
        """The whole conversation, with what has since left the model's context."""
        if (info := await self._address.find()) is None:
            return []
        history = MessageReader(self._journal, info.incarnation)
        await history.read()
        return history.said

    @on_runtime_loop
    async def records(self, after: int = 0, limit: int | None = None) -> list[Record]:
        if after < 0 or (limit is not None and limit < 1):
            raise InvalidInput(f"after must be 0 or more, and limit above 0; got {after}, {limit}")
        if (info := await self._address.find()) is None:
            return []
        until = info.seq if limit is None else min(after + limit, info.seq)
        return await reader.records(self._journal, info.incarnation, after, until)

    def follow(self, after: int = 0) -> Follower:
        """Every record after `after`, with live text and progress, for as long as it is read."""
        since = self._clock()

        if after < 0:
            raise InvalidInput(f"after must be 0 or more; got {after}")
        listen = functools.partial(LiveListener, self._journal, after=after, since=since)
        return Follower(self._address, listen, self.dispatch)

    # The rest is how

    def _results(self, agent: str, number: int) -> Results:
        known = self._runtime.agents.get(agent)
        return Results(self._journal, Incarnation(self.id, number), known.output if known else None)

    async def _was_sent(self, id: str) -> bool:
        """Messages and retries have one space of ids."""
        return await self._address.has_had(RetryRequested(id))

    async def _start(
        self, record: Record, id: str, blobs: Mapping[Digest, bytes]
    ) -> tuple[RunWatch, LiveListener]:
        now = self._clock()
        receipt = await self._address.deliver(record, id, blobs=blobs, runnable=True)
        channel = self._address.channel(receipt.number)
        listener = LiveListener(self._journal, channel, receipt.after, 0)
        return RunWatch(self._results(receipt.agent, receipt.number), id, now), listener

    async def _decide(
        self, id: str | int, need: Need, decision: Decision, value: object, by: str
    ) -> None:
        request = decisions.request_number(self.id, id)
        make = functools.partial(mail.decision, self._secrets, request, decision, by=by)
        record = await convert(make, value)
        await decisions.decide(self._address, record, need, self._clock())


def _name_of(agent: Agent[Any] | str) -> str:
    return agent if isinstance(agent, str) else agent.name


def _new_id() -> str:
    return secrets.token_hex(8)

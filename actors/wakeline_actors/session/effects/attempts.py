"""Makes one attempt at a model: journalled before it is sent, and again when it ends."""

import logging
from collections.abc import Iterable, Mapping

import attrs
import trio

from wakeline_actors.core.builders import GO_ON, numbered_parts
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.core.results import keep_whole
from wakeline_actors.core.state import SessionState
from wakeline_actors.live.channel import Channel, Draft
from wakeline_actors.model.gate import Gate
from wakeline_actors.model.protocol import Completion, Model, ModelError, ModelRequest, Preamble
from wakeline_actors.model.requests import Ask, Transcript, encode_request
from wakeline_actors.model.route import Route
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.appender import Log
from wakeline_actors.session.bound_agent import BoundAgent
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import (
    Digest,
    Fault,
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
    Opaque,
    Part,
    Stop,
    ToolCall,
)

log = logging.getLogger("wakeline")

_MESSAGE_CHARS = 2000


@attrs.define(kw_only=True)
class ModelCaller:
    """Makes a session's attempts at its models, for replies and for summaries."""

    _log: Log
    _agent: BoundAgent
    _gates: Mapping[str, Gate]
    _transcripts: dict[int, Transcript]
    _channel: Channel
    _secrets: Secrets

    def open_route(self, targets: Iterable[int], *, spare: bool = False) -> Route:
        models, gates = self._agent.blueprint.models, self._gates
        chain = {index: gates[models[index].target.identity] for index in targets}
        return Route(chain, self._agent.blueprint.retry, spare=spare)

    async def attempt(
        self, route: Route, ask: Ask | None = None
    ) -> ModelReturned | ModelFailed | ModelSwitched:
        """Raises NoRoute when no target is left to try.

        A switch of target makes no attempt yet, since the new window may call for a compaction.
        """
        if route.may_wait():
            await self._log.commit()
        target = await route.enter()
        error, answered = None, False
        try:
            if ask is None and target != self._log.state.target:
                why = self._secrets.clean(route.why(target))
                return self._log.append(ModelSwitched(target, route.label, why))
            if ask is None and self._cannot_resume_pause(target):
                self._log.append(GO_ON)
            called, request = await self._record_call(target, ask)
            await self._log.commit()
            model, most = self._agent.blueprint.models[target], ask.most if ask else None
            ended, error = await self._send(model, called, request, most)
            answered = error is None
            try:
                return self._log.append(ended)
            except InvalidInput as unfit:  # a user's own model gave a value of the wrong type
                return self._log.append(
                    self._failure(called, ModelError(Fault.FATAL, str(unfit)), 0)
                )
        finally:
            route.leave(target, error, answered=answered)

    def _cannot_resume_pause(self, target: int) -> bool:
        """Only the model that paused accepts a request that ends with its unchanged reply."""
        last = self._log.state.conversation.messages[-1]
        identity = self._agent.definition.targets[target].identity
        if not isinstance(last, AssistantMessage):
            return False
        return last.origin != identity or not any(isinstance(part, Opaque) for part in last.parts)

    async def _record_call(self, target: int, ask: Ask | None) -> tuple[ModelCalled, ModelRequest]:
        conversation, alone = self._log.state.conversation, bool(ask and ask.alone)
        transcript, blobs = await self._gather(target, alone)
        body, request, breakpoints = encode_request(conversation, transcript, blobs, ask)
        asked: dict[Digest, bytes] = {}
        estimate = 0 if alone else conversation.tokens
        if ask:
            estimate += conversation.estimate(len(ask.text))
        called = ModelCalled(
            model=transcript.target.label,
            encoder=transcript.dialect.version,
            sha256=body.hash,
            size=len(body.data),
            estimate=estimate,
            conversation=body.conversation,
            generation=conversation.generation,
            target=target,
            breakpoints=breakpoints,
            purpose="summary" if ask else "reply",
            ask=keep_whole(ask.text, asked) if ask else None,
            alone=alone,
        )
        return self._log.append(called, asked), request

    async def _gather(self, target: int, alone: bool) -> tuple[Transcript, dict[Digest, bytes]]:
        """Read what encoding a request needs from disk.

        The result is valid for the state as it is when this returns.
        """
        blobs: dict[Digest, bytes] = {}
        transcripts, conversation = self._transcripts, self._log.state.conversation
        dialect = self._agent.blueprint.models[target].dialect
        if alone:
            described = self._agent.definition.targets[target]
            empty = Transcript(target=described, dialect=dialect, preamble=Preamble(), generation=0)
            return empty, blobs
        while True:
            generation = conversation.generation
            transcript = transcripts.get(target)
            if transcript is None or transcript.generation != generation:
                described = self._agent.definition.targets[target]
                preamble = await self._agent.preamble()
                transcripts[target] = Transcript(
                    target=described, dialect=dialect, preamble=preamble, generation=generation
                )
            elif missing := transcript.media(conversation.messages) - blobs.keys():
                blobs |= {digest: await self._log.blob(digest) for digest in missing}
            else:
                return transcript, blobs

    async def _send(
        self, model: Model, called: ModelCalled, request: ModelRequest, most: int | None
    ) -> tuple[ModelReturned | ModelFailed, ModelError | None]:
        channel, began, first_token = self._channel, trio.current_time(), None

        held = ""

        def on_text(text: str) -> None:
            nonlocal first_token, most, held
            if most is not None and (most := most - len(text)) < 0:
                raise ModelError(
                    Fault.FATAL, "gave a summary that was far too long, and was cut off"
                )
            if first_token is None:
                first_token = round(trio.current_time() - began, 3)
            text, held = self._secrets.split(held + text)
            if text and is_reply:
                channel.write(text)

        is_reply = called.purpose == "reply"
        request.is_watched = lambda: is_reply and channel.is_watched
        if is_reply:
            channel.draft = Draft(called.seq)
        try:
            outcome: Completion | ModelError = await model.complete(request, on_text)
            if not isinstance(outcome, Completion):
                raise TypeError(f"a model must return a Completion, not a {type(outcome).__name__}")
        except ModelError as error:
            outcome = error
        except Exception as error:
            outcome = ModelError(Fault.FATAL, f"{type(error).__name__}: {error}")
        finally:
            if is_reply:
                channel.close_draft()
        seconds = round(trio.current_time() - began, 3)
        if isinstance(outcome, ModelError):
            return self._failure(called, outcome, seconds), outcome
        if outcome.usage is None and is_reply:
            self._warn_of_estimates(called)
        returned = ModelReturned(
            attempt=called.seq,
            parts=self._admit_parts(outcome),
            stop=outcome.stop,
            usage=outcome.usage,
            context=outcome.context,
            bill=outcome.bill,
            tier=outcome.tier,
            seconds=seconds,
            first_token=first_token,
            purpose=called.purpose,
            work=outcome.work,
        )
        return returned, None

    def _warn_of_estimates(self, called: ModelCalled) -> None:
        run = self._log.state.run
        if run and not run.estimating:
            log.warning(
                "%s reports no usage: in this run of session %r, sizes are estimates"
                " and costs unknown",
                called.model,
                self._agent.session.id,
            )

    def _failure(self, called: ModelCalled, error: ModelError, seconds: float) -> ModelFailed:
        if error.counts_reply and called.purpose == "reply":
            _blame_reply_limit(self._log.state, called.target, error)
        message = self._secrets.clean(str(error))[:_MESSAGE_CHARS]
        error.args = (message,)  # the route and the breaker quote it too
        return ModelFailed(
            attempt=called.seq,
            fault=error.fault,
            message=message,
            status=error.status,
            usage=error.usage,
            window=error.window,
            max_bytes=error.max_bytes,
            seconds=seconds,
            purpose=called.purpose,
            partial_usage=error.partial_usage,
            tier=error.tier,
            work=error.work,
        )

    def _admit_parts(self, completion: Completion) -> tuple[Part, ...]:
        """Drops the calls of a refusal, which are never run, and masks secrets.

        Masking breaks a block's signature. The provider then refuses it, and it is left out.
        """
        parts = completion.parts
        if completion.stop is Stop.REFUSAL:
            parts = tuple(part for part in parts if not isinstance(part, ToolCall))
        return numbered_parts(self._log.state, parts, self._secrets.mask)


def _blame_reply_limit(state: SessionState, index: int, overflow: ModelError) -> None:
    """Name a reply limit that crowds out the prompt. It is fatal if no compaction could help."""
    assert state.definition
    target, conversation = state.definition.targets[index], state.conversation
    window, reply = overflow.window or target.window, target.settings.max_tokens
    if not (window and reply and reply > window // 3):  # compaction leaves that much free
        return
    room = max(0, window - reply)
    overflow.args = (
        f"the reply limit of {reply:,} tokens leaves {room:,} of the window's {window:,} for the"
        f" prompt; lower max_tokens ({overflow})",
    )
    if room <= conversation.estimate(conversation.fixed):
        overflow.fault = Fault.FATAL

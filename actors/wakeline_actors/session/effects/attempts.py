"""Makes one attempt at a model: journalled before it is sent, and again when it ends."""

import logging
from collections.abc import Iterable, Mapping

import attrs
import trio

from wakeline_actors.live.channel import Draft
from wakeline_actors.core.messages import RUNTIME
from wakeline_actors.core.messages import AssistantMessage
from wakeline_actors.core.messages import UserMessage
from wakeline_actors.model.protocol import Completion
from wakeline_actors.model.protocol import Model
from wakeline_actors.model.protocol import ModelError
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.model.protocol import ModelRequest
from wakeline_actors.model.requests import Body, Breakpoints, Transcript, plan_breakpoints
from wakeline_actors.session.owned_session import OwnedSession
from wakeline_actors.core.conversation import Conversation
from wakeline_actors.core.decide import GO_ON
from wakeline_actors.core.limits import blame_reply_limit
from wakeline_actors.model.route import Route
from wakeline_actors.tools.results import keep_whole
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import (
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
)
from wakeline_journal.records import Digest, Fault, Json, Opaque, Part, Stop, Text, ToolCall

log = logging.getLogger("wakeline")

_MESSAGE_CHARS = 2000


@attrs.frozen
class Ask:
    """Makes an attempt one at a summary."""

    text: str
    alone: bool = False
    """Whether the text is the whole request, or follows the session's own."""
    most: int | None = None
    """Characters after which the reply is broken off, so that a rambler holds up no server."""


def open_route(session: OwnedSession, targets: Iterable[int], *, spare: bool = False) -> Route:
    models, gates = session.blueprint.models, session.services.gates
    chain = {index: gates[models[index].target.identity] for index in targets}
    return Route(chain, session.blueprint.retry, spare=spare)


async def attempt(
    session: OwnedSession, route: Route, ask: Ask | None = None
) -> ModelReturned | ModelFailed | ModelSwitched:
    """Raises NoRoute when no target is left to try.

    A switch of target makes no attempt yet, since the new window may call for a compaction.
    """
    if route.may_wait():
        await session.log.commit()
    target = await route.enter()
    error, answered = None, False
    try:
        if ask is None and target != session.state.target:
            why = session.secrets.clean(route.why(target))
            return session.log.append(ModelSwitched(target, route.label, why))
        if ask is None and _cannot_resume_pause(session, target):
            session.log.append(GO_ON)
        called, request = await _announce(session, target, ask)
        await session.log.commit()
        model, most = session.blueprint.models[target], ask.most if ask else None
        ended, error = await _send(session, model, called, request, most)
        answered = error is None
        try:
            return session.log.append(ended)
        except InvalidInput as unfit:  # a user's own model gave a value of the wrong type
            return session.log.append(
                _failure(session, called, ModelError(Fault.FATAL, str(unfit)), 0)
            )
    finally:
        route.leave(target, error, answered=answered)


def _cannot_resume_pause(session: OwnedSession, target: int) -> bool:
    """Only the model that paused takes a request that ends with its reply, and only as it was."""
    last = session.state.conversation.messages[-1]
    identity = session.definition.targets[target].identity
    if not isinstance(last, AssistantMessage):
        return False
    return last.origin != identity or not any(isinstance(part, Opaque) for part in last.parts)


async def _announce(
    session: OwnedSession, target: int, ask: Ask | None
) -> tuple[ModelCalled, ModelRequest]:
    conversation, alone = session.state.conversation, bool(ask and ask.alone)
    transcript, blobs = await _gather(session, target, alone)
    body, request, breakpoints = encode_request(conversation, transcript, blobs, ask)
    asked: dict[Digest, bytes] = {}
    called = ModelCalled(
        transcript.target.label,
        transcript.dialect.version,
        body.hash,
        len(body.data),
        (0 if alone else conversation.tokens)
        + (conversation.estimate(len(ask.text)) if ask else 0),
        body.conversation,
        conversation.generation,
        target,
        breakpoints,
        "summary" if ask else "reply",
        keep_whole(ask.text, asked) if ask else None,
        alone,
    )
    return session.log.append(called, asked), request


def encode_request(
    conversation: Conversation,
    transcript: Transcript,
    blobs: Mapping[Digest, bytes],
    ask: Ask | None,
    breakpoints: Breakpoints | None = None,
) -> tuple[Body, ModelRequest, Breakpoints]:
    """From state to bytes. A replay gives the breakpoints that were recorded."""
    messages, preamble = [] if ask and ask.alone else conversation.messages, transcript.preamble
    if breakpoints is None:
        breakpoints = plan_breakpoints(transcript.target, preamble, messages)
    asking = UserMessage(0, ask.text, RUNTIME) if ask else None
    body = transcript.encode(messages, breakpoints, blobs, asking)
    request = ModelRequest(body.data, preamble, [*messages, asking] if asking else messages)
    return body, request, breakpoints


async def _gather(
    session: OwnedSession, target: int, alone: bool
) -> tuple[Transcript, dict[Digest, bytes]]:
    """What encoding needs from the disk. It holds for the state as it is on return."""
    blobs: dict[Digest, bytes] = {}
    transcripts, conversation = session.memory.transcripts, session.state.conversation
    dialect = session.blueprint.models[target].dialect
    if alone:
        return Transcript(session.definition.targets[target], dialect, Preamble(), 0), blobs
    while True:
        generation = conversation.generation
        transcript = transcripts.get(target)
        if transcript is None or transcript.generation != generation:
            described, preamble = session.definition.targets[target], await session.preamble()
            transcripts[target] = Transcript(described, dialect, preamble, generation)
        elif missing := transcript.media(conversation.messages) - blobs.keys():
            blobs |= {digest: await session.log.blob(digest) for digest in missing}
        else:
            return transcript, blobs


async def _send(
    session: OwnedSession, model: Model, called: ModelCalled, request: ModelRequest, most: int | None
) -> tuple[ModelReturned | ModelFailed, ModelError | None]:
    channel, began, first_token = session.channel, trio.current_time(), None

    held = ""

    def on_text(text: str) -> None:
        nonlocal first_token, most, held
        if most is not None and (most := most - len(text)) < 0:
            raise ModelError(Fault.FATAL, "gave a summary that was far too long, and was cut off")
        if first_token is None:
            first_token = round(trio.current_time() - began, 3)
        text, held = session.secrets.split(held + text)
        if text and is_reply:
            channel.write(text)

    is_reply = called.purpose == "reply"
    if is_reply:
        channel.draft = Draft(called.seq)
    try:
        outcome: Completion | ModelError = await model.complete(request, on_text)
    except ModelError as error:
        outcome = error
    except Exception as error:
        outcome = ModelError(Fault.FATAL, f"{type(error).__name__}: {error}")
    finally:
        if is_reply:
            channel.draft = None
    seconds = round(trio.current_time() - began, 3)
    if isinstance(outcome, ModelError):
        return _failure(session, called, outcome, seconds), outcome
    if outcome.usage is None and is_reply:
        _warn_of_estimates(session, called)
    returned = ModelReturned(
        called.seq,
        _admit_parts(session, outcome),
        outcome.stop,
        outcome.usage,
        outcome.context,
        outcome.bill,
        outcome.tier,
        seconds,
        first_token,
        called.purpose,
        outcome.work,
    )
    return returned, None


def _warn_of_estimates(session: OwnedSession, called: ModelCalled) -> None:
    run = session.state.run
    if run and not run.estimating:
        log.warning(
            "%s reports no usage: in this run of session %r, sizes are estimates and costs unknown",
            called.model,
            session.id,
        )


def _failure(
    session: OwnedSession, called: ModelCalled, error: ModelError, seconds: float
) -> ModelFailed:
    if error.counts_reply and called.purpose == "reply":
        blame_reply_limit(session.state, called.target, error)
    message = session.secrets.clean(str(error))[:_MESSAGE_CHARS]
    error.args = (message,)  # the route and the breaker quote it too
    return ModelFailed(
        called.seq,
        error.fault,
        message,
        error.status,
        error.usage,
        error.window,
        error.max_bytes,
        seconds,
        called.purpose,
        error.partial_usage,
        error.tier,
        error.work,
    )


def _admit_parts(session: OwnedSession, completion: Completion) -> tuple[Part, ...]:
    """Cleans the text, and numbers the calls. The calls of a refusal are never run."""
    clean, number = session.secrets.clean, session.state.calls_made
    parts: list[Part] = []
    for part in completion.parts:
        if isinstance(part, Text):
            parts.append(Text(clean(part.text)))
        elif isinstance(part, Opaque):
            parts.append(Opaque(_masked(session, part.block)))
        elif completion.stop is not Stop.REFUSAL:
            number += 1
            name, arguments = clean(part.name), clean(part.arguments)
            parts.append(ToolCall(name, arguments, number, _masked(session, part.opaque)))
    return tuple(parts)


def _masked(session: OwnedSession, block: Json) -> Json:
    """Masking spoils a signature. The provider then refuses the block, and it is left out."""
    secrets = session.secrets
    return secrets.clean_json(block) if block and secrets.found_in_value(block) else block

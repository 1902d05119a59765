"""Makes one attempt at a model: journalled before it is sent, and again when it ends."""

from collections.abc import Iterable

import msgspec
import trio

from wakeline_actors.live.channel import Draft
from wakeline_actors.model.protocol import Completion, Model, ModelError, Request
from wakeline_actors.model.requests import Transcript, plan_breakpoints
from wakeline_actors.session.activation import Activation
from wakeline_actors.supervisor.route import Route
from wakeline_journal.records.attempts import (
    ModelCalled,
    ModelFailed,
    ModelReturned,
    ModelSwitched,
)
from wakeline_journal.records.content import Digest, Fault, Part, Stop, Text, ToolCall

_MESSAGE_CHARS = 2000


def open_route(session: Activation, targets: Iterable[int]) -> Route:
    models, gates = session.blueprint.models, session.services.gates
    chain = {index: gates[models[index].target.identity] for index in targets}
    return Route(chain, session.blueprint.retry)


async def attempt(session: Activation, route: Route) -> ModelReturned | ModelFailed:
    """Raises NoRoute when no target is left to try."""
    if route.may_wait():
        await session.log.commit()
    target = await route.enter()
    error, answered = None, False
    try:
        if target != session.state.target:
            label = session.definition.targets[target].label
            why = session.secrets.clean(route.why(target))
            session.log.append(ModelSwitched(target, label, why))
        called, request = await _announce(session, target)
        await session.log.commit()
        ended, error = await _send(session, session.blueprint.models[target], called, request)
        answered = error is None
        return session.log.append(ended)
    finally:
        route.leave(target, error, answered=answered)


async def _announce(session: Activation, target: int) -> tuple[ModelCalled, Request]:
    transcript, blobs = await _gather(session, target)
    conversation = session.state.conversation
    messages, preamble = conversation.messages, transcript.preamble
    breakpoints = plan_breakpoints(transcript.target, preamble, messages)
    body = transcript.encode(messages, breakpoints, blobs)
    called = ModelCalled(
        transcript.target.label,
        transcript.dialect.version,
        body.hash,
        len(body.data),
        conversation.tokens,
        conversation.generation,
        target,
        breakpoints,
    )
    return session.log.append(called), Request(body.data, preamble, messages)


async def _gather(session: Activation, target: int) -> tuple[Transcript, dict[Digest, bytes]]:
    """What encoding needs from the disk. It holds for the state as it is on return."""
    blobs: dict[Digest, bytes] = {}
    transcripts, conversation = session.memory.transcripts, session.state.conversation
    while True:
        generation = conversation.generation
        transcript = transcripts.get(target)
        if transcript is None or transcript.generation != generation:
            described, model = session.definition.targets[target], session.blueprint.models[target]
            preamble = await session.preamble()
            transcripts[target] = Transcript(described, model.dialect, preamble, generation)
        elif missing := transcript.media(conversation.messages) - blobs.keys():
            blobs |= {digest: await session.log.blob(digest) for digest in missing}
        else:
            return transcript, blobs


async def _send(
    session: Activation, model: Model, called: ModelCalled, request: Request
) -> tuple[ModelReturned | ModelFailed, ModelError | None]:
    channel, began, first_token = session.channel, trio.current_time(), None

    def on_text(text: str) -> None:
        nonlocal first_token
        if first_token is None:
            first_token = round(trio.current_time() - began, 3)
        if text:
            channel.write(text)

    channel.draft = Draft(called.seq)
    try:
        outcome: Completion | ModelError = await model.complete(request, on_text)
    except ModelError as error:
        outcome = error
    except Exception as error:
        outcome = ModelError(Fault.FATAL, f"{type(error).__name__}: {error}")
    finally:
        channel.draft = None
    seconds = round(trio.current_time() - began, 3)
    if isinstance(outcome, ModelError):
        return _failure(session, called, outcome, seconds), outcome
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
    )
    return returned, None


def _failure(
    session: Activation, called: ModelCalled, error: ModelError, seconds: float
) -> ModelFailed:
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
    )


def _admit_parts(session: Activation, completion: Completion) -> tuple[Part, ...]:
    """Cleans the text, and numbers the calls. The calls of a refusal are never run."""
    clean, number = session.secrets.clean, session.state.calls_made
    parts: list[Part] = []
    for part in completion.parts:
        if isinstance(part, Text):
            parts.append(Text(clean(part.text)))
        elif not isinstance(part, ToolCall):
            parts.append(part)
        elif completion.stop is not Stop.REFUSAL:
            number += 1
            name, arguments = clean(part.name), clean(part.arguments)
            parts.append(msgspec.structs.replace(part, id=number, name=name, arguments=arguments))
    return tuple(parts)

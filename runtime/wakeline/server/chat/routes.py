"""`/v1/chat/completions` and `/v1/models`."""

import contextlib
import functools
from typing import Annotated, Any, Literal
from urllib.parse import quote

import attrs
import msgspec
from litestar import Response, get, post
from litestar.params import FromPath, HeaderParameter, JSONBody

import wakeline
from wakeline.api import mail
from wakeline.server import bodies, sse
from wakeline.server.chat.completions import ChatCompletion, CompletionWriter, LiveText
from wakeline.server.chat.conversation import ChatRequest, stem_of
from wakeline.server.problems import refusal
from wakeline.server.request import ApiRequest, unescaped
from wakeline.server.retries import RequestIds, new_ids
from wakeline_actors.sanitize import NO_SECRETS
from wakeline_journal.names import checked_name

SESSION_HEADER = "Wakeline-Session"


class ModelCard(msgspec.Struct, tag_field="object", tag="model"):
    """An agent, in the format in which OpenAI describes a model."""

    id: str
    created: int = 0
    owned_by: str = "wakeline"


class ModelList(msgspec.Struct, tag_field="object", tag="list"):
    data: list[ModelCard]


@get("/v1/models")
async def list_models(request: ApiRequest) -> ModelList:
    """The agents, as OpenAI's clients expect models."""
    return ModelList([ModelCard(name) for name in request.runtime.agents])


@get("/v1/models/{name:str}")
async def get_model(request: ApiRequest, name: FromPath[str]) -> ModelCard:
    """One agent, as a model."""
    return ModelCard(request.agent(unescaped("the agent's name", name)).name)


@post("/v1/chat/completions", status_code=200)
async def complete_chat(
    request: ApiRequest,
    data: JSONBody[ChatRequest],
    session: Annotated[str | None, HeaderParameter(name=SESSION_HEADER)] = None,
    key: Annotated[str | None, HeaderParameter(name="Idempotency-Key")] = None,
    text: Annotated[Literal["live", "final"], HeaderParameter(name="Wakeline-Stream")] = "live",
) -> Response[ChatCompletion]:
    """Run the agent that `model` names. With `stream`, the response is an event stream.

    With a session, only the last message is delivered. Without, the others begin a new session.
    """
    agent = request.agent(data.model)
    data.check(agent)
    named = None if session is None else unescaped(SESSION_HEADER, session)
    ids = await _request_ids(request, data, named, key)
    turn = _ChatTurn(
        request=request,
        chat=data,
        ids=ids,
        history=[] if named else data.history(),
        agent=agent,
    )
    headers = {SESSION_HEADER.lower(): quote(ids.session, safe="")}
    if data.stream:
        produce = functools.partial(turn.stream, live=text == "live" and not agent.output)
        return sse.EventStream(request.service.waits, produce, headers=headers)
    try:
        return Response(await request.attend(turn.run), headers=headers)
    except wakeline.WakelineError as error:
        return refusal(error).response(headers)


async def _request_ids(
    request: ApiRequest, chat: ChatRequest, session: str | None, key: str | None
) -> RequestIds:
    if session is not None:
        checked_name("a session id", session)
    stem = stem_of(chat, session, key)
    if key is not None:
        return RequestIds(session or stem, checked_name("an Idempotency-Key", key), stem)
    if request.headers.get("x-stainless-retry-count", "0") != "0":
        return await request.service.retries.ids_for_retry(request.runtime, stem, session)
    return new_ids(stem, session)


@attrs.frozen
class _ChatTurn:
    """Serves one chat request: imports its history, delivers its message, and gives the answer."""

    request: ApiRequest
    chat: ChatRequest
    ids: RequestIds
    history: list[dict[str, Any]]
    agent: wakeline.Agent[Any]

    async def run(self) -> ChatCompletion:
        with self.request.service.retries.answering(self.ids):
            session, message = await self._open()
            return self._answer().whole(await session.run(**message))

    async def stream(self, writer: sse.EventWriter, *, live: bool) -> bytes:
        answer, text, options = self._answer(), LiveText(), self.chat.stream_options
        with self.request.service.retries.answering(self.ids):
            session, message = await self._open()
            events = session.stream(**message)
            while batch := await events.batch():
                if live and (piece := text.take(batch)):
                    await writer.write(answer.piece(piece))
        final, with_usage = answer.text_of(events.result), bool(options and options.include_usage)
        return answer.ending("" if live else final, events.result, with_usage=with_usage)

    async def _open(self) -> tuple[wakeline.Session[Any], dict[str, Any]]:
        runtime, last, (session, id, _) = self.request.runtime, self.chat.last(), self.ids
        text, files = last.text, last.attachments
        self.request.admit(session)
        if self.history:
            bodies.check_history(self.chat.messages)
            # A message over a limit must be refused before its history is stored.
            mail.message(NO_SECRETS, text, id, wakeline.Lane.NEXT_TURN, "user", files, pinned=False)
            with contextlib.suppress(wakeline.SessionExists):  # an earlier try has made it
                await runtime.import_messages(self.history, id=session, agent=self.agent)
        return runtime.session(session, self.agent), {"text": text, "id": id, "attachments": files}

    def _answer(self) -> CompletionWriter:
        return CompletionWriter(f"chatcmpl-{self.ids.id}", self.agent)


ROUTES = list_models, get_model, complete_chat

"""A model that plays a script in the process, with no sockets."""

import time
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any

import trio
from trio.testing import MockClock

from wakeline.testing.outcomes import completion, failed, refused
from wakeline.testing.prompt import Prompt, PromptMessage, ScriptedCall
from wakeline.testing.script import Failure, Reply, Script
from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.provider import Exchange, Received, StrictProvider
from wakeline.testing.strict.rules import DialectName
from wakeline.testing.strict.wire import pieces
from wakeline.testing.strict.wires import wire_named
from wakeline_actors.core.messages import AssistantMessage, Message, UserMessage
from wakeline_actors.model.protocol import Completion, Dialect, ModelRequest
from wakeline_actors.sanitize import clean_text
from wakeline_journal.records import Caching, Media, Settings, Target


class ScriptedModel:
    """A model that answers from a script. Each request must pass the strict provider's checks.

    With `strict=False` the body is not read: nothing is refused or cached, and its bytes are
    counted as characters. `stated_window` is the window that the runtime is told of, where that is
    to differ from the true one. A stall ends in an error after `timeout` seconds. Other `options`
    are those of `StrictProvider`.
    """

    secrets: Sequence[str] = ()

    def __init__(
        self,
        script: Script,
        *,
        name: str = "scripted",
        dialect: DialectName = "chat",
        strict: bool = True,
        window: int | None = None,
        stated_window: int | EllipsisType | None = ...,
        settings: Settings | None = None,
        concurrency: int | None = None,
        rpm: float | None = None,
        timeout: float = 60,
        **options: Any,
    ) -> None:
        self._wire = wire_named(dialect)
        options["window"] = window if strict else None
        self._provider = StrictProvider(script, **{"clock": _now, **options})
        self._strict = strict
        self._timeout = timeout
        self.concurrency = concurrency
        self.rpm = rpm
        self.cache = self._provider.cache
        self.requests: list[Received] = self._provider.requests
        self.refusals: list[str] = self._provider.refusals
        minimum = self._provider.rules.cache_minimum
        self.target = Target(
            "scripted",
            name,
            dialect,
            settings=settings or Settings(),
            window=window if stated_window is ... else stated_window,
            caching=Caching(minimum=minimum, breakpoints=dialect == "anthropic")
            if strict
            else None,
        )

    def __repr__(self) -> str:
        return f"<ScriptedModel {self.target.label}>"

    @property
    def request_count(self) -> int:
        return self._provider.request_count

    @property
    def dialect(self) -> Dialect:
        from wakeline.providers import DIALECTS

        return DIALECTS[self._wire.name]

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Completion:
        try:
            exchange = self._admit(request)
            line = await self._provider.choose(exchange.received)
        except Refusal as refusal:
            raise refused(refusal, self._provider.rules) from refusal.__cause__
        await trio.sleep(line.delay)
        if isinstance(line, Reply):
            answer = self._provider.answer(exchange, line)
            await _stream(answer.text, line.pace, on_text)
            return completion(answer, self._wire.name)
        await self._act_out(line, exchange, on_text)
        raise failed(line, self._wire.name, self._provider.rules)

    def _admit(self, request: ModelRequest) -> Exchange:
        if self._strict:
            return self._provider.admit(self._wire.name, request.body)
        tokens = self._provider.rules.tokens(request.body)
        prompt = _prompt(self.target.model, request, tokens)
        return self._provider.admit_unchecked(self._wire, request.body, prompt)

    async def _act_out(
        self, failure: Failure, exchange: Exchange, on_text: Callable[[str], None]
    ) -> None:
        if failure.how in ("cut", "stall_midway", "stream_error"):
            await _stream(self._provider.answer(exchange, failure).text, 0, on_text)
        if failure.how in ("stall", "stall_midway"):
            await trio.sleep(self._timeout)


async def _stream(text: str, pace: float, on_text: Callable[[str], None]) -> None:
    for piece in pieces(clean_text(text)):
        on_text(piece)
        if pace:
            await trio.sleep(pace)


def _now() -> float:
    """Virtual time if a test runs on it. Trio's real clock starts anywhere in each `trio.run`."""
    clock = trio.lowlevel.current_clock()
    return clock.current_time() if isinstance(clock, MockClock) else time.monotonic()


def _prompt(model: str, request: ModelRequest, tokens: int) -> Prompt:
    system = "\n\n".join(slot.text for slot in request.preamble.slots)
    tools = tuple(tool.name for tool in request.preamble.tools)
    messages = tuple(seen for message in request.messages for seen in _as_seen(message))
    return Prompt(model=model, system=system, tools=tools, messages=messages, tokens=tokens)


def _as_seen(message: Message) -> Iterator[PromptMessage]:
    if isinstance(message, UserMessage):
        yield PromptMessage("user", message.presented, media=_types(message.media))
    elif isinstance(message, AssistantMessage):
        calls = tuple(
            ScriptedCall(call.name, call.arguments, str(call.id)) for call in message.calls
        )
        yield PromptMessage("assistant", message.text, calls)
    else:
        for result in message.results:
            yield PromptMessage("tool", result.text, tool=result.tool, media=_types(result.media))


def _types(media: Sequence[Media]) -> tuple[str, ...]:
    return tuple(item.media_type for item in media)

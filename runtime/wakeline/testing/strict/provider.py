"""The strict provider's core. It does no I/O and never sleeps.

A request is `admit`ted, the script `choose`s what to do, and after the delay that it asks for the
provider gives its `answer`. Only then does the cache hold the prompt.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs

from wakeline.testing.prompt import Prompt, ScriptedCall
from wakeline.testing.script import Failure, Reply, Script, ScriptEnded, ScriptPlayer
from wakeline.testing.strict.anthropic.request import marks
from wakeline.testing.strict.cache import CacheLookup, PromptCache
from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.generation import generate, reported_usage
from wakeline.testing.strict.prefix import Position, Prefix, fingerprint
from wakeline.testing.strict.reader import BodyReader
from wakeline.testing.strict.rules import DialectName, Rules
from wakeline.testing.strict.wire import GeneratedReply, RequestHead, Wire
from wakeline.testing.strict.wires import wire_named
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Usage


@attrs.define
class Received:
    """One request, and what became of it."""

    path: str
    body: bytes = attrs.field(repr=False)
    headers: Mapping[str, str] = attrs.field(repr=False)
    time: float
    prompt: Prompt = attrs.field(factory=Prompt)
    """Empty if the request broke a rule."""
    refusal: str | None = None
    usage: Usage | None = None
    """What was reported. None if no reply ended, or the script reported nothing."""


@attrs.frozen
class Exchange:
    """An admitted request."""

    received: Received
    wire: Wire
    head: RequestHead
    after: Position
    digest: bytes
    """The digest of the whole prompt."""
    lookup: CacheLookup


class StrictProvider:
    """Checks each request as the vendors do, keeps their caches, and answers from a script.

    `rules` are the fields of `Rules`, such as `window` and `api_key`.
    """

    def __init__(
        self,
        script: Script,
        *,
        clock: Callable[[], float] = time.monotonic,
        keep_requests: bool = True,
        **rules: Any,
    ) -> None:
        self.rules = Rules(**rules)
        self.cache = PromptCache(clock, self.rules.cache_minimum)
        self.requests: list[Received] = []
        """In order of arrival, those that were refused included."""
        self.request_count = 0
        """It counts also when requests are not kept."""
        self.refusals: list[str] = []
        """Why each refused request was refused. A scripted failure is no refusal."""
        self.script_error: Exception | None = None
        """The first exception that a script function raised."""
        self._player = ScriptPlayer(script)
        self._reader = BodyReader(self.rules)
        self._clock = clock
        self._keep_requests = keep_requests

    def admit(
        self, dialect: DialectName, body: bytes, headers: Mapping[str, str] | None = None
    ) -> Exchange:
        """Raises Refusal. Headers have lower-case names; without any, none is checked."""
        wire = wire_named(dialect)
        received = self.note(wire.path, body, headers or {})
        try:
            if headers is not None:
                self.check_headers(dialect, headers)
            if len(body) > self.rules.max_bytes:
                raise Refusal("Request exceeds the maximum size", status=413)
            head, prefix = self._reader.read(wire, body)
        except Refusal as refusal:
            raise self.refuse(received, refusal) from None
        received.prompt = _prompt(head, prefix)
        if dialect == "anthropic":
            lookup = self.cache.marked(head, prefix, marks(head, prefix))
        else:
            lookup = self.cache.automatic(prefix)
        return Exchange(
            received=received,
            wire=wire,
            head=head,
            after=prefix.position,
            digest=prefix.blocks[-1].digest,
            lookup=lookup,
        )

    def admit_unchecked(self, wire: Wire, body: bytes, prompt: Prompt) -> Exchange:
        """Admit a request unread, as `prompt`."""
        received = self.note(wire.path, body, {})
        received.prompt = prompt
        head = RequestHead(
            model=prompt.model, system=prompt.system, tools=prompt.tools, max_tokens=None
        )
        return Exchange(
            received=received,
            wire=wire,
            head=head,
            after=Position(),
            digest=b"",
            lookup=CacheLookup(Usage(prompt.tokens), {}),
        )

    async def choose(self, received: Received) -> Reply | Failure:
        """Ask the script. Raises Refusal if it has no answer."""
        try:
            line = await self._player.play(received.prompt)
            _check_pause(line, received.path)
        except ScriptEnded as error:
            raise self.refuse(received, Refusal(str(error))) from None
        except Exception as error:
            self.script_error = self.script_error or error
            refusal = Refusal(f"the script raised {type(error).__name__}: {error}")
            raise self.refuse(received, refusal) from error
        return line

    def answer(self, exchange: Exchange, line: Reply | Failure) -> GeneratedReply:
        """Begin the response. A failure gives the part that comes before it goes wrong."""
        self.cache.store(exchange.lookup)
        head, counted = exchange.head, exchange.lookup.usage
        scripted = line if isinstance(line, Reply) else Reply(line.text, usage=counted)
        reply, ending = generate(scripted, counted.input, head.max_tokens, self.rules)
        usage = reported_usage(reply, counted, self.rules) if head.wants_usage else None
        if isinstance(line, Reply):
            exchange.received.usage = usage
        # Unique even where a prompt recurs, and the same whenever a seeded run is repeated.
        answer_id = fingerprint(exchange.digest, str(self.request_count)).hex()
        return GeneratedReply(
            id=answer_id,
            model=head.model,
            reasoning=reply.reasoning,
            text=reply.text,
            calls=tuple(self._identified(reply.calls, exchange.wire, answer_id)),
            ending=ending if isinstance(line, Reply) else "torn",
            usage=usage,
            after=exchange.after,
        )

    def note(self, path: str, body: bytes, headers: Mapping[str, str]) -> Received:
        """Count a request, and keep it if requests are kept."""
        received = Received(path=path, body=body, headers=headers, time=self._clock())
        self.request_count += 1
        if self._keep_requests:
            self.requests.append(received)
        return received

    def refuse(self, received: Received, refusal: Refusal) -> Refusal:
        received.refusal = str(refusal)
        self.refusals.append(received.refusal)
        return refusal

    def check_headers(self, dialect: DialectName, headers: Mapping[str, str]) -> None:
        key, anthropic = self.rules.api_key, dialect == "anthropic"
        bearer = headers.get("authorization") == f"Bearer {key}"
        if key and not (bearer or (anthropic and headers.get("x-api-key") == key)):
            message = "invalid x-api-key" if anthropic else "Incorrect API key provided."
            raise Refusal(message, status=401, code="invalid_api_key")
        if anthropic and "anthropic-version" not in headers:
            raise Refusal("anthropic-version: header is required")

    def _identified(
        self, calls: Iterable[ScriptedCall], wire: Wire, answer_id: str
    ) -> Iterator[ScriptedCall]:
        short = self.rules.mistral and wire.name == "chat"
        for index, call in enumerate(calls):
            digits = fingerprint(answer_id, str(index)).hex()
            made = digits[:9] if short else wire.call_prefix + digits
            yield attrs.evolve(call, id=made) if call.id is None else call


def _prompt(head: RequestHead, prefix: Prefix) -> Prompt:
    opening = list(itertools.takewhile(lambda message: message.role == "system", prefix.messages))
    system = "\n\n".join(filter(None, [head.system, *(message.text for message in opening)]))
    messages = tuple(prefix.messages[len(opening) :])
    return Prompt(
        model=head.model, system=system, tools=head.tools, messages=messages, tokens=prefix.tokens
    )


def _check_pause(line: Reply | Failure, path: str) -> None:
    if isinstance(line, Reply) and line.stop == "pause" and path != wire_named("anthropic").path:
        raise InvalidInput("only the anthropic dialect can pause a turn")

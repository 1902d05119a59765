"""A model behind HTTP: one attempt is one request, decoded as it streams in."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import attrs

from wakeline.providers.access import Access
from wakeline.providers.dialects import APIS
from wakeline.providers.http.deadline import Timeouts
from wakeline.providers.http.descriptors import OutOfDescriptors, is_exhaustion
from wakeline.providers.http.limiter import LIMITER
from wakeline.providers.http.receiver import Pace, Receiver
from wakeline.providers.presets import PRESETS
from wakeline.providers.survey import Survey, ask_server
from wakeline.providers.targets import Choices
from wakeline.providers.wire.failures import is_byte_overflow
from wakeline_actors.model.protocol import Completion, Dialect, ModelError, ModelRequest
from wakeline_journal.records import Fault, Target, Usage

if TYPE_CHECKING:
    from wakeline.providers.http.transport import Transport

_LONGEST_MESSAGE = 2000
_OPENING_READS = 4
"""A reply's opening events may be followed by a silence, in which a follower may yet come."""
SHORTEST_SECRET = 16
"""Local servers take words such as `EMPTY` for a key. Masking those would damage users' text."""


@attrs.define(eq=False, repr=False)
class HttpModel:
    """What `model()` returns. Any number of runtimes, threads and Trio runs may share one."""

    target: Target
    """As far as it is known without asking the server."""
    choices: Choices
    _access: Access
    concurrency: int | None
    rpm: float | None
    _timeouts: Timeouts
    _transport: "Transport | None" = attrs.field(default=None, init=False)

    def __repr__(self) -> str:
        return f"<model {self.target.label} at {self.target.endpoint}>"

    @property
    def dialect(self) -> Dialect:
        return APIS[self.target.dialect].encoder

    @property
    def secrets(self) -> Sequence[str]:
        return [secret for secret in self._access.secrets if len(secret) >= SHORTEST_SECRET]

    @property
    def problem(self) -> str | None:
        """Why no call can succeed, if that is known without making one."""
        return self._access.problem

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Completion:
        if self.problem:
            raise ModelError(Fault.FATAL, self.problem, usage=Usage())
        api = APIS[self.target.dialect]
        decoder = api.decoder(self.target)
        has_text, reads = False, 0

        def receive(data: bytes) -> Pace:
            nonlocal has_text, reads
            reads += 1
            if text := decoder.feed(data):
                has_text = True
                on_text(text)
            if decoder.done:
                return Pace.DONE
            may_wait = has_text or decoder.has_call
            may_wait = may_wait or (reads > _OPENING_READS and not request.is_watched())
            return Pace.BATCHED if may_wait else Pace.AT_ONCE

        try:
            await LIMITER.run(lambda: self._exchange(api.path, request.body, receive))
            receive(b"")
            return decoder.completion()
        except ModelError as error:
            if is_byte_overflow(error):
                error.max_bytes = len(request.body)
            decoder.account_for(error)
            error.args = (self._explain(error),)
            raise error from None

    async def survey(self) -> Survey:
        """What the server says of itself. A vendor's own host is not asked."""
        if PRESETS[self.target.provider].owns(self._access.endpoint.url.host):
            return Survey()
        return await LIMITER.run(lambda: ask_server(self.target, self._exchange))

    async def aclose(self) -> None:
        """Close this Trio run's connections, unless one is in use. The model stays usable."""
        if self._transport:
            self._transport.close()

    async def _exchange(self, path: str, body: bytes | None, receive: Receiver) -> None:
        if self._transport is None:
            try:
                from wakeline.providers.http.transport import Transport  # slow to import
            except OSError as error:
                if is_exhaustion(error):
                    raise OutOfDescriptors from error
                raise
            self._transport = Transport(self._access.endpoint, self._timeouts)
        await self._transport.exchange(path, body, receive)

    def _explain(self, error: ModelError) -> str:
        """One printable line that names the way. Servers do quote the keys that they refuse."""
        proxy = self._transport.proxy if self._transport else None
        text = self._access.mask(str(error), *proxy.passwords() if proxy else ())[:_LONGEST_MESSAGE]
        words = "".join(char if char.isprintable() else " " for char in text).split()
        way = f" (through the proxy {proxy.host_and_port})" if proxy else ""
        advice = f" ({self._access.advice})" if error.status in (401, 403) else ""
        return f"{self._access.endpoint.url.authority}{way} {' '.join(words)}{advice}"

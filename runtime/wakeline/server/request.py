"""A request as the routes see it: with the runtime, and the session that it names."""

import codecs
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast
from urllib.parse import unquote_to_bytes

import attrs
import litestar
import msgspec

import wakeline
from wakeline.server.json_limits import MAX_VALUES, check_json
from wakeline.server.problems import Busy, Unavailable, UnknownAgent
from wakeline.server.retries import RetryMatcher
from wakeline.server.waits import WaitingRequests, stopping
from wakeline_actors.sanitize import MAX_DEPTH

T = TypeVar("T")


@attrs.define
class Service:
    """The state that all requests share: the runtime, the waiting requests and the counters."""

    runtime: wakeline.Runtime | None
    waits: WaitingRequests
    retries: RetryMatcher = attrs.field(factory=RetryMatcher)
    responses: Counter[int] = attrs.field(factory=Counter)
    """By status."""


class ApiRequest(litestar.Request[None, None, Any]):
    """A Litestar request with access to the runtime, and with limits on its JSON body."""

    @property
    def service(self) -> Service:
        return cast(Service, self.app.state["service"])

    @property
    def runtime(self) -> wakeline.Runtime:
        if (runtime := self.service.runtime) is None:
            raise Unavailable("the app has no runtime yet; set app.runtime once it is open")
        return runtime

    @property
    def handle(self) -> wakeline.Session[Any]:
        """The session that the path names."""
        return self.runtime.session(self.session_id)

    @property
    def session_id(self) -> str:
        return unescaped("the session's id", self.path_params["id"])

    def agent(self, name: str) -> wakeline.Agent[Any]:
        if (agent := self.runtime.agents.get(name)) is None:
            others = ", ".join(self.runtime.agents) or "none"
            raise UnknownAgent(f"this server has no agent {name!r}; it has {others}")
        return agent

    def admit(self, session: str) -> None:
        """Raise if the server cannot take new input for the session.

        Decisions and cancels need no admission, since they free sessions.
        """
        if self.service.waits.stopping:
            raise stopping()
        if not self.runtime.has_room(session):
            raise Busy("as many sessions are active as may be; send the same request again")

    async def attend(self, work: Callable[[], Awaitable[T]]) -> T:
        return await self.service.waits.attend(self.receive, work)

    async def body(self) -> bytes:
        return (await super().body()).removeprefix(codecs.BOM_UTF8) or b"{}"

    async def json(self) -> Any:
        body = await self.body()
        await check_json("the body", body, self.route_handler.opt.get("max_values", MAX_VALUES))
        return read_json("the body", body)

    def where(self, text: str | None) -> dict[str, Any] | None:
        return None if text is None else read_json("`where`", text.encode())


def read_json(what: str, data: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except RecursionError:
        raise wakeline.InputTooLarge(f"{what} is nested over {MAX_DEPTH} levels deep") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise wakeline.InvalidInput(f"{what} must be a JSON object, in UTF-8: {error}") from None


def unescaped(what: str, text: str) -> str:
    """Percent-decode a value from a path or a header, whose bytes arrive as Latin-1."""
    try:
        return unquote_to_bytes(text.encode("latin-1")).decode()
    except UnicodeError:
        raise wakeline.InvalidInput(f"{what} must be percent-encoded UTF-8; got {text!a}") from None

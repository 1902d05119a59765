"""Puts the routes behind the gate, as one ASGI app."""

import os
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, cast

import litestar
from litestar.datastructures import State
from litestar.types import HTTPScope, Message

import wakeline
from wakeline.server import openapi, problems
from wakeline.server.chat import routes as chat
from wakeline.server.gate import RequestGate
from wakeline.server.request import ApiRequest, Service
from wakeline.server.routes import decisions, messages, operations, records, sessions
from wakeline.server.routes import inspector as inspector
from wakeline.server.waits import WaitingRequests

MAX_BODY = 32_000_000
"""Room for a message's 20 MB of attachments, in base64."""
KEEP_ALIVE_SECONDS = 15.0


class App:
    """The HTTP API as an ASGI app, which `create_app` makes.

    It neither opens its runtime nor calls `work` on it: its host does.
    """

    def __init__(self, service: Service, token: str, max_body: int) -> None:
        self._service = service
        self._routes = _routes(service)
        self._gate = RequestGate(self._routes, token, max_body)

    @property
    def runtime(self) -> wakeline.Runtime | None:
        """While it is None, requests get a 503."""
        return self._service.runtime

    @runtime.setter
    def runtime(self, runtime: wakeline.Runtime | None) -> None:
        self._service.runtime = runtime

    async def drain(self, grace: float = 5.0) -> None:
        """Refuse new input, end the event streams, and give those who wait for a run some time."""
        await self._service.waits.stop(grace)

    async def __call__(
        self,
        scope: MutableMapping[str, Any],
        receive: Callable[[], Awaitable[Any]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._service.responses[message["status"]] += 1
            await send(message)

        if scope["type"] == "http":
            await self._gate(cast(HTTPScope, scope), receive, counted)
        elif scope["type"] == "lifespan":
            await self._routes.asgi_router.lifespan(receive, send)
        else:
            await send({"type": "websocket.close"})


def create_app(
    runtime: wakeline.Runtime | None = None,
    *,
    token: str | None = None,
    max_body: int = MAX_BODY,
    keep_alive: float = KEEP_ALIVE_SECONDS,
) -> App:
    """The HTTP API of a runtime, to serve or to mount on the loop that opened it.

    Args:
        runtime: If it is opened later, as in the host's lifespan, set `app.runtime` then.
        token: What clients must send; else `WAKELINE_TOKEN`. It gives access to every session.
        max_body: The most bytes in a request's body.
        keep_alive: Seconds between the comments that keep an event stream open.
    """
    if max_body < 1 or not keep_alive > 0:
        raise wakeline.InvalidInput(
            f"max_body and keep_alive must be above 0; got {max_body} and {keep_alive}"
        )
    token = os.environ.get("WAKELINE_TOKEN", "").strip() if token is None else token
    return App(Service(runtime, WaitingRequests(keep_alive)), token, max_body)


def _routes(service: Service) -> litestar.Litestar:
    modules = sessions, messages, decisions, records, chat, operations, inspector
    routes = [route for module in modules for route in module.ROUTES]
    return litestar.Litestar(
        [*routes, openapi.route(routes)],
        request_class=ApiRequest,
        request_max_body_size=None,  # the gate's job
        state=State({"service": service}),
        exception_handlers={Exception: lambda _, error: problems.refusal(error).response()},
        openapi_config=None,
        # By default it would set up the host's logging, and read these two from the environment.
        logging_config=None,
        debug=False,
        pdb_on_exception=False,
    )

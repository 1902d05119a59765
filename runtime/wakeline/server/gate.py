"""What every request passes before any route sees it: the token, and the limits on its body."""

import hashlib
import hmac
import re
from urllib.parse import quote

import anyio
from litestar.types import ASGIApp, HTTPScope, Receive, ReceiveMessage, Send

from wakeline import InputTooLarge, InvalidInput, WakelineError
from wakeline.inspector import page
from wakeline.server.problems import (
    ClientLeft,
    ErrorResponse,
    RequestTimeout,
    Unauthorized,
    refusal,
)

OPEN_PATHS = frozenset({"/healthz", *page.PATHS})
UPLOAD_SECONDS = 60.0
UPLOAD_BYTES_PER_SECOND = 500
"""A body may fall behind this rate, or stop altogether, for `UPLOAD_SECONDS`."""
_LINGER_SECONDS = 5.0


class RequestGate:
    """ASGI middleware that checks the bearer token, and reads the body within its limits."""

    def __init__(self, app: ASGIApp, token: str, max_body: int) -> None:
        check_token(token)
        self._app = app
        self._digest = hashlib.sha256(token.encode()).digest()
        self._max_body = max_body

    async def __call__(self, scope: HTTPScope, receive: Receive, send: Send) -> None:
        path, upload = _route_path(scope), Upload(receive)
        try:
            if path not in OPEN_PATHS:
                self._check_bearer(scope)
            if "//" in path:  # the router would take it for one slash, and so for another route
                raise InvalidInput(f"the path {path!a} has an empty part")
            await upload.read(0 if path in OPEN_PATHS else self._max_body, _declared_size(scope))
        except WakelineError as error:
            return await upload.refuse(refusal(error), send)
        routed = scope.copy()
        routed["path"], routed["root_path"] = path, ""
        routed["state"] = {"root": quote(scope.get("root_path", ""))}
        await self._app(routed, upload.replay, send)

    def _check_bearer(self, scope: HTTPScope) -> None:
        header = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
        scheme, _, token = header.partition(b" ")
        # Digests, so that the time taken does not tell the token's length either.
        matches = hmac.compare_digest(hashlib.sha256(token.strip()).digest(), self._digest)
        if not (matches and scheme.lower() == b"bearer"):
            raise Unauthorized("send the server's token, as `Authorization: Bearer <token>`")


def check_token(token: str) -> None:
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidInput(
            "the server needs a token of printable ASCII with no spaces; set WAKELINE_TOKEN to one"
        )


class Upload:
    """A request's body. It is always read: Hypercorn stalls on one that is left unread."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._more = True
        self._body: bytes | None = None

    async def read(self, limit: int, declared_size: int) -> None:
        body, deadline = bytearray(), anyio.current_time() + UPLOAD_SECONDS
        with anyio.CancelScope(deadline=deadline) as scope:
            while max(declared_size, len(body)) <= limit:
                if not self._more:
                    self._body = bytes(body)
                    return
                body += (piece := await self._piece())
                if self._more:
                    earned = scope.deadline + len(piece) / UPLOAD_BYTES_PER_SECOND
                    scope.deadline = min(earned, anyio.current_time() + UPLOAD_SECONDS)
            raise InputTooLarge(f"the body is over the limit of {limit:,} bytes")
        raise RequestTimeout(
            f"the body stopped, or came at under {UPLOAD_BYTES_PER_SECOND} bytes a second, for"
            f" {UPLOAD_SECONDS:g} s; send the request again"
        )

    async def replay(self) -> ReceiveMessage:
        body, self._body = self._body, None
        if body is None:
            return await self._receive()
        return {"type": "http.request", "body": body, "more_body": False}

    async def refuse(self, refused: ErrorResponse, send: Send) -> None:
        """Answer at once, then let the client finish: many read nothing until they have."""
        sized = {**refused.headers, "content-length": str(len(refused.body))}
        headers = [(name.encode(), value.encode()) for name, value in sized.items()]
        async with anyio.create_task_group() as group:
            discarded = anyio.Event()
            # This comes first, since a write that fails waits for room among the unread pieces.
            group.start_soon(self._discard, discarded)
            await send(
                {"type": "http.response.start", "status": refused.status, "headers": headers}
            )
            await send({"type": "http.response.body", "body": refused.body, "more_body": True})
            with anyio.move_on_after(_LINGER_SECONDS):
                await discarded.wait()
            await send({"type": "http.response.body", "body": b"", "more_body": False})
            group.cancel_scope.cancel()

    async def _discard(self, done: anyio.Event) -> None:
        while self._more:
            self._more = bool((await self._receive()).get("more_body"))
        done.set()

    async def _piece(self) -> bytes:
        message = await self._receive()
        self._more = bool(message.get("more_body"))
        if message["type"] != "http.request":
            raise ClientLeft("the client left before it had sent its body")
        return message["body"]


def _declared_size(scope: HTTPScope) -> int:
    """The body's Content-Length, or 0 if it has none."""
    size = next((value for name, value in scope["headers"] if name == b"content-length"), b"")
    return int(size[:20]) if size.isdigit() else 0


def _route_path(scope: HTTPScope) -> str:
    """The path below where the app is mounted, still escaped, so that an id may hold a slash."""
    raw, root = scope.get("raw_path"), scope.get("root_path", "").rstrip("/")
    path = raw.decode("latin-1") if raw else quote(scope["path"])
    if root and scope["path"].startswith(f"{root}/"):
        return "/" + "/".join(path.split("/")[root.count("/") + 1 :])
    return path

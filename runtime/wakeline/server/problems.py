"""Gives every error its status and its one JSON shape, which OpenAI's clients can read too."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from litestar import Response
from litestar.exceptions import HTTPException, ValidationException

import wakeline
from wakeline.debugging.requests import NotExact
from wakeline.server.views import RunResult
from wakeline_actors.sanitize import clean_text
from wakeline_journal.records import snake_case

log = logging.getLogger("wakeline")

_MAX_MESSAGE_CHARS = 2000


class Unauthorized(wakeline.WakelineError):
    """The request lacks the token."""


class Forbidden(wakeline.WakelineError):
    """No token would allow the request."""


class UnknownAgent(wakeline.WakelineError):
    """The runtime has no agent of that name."""


class UnknownBlob(wakeline.WakelineError):
    """The journal has no sound blob of that digest."""


class Busy(wakeline.WakelineError):
    """As many sessions are active as may be. Nothing was stored."""


class Unavailable(wakeline.WakelineError):
    """The server is starting or stopping."""


class ClientLeft(wakeline.WakelineError):
    """The client disconnected before the response was ready."""


class RequestTimeout(wakeline.WakelineError):
    """The request's body came too slowly. Nothing was stored."""


class AmbiguousRetry(wakeline.WakelineError):
    """A retry with no key may repeat a request that has run, or one that never arrived."""


class AnswerWithdrawn(wakeline.WakelineError):
    """Text was streamed that is not the answer, to a client that cannot be told to forget it."""


class Unanswered(wakeline.WakelineError):
    """A run gave no answer, and its chat client understands no other outcome."""

    def __init__(self, message: str, result: wakeline.Result[object]) -> None:
        super().__init__(message)
        self.result = result


class RunWaiting(Unanswered):
    """The run of a chat request waits for a decision."""


class RunCancelled(Unanswered):
    """The run of a chat request was cancelled."""


_STATUSES: dict[type, int] = {
    wakeline.InvalidInput: 400,
    Unauthorized: 401,
    Forbidden: 403,
    wakeline.UnknownSession: 404,
    UnknownAgent: 404,
    UnknownBlob: 404,
    RequestTimeout: 408,
    wakeline.SessionExists: 409,
    wakeline.SessionMismatch: 409,
    wakeline.DeliveryConflict: 409,
    wakeline.NotPending: 409,
    wakeline.NoOutput: 409,
    NotExact: 409,
    AmbiguousRetry: 409,
    RunWaiting: 409,
    RunCancelled: 409,
    wakeline.InputTooLarge: 413,
    wakeline.MessageRefused: 422,
    # Not a 5xx, on which proxies and clients send the request again by themselves.
    wakeline.RunFailed: 424,
    wakeline.MessageHeld: 424,
    AnswerWithdrawn: 424,
    wakeline.QueueFull: 429,
    Busy: 429,
    ClientLeft: 499,
    wakeline.JournalDamaged: 500,
    wakeline.UnsupportedFormat: 500,
    wakeline.SessionCrashed: 500,
    wakeline.WakelineError: 500,
    wakeline.StorageFailed: 503,
    wakeline.RuntimeClosed: 503,
    Unavailable: 503,
}


class Problem(msgspec.Struct, omit_defaults=True):
    """The details of an error. Its `type` names the cause."""

    type: str
    message: str
    result: RunResult | None = None
    delivery_id: str | None = None


class ErrorBody(msgspec.Struct):
    """The JSON body of every error response."""

    error: Problem


class ErrorResponse(NamedTuple):
    """The status, the headers and the encoded body of an error response."""

    status: int
    headers: dict[str, str]
    body: bytes

    def response(self, headers: Mapping[str, str] | None = None) -> Response[Any]:
        return Response(
            self.body, status_code=self.status, headers={**self.headers, **(headers or {})}
        )


def refusal(error: Exception) -> ErrorResponse:
    status, problem = _describe(error)
    problem.message = clean_text(problem.message[:_MAX_MESSAGE_CHARS])
    given = error.headers if isinstance(error, HTTPException) else None
    headers = {"content-type": "application/json", **_advice(status), **(given or {})}
    return ErrorResponse(status, headers, msgspec.json.encode(ErrorBody(problem)))


def _describe(error: Exception) -> tuple[int, Problem]:
    match error:
        case wakeline.WakelineError():
            kind = next(each for each in type(error).__mro__ if each in _STATUSES)
            problem = Problem(snake_case(kind.__name__), str(error))
            if isinstance(error, wakeline.RunFailed | Unanswered):
                problem.result = RunResult.of(error.result)
            if isinstance(error, wakeline.UnknownSession) and hasattr(error, "__notes__"):
                problem.message += "; to begin it, send `agent` too"
            if isinstance(error, wakeline.StorageFailed | wakeline.MessageHeld):
                problem.delivery_id = error.delivery_id
            return _STATUSES[kind], problem
        case ValidationException(extra=[*faults]):
            return 400, Problem("invalid_input", "; ".join(map(_placed, faults)))
        case HTTPException(status_code=400):
            return 400, Problem("invalid_input", error.detail)
        case HTTPException(status_code=404 | 405 as status):
            message = f"{error.detail}; /openapi.json lists the routes"
            return status, Problem(HTTPStatus(status).name.lower(), message)
    log.error("a request failed", exc_info=error)
    return 500, Problem("internal_error", "the server failed; its log has the cause")


def _placed(fault: Mapping[str, str]) -> str:
    key = fault.get("key", "data")
    return f"{'the body' if key == 'data' else key}: {fault['message']}"


def _advice(status: int) -> Mapping[str, str]:
    if status == 401:
        return {"www-authenticate": "Bearer"}
    if status == 408:
        return {"connection": "close"}
    return {"retry-after": "1"} if status in (429, 503) else {"x-should-retry": "false"}

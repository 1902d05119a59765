"""Errors, in the shapes and the words of the vendors."""

from typing import TypeVar

import msgspec

from wakeline.testing.script import Cause, Failure
from wakeline.testing.strict.rules import DialectName
from wakeline_journal.errors import WakelineError
from wakeline_journal.records import Json

T = TypeVar("T")
BAD_IMAGE, BAD_FILE = "invalid_image", "invalid_file"


class Refusal(WakelineError):
    """An error response of the strict provider, which can be written in each vendor's format."""

    def __init__(
        self,
        message: str,
        *,
        status: int = 400,
        param: str | None = None,
        code: str | None = None,
        window: int | None = None,
        counts_reply: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code
        self.window = window
        """Set if the request overflowed it."""
        self.counts_reply = counts_reply
        """Whether it did so only together with its reply limit."""

    @property
    def is_of_media(self) -> bool:
        return self.code in (BAD_IMAGE, BAD_FILE)

    def body(self, dialect: DialectName) -> dict[str, Json]:
        return self._anthropic() if dialect == "anthropic" else self._openai()

    def _anthropic(self) -> dict[str, Json]:
        usual = "api_error" if self.status >= 500 else "invalid_request_error"
        error: Json = {"type": _ANTHROPIC_TYPES.get(self.status, usual), "message": str(self)}
        if self.code == _SPEND_LIMIT:
            error["details"] = {"error_code": self.code}
        return {"type": "error", "error": error, "request_id": "req_strict"}

    def _openai(self) -> dict[str, Json]:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _OPENAI_TYPES.get(self.code, usual)
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}


def shaped(value: Json, shape: type[T], path: str) -> T:
    """`value` as a `shape`, or a refusal that says which field is wrong."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise Refusal(f"{path}: {error}", param=path, code="invalid_type") from None


def scripted_error(failure: Failure, dialect: DialectName) -> Refusal:
    """The error that a script asks for."""
    anthropic = dialect == "anthropic"
    status = failure.how if isinstance(failure.how, int) else 529 if anthropic else 500
    if failure.cause:
        if failure.how == "stream_error":
            status = 429 if failure.cause == "quota" else 400
        code, message = (_ANTHROPIC_CAUSES if anthropic else _OPENAI_CAUSES)[failure.cause]
    else:
        code, message = _STATUSES.get(status, (None, f"The request failed with status {status}."))
    return Refusal(failure.message or message, status=status, code=code)


_SPEND_LIMIT = "enforced_spend_limit_reached"
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_OPENAI_TYPES: dict[str | None, str] = {
    "insufficient_quota": "insufficient_quota",
    "rate_limit_exceeded": "requests",
}
_STATUSES: dict[int, tuple[str | None, str]] = {
    401: ("invalid_api_key", "Incorrect API key provided."),
    404: ("model_not_found", "The model does not exist or you do not have access to it."),
    413: (None, "Request exceeds the maximum size"),
    429: ("rate_limit_exceeded", "Rate limit reached. Please try again later."),
    500: ("server_error", "The server had an error while processing your request."),
    529: (None, "Overloaded"),
}
_ANTHROPIC_CAUSES: dict[Cause, tuple[str | None, str]] = {
    "quota": (_SPEND_LIMIT, "You have reached your spend limit."),
    "overflow": (None, "prompt is too long"),
    "reasoning": (None, "messages.1.content.0: Invalid `signature` in `thinking` block"),
    "media": (None, "Could not process image"),
}
_OPENAI_CAUSES: dict[Cause, tuple[str | None, str]] = {
    "quota": ("insufficient_quota", "You exceeded your current quota."),
    "overflow": ("context_length_exceeded", "Your input exceeds the context window of this model."),
    "reasoning": ("invalid_encrypted_content", "The encrypted content could not be verified."),
    "media": ("image_parse_error", "You uploaded an unsupported image."),
}

"""Classifies what a provider says went wrong: by status and code first, by wording last."""

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from http import HTTPStatus

import attrs

from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Json, Usage

MAX_ERROR_BYTES = 256_000

_QUOTA_CODES = {
    "billing_error",
    "billing_hard_limit_reached",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded",
}
_OVERFLOW_CODES = {"context_length_exceeded", "exceed_context_size_error"}
_THROTTLE_CODES = {
    "rate_limit_error",
    "rate_limit_exceeded",
    "resource_exhausted",
    "slow_down",
    "throttlingexception",
    "too_many_requests",
}
_BOTCHED_CODES = {"tool_use_failed", "json_validate_failed", "output_parse_failed"}
"""Groq's, for a reply that it could not use. They come as 400, but the next reply may be sound."""
_MEDIA_CODES = (
    r"image_\w+|(invalid|unsupported|empty)_(base64_)?image\w*|(invalid|unsupported)_file"
)
_STATUS_OF_CODE = {
    r"authentication_error|invalid_api_key": 401,
    r"permission_error": 403,
    r"(model_)?not_found(_error)?": 404,
    r"request_too_large": 413,
    r"invalid_\w+|\w*image\w*|\w*policy\w*|content_filter|data_residency_mismatch": 400,
}
"""For errors inside a stream, which have no status of their own."""

_OVERFLOW_WORDS = (
    r"prompt is too long|input is too long|maximum (context|prompt) length"
    r"|exceeds? (the )?(available |model's )?context (window|size|limit|length)"
    r"|exceeds the maximum (number of tokens|allowed input length)"
    r"|reduce the length of the messages|greater than the context length"
    r"|prompt token count of \d+ exceeds|context window exceeds limit|exceeded model token limit"
    r"|longer than the (maximum model|model's context) length"
)
_REPLY_WORDS = r"completion|output|max_\w*tokens"
_WINDOW_WORDS = (
    r"> (#) maximum",
    r"context limit: # \+ # > (#)",
    r"(#) maximum context length",
    r"(?:(?:context|maximum prompt|allowed input|maximum model) (?:length|size|window)"
    r"|tokens allowed|token limit|limit of)(?: is| of|:)? \(?(#)",
)
_REASONING_WORDS = (
    r"bound to a different conversation|invalid .{0,20}in `?(redacted_)?thinking"
    r"|thinking`? blocks? .{0,80}cannot be modified|thinking\.signature"
    r"|encrypted content .{0,80}could not be|item with id 'rs_"
    r"|type 'reasoning' was provided without|without its required 'reasoning' item"
    r"|thought.signature|reasoning_(content|details)"
    r"|srvtoolu_"  # a server's own call that a pause left open: dropping it is the only way on
)
_MEDIA_WORDS = (
    # Too large, or too many.
    r"\.(image|pdf|document)\.source\b|\bimage (exceeds|dimensions|size|(is )?too (large|small))"
    r"|too (much media|many images)|number of images|at most \d+ image|\d+ pdf pages"
    # Corrupt.
    r"|(could not|unable to|failed to) (process|load|decode|parse) (the |input )?(image|pdf)\b"
    r"|\b(invalid|unsupported|valid) (base64 )?image\b|image is not valid|cannot identify image"
    r"|pdf specified (was not valid|is password)|document has no pages|image may contain"
    # For a model that takes none.
    r"|supports? (image|vision|multi-?modal|pdf|file)s?( input| message| content|\.|$)"
    r"|\b(image|vision)[ _](input|url)s? (is |are )?(not|only) (supported|enabled)"
    r"|not a multi-?modal model|required for image input|unknown variant `(image_url|file)`"
    r"|messages\[\d+\]\.content must be a string|unsupported content\[\]\.type"
)
"""A bare "image" would not do: an error about a tool may quote its name."""


@attrs.define
class _Complaint:
    """An error body, whichever of the many shapes it had."""

    message: str
    codes: set[str] = attrs.Factory(set)
    status: int | None = None
    window: int | None = None
    delay: float | None = None

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.message, re.IGNORECASE) is not None

    def has_code(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, code) for code in self.codes)


def http_failure(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    """For a response other than 200. Header names are in lower case."""
    complaint = _read(_parse(body))
    fault = _fault(status, complaint)
    if headers.get("x-should-retry") == "false" and status in (408, 409, 429):
        fault = Fault.FATAL
    message = complaint.message or next((it.phrase for it in HTTPStatus if it == status), "")
    if status == 101:
        message = "a switch to another protocol, which was not asked for; check the base URL"
    elif 300 <= status < 400:
        location = re.sub(r"(?<=//)[^/]*@|[?#].*", "", headers.get("location", ""))  # no secrets
        message = f"a redirect to {location!r}, which is not followed; correct the base URL"
    error = _error(fault, f"answered {status}: {message or 'no reason given'}", status, complaint)
    error.usage = None if complaint.codes & _BOTCHED_CODES else Usage()
    if (delay := _retry_after(headers)) is not None:
        error.retry_after = delay
    return error


def stream_failure(payload: Json, usage: Usage | None = None) -> ModelError:
    """For an error that came under status 200, when tokens may have been billed already."""
    complaint = _read(payload)
    status = complaint.status or _implied_status(complaint)
    message = f"failed in mid-reply: {complaint.message or 'no reason given'}"
    error = _error(_fault(status or 500, complaint), message, status, complaint)
    error.usage = usage
    return error


def not_a_stream(body: bytes) -> ModelError:
    payload = _parse(body)
    if isinstance(payload, dict) and payload.get("error"):
        return stream_failure(payload)
    start = " ".join(body.decode(errors="replace").split())
    return ModelError(Fault.FATAL, f"sent no event stream, so check the base URL. It sent: {start}")


def _fault(status: int, complaint: _Complaint) -> Fault:
    codes = complaint.codes
    if codes & _QUOTA_CODES:
        return Fault.FATAL
    if status == 429 or codes & _THROTTLE_CODES:
        # Groq's 413: this one request is over a whole minute's allowance, so no wait helps.
        return Fault.FATAL if status == 413 else Fault.THROTTLED
    if codes & _BOTCHED_CODES:
        return Fault.RETRYABLE
    if codes & _OVERFLOW_CODES:
        return Fault.OVERFLOW
    if "invalid_encrypted_content" in codes:
        return Fault.REASONING
    if complaint.has_code(_MEDIA_CODES):
        return Fault.MEDIA
    if status in (400, 413, 422, 500) and complaint.says(_OVERFLOW_WORDS):
        return Fault.OVERFLOW
    if status in (400, 404, 413, 415, 422, 500) and complaint.says(_MEDIA_WORDS):
        return Fault.MEDIA
    if status == 413:
        return Fault.OVERFLOW
    if status in (400, 404, 422) and complaint.says(_REASONING_WORDS):
        return Fault.REASONING
    passing = status in (408, 409) or (status >= 500 and status not in (501, 505))
    return Fault.RETRYABLE if passing else Fault.FATAL


def _error(fault: Fault, message: str, status: int | None, complaint: _Complaint) -> ModelError:
    error = ModelError(fault, message, status=status, retry_after=complaint.delay)
    if fault is Fault.OVERFLOW:
        error.window = complaint.window or _window_in(complaint.message)
        error.counts_reply = complaint.says(_REPLY_WORDS)
    return error


def is_byte_overflow(error: ModelError) -> bool:
    """Some servers answer 413 for too many tokens too, but then they say so."""
    in_tokens = error.window or re.search(_OVERFLOW_WORDS, str(error), re.IGNORECASE)
    return error.fault is Fault.OVERFLOW and error.status == 413 and not in_tokens


def _implied_status(complaint: _Complaint) -> int | None:
    return next((it for code, it in _STATUS_OF_CODE.items() if complaint.has_code(code)), None)


def _window_in(message: str) -> int | None:
    for words in _WINDOW_WORDS:
        if found := re.search(words.replace("#", r"\d[\d,]{0,11}"), message, re.IGNORECASE):
            return int(found[1].replace(",", "")) or None
    return None


def _parse(body: bytes) -> Json:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


def _read(payload: Json) -> _Complaint:
    if isinstance(payload, list) and payload:  # Gemini
        payload = payload[0]
    if isinstance(payload, dict) and isinstance(payload.get("error"), dict):
        payload = payload["error"]
    if not isinstance(payload, dict):
        return _Complaint(_words(payload))
    details = _objects(payload.get("details"))
    labels = [payload.get(name) for name in ("status_code", "code", "type", "status")]
    labels += [detail.get("error_code") for detail in details]
    message = _words(
        payload.get("message") or payload.get("error") or payload.get("detail") or payload
    )
    for metadata in _objects(payload.get("metadata")):  # OpenRouter passes on its provider's words
        if metadata.get("raw"):
            message += f": {_words(metadata['raw'])}"
    window = payload.get("n_ctx")
    return _Complaint(
        message,
        {label.lower() for label in labels if isinstance(label, str)},
        next((int(it) for it in map(str, labels) if re.fullmatch(r"[45][0-9][0-9]", it)), None),
        window if type(window) is int and 0 < window < 2**63 else None,
        _delay_in(message, details),
    )


def _objects(value: Json) -> list[dict[str, Json]]:
    return [it for it in (value if isinstance(value, list) else [value]) if isinstance(it, dict)]


def _words(value: Json) -> str:
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False) if value else ""


def _delay_in(message: str, details: list[dict[str, Json]]) -> float | None:
    for detail in details:
        if "retryDelay" in detail:
            return _seconds(str(detail["retryDelay"]).removesuffix("s"))
    if found := re.search(r"try again in ([\d.]+) ?(ms|s)", message, re.IGNORECASE):
        return _seconds(found[1], 1000 if found[2] == "ms" else 1)
    return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    for delay in _seconds(headers.get("retry-after-ms", ""), 1000), _seconds(value):
        if delay is not None:
            return delay
    if then := _date(value):  # by the server's own clock, if it tells the time
        now = _date(headers.get("date", "")) or datetime.now(UTC)
        return max(0.0, (then - now).total_seconds())
    return None


def _seconds(text: str, per_second: int = 1) -> float | None:
    try:
        return amount / per_second if 0 <= (amount := float(text)) < math.inf else None
    except ValueError:
        return None


def _date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime  # slow to import

    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)

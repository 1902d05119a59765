"""Turns `provider:name` and its settings into a model, or says what is wrong with them."""

import math
from collections.abc import Mapping

from wakeline.providers.access import find_access
from wakeline.providers.client import HttpModel
from wakeline.providers.http.deadline import Timeouts
from wakeline.providers.presets import PRESETS
from wakeline.providers.targets import Cache, Choices
from wakeline_actors.sanitize import NO_SECRETS, Secrets
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Json, Settings

_RESERVED_FIELDS = ("input", "instructions", "messages", "model", "n", "stream", "system")


def model(
    spec: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    window: int | None = None,
    concurrency: int | None = None,
    rpm: float | None = None,
    account: str = "",
    max_tokens: int | None = None,
    effort: str | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    native_output: bool | None = None,
    extra_body: Mapping[str, Json] | None = None,
    extra_headers: Mapping[str, str] | None = None,
    cache: Cache = True,
    cache_minimum: int | None = None,
    first_byte_timeout: float | None = 300,
    idle_timeout: float | None = 300,
) -> HttpModel:
    """A model such as `anthropic:claude-sonnet-5-5` or `ollama:qwen3`. This does no I/O.

    The key and the base URL default to the vendor's usual environment variables. A missing key
    is no error here: the model's `problem` names it, and a call fails with that.
    """
    provider, name = _split(spec)
    _check_counts(
        window=window, concurrency=concurrency, max_tokens=max_tokens, cache_minimum=cache_minimum
    )
    _check_amounts(rpm=rpm, first_byte_timeout=first_byte_timeout, idle_timeout=idle_timeout)
    _check_amounts(temperature=temperature, top_p=top_p, may_be_zero=True)
    _check_words(account=account, effort=effort, base_url=base_url)
    if not isinstance(native_output, bool | None):
        raise InvalidInput("native_output must be True, False or None")
    if cache not in (True, False, "5m", "1h"):
        raise InvalidInput('cache must be True, False, "5m" or "1h"')
    if window and max_tokens and max_tokens >= window:
        raise InvalidInput(
            f"max_tokens ({max_tokens:,}) must be below the window ({window:,}), which holds the"
            " prompt as well as the reply"
        )

    access = find_access(provider, base_url, api_key, extra_headers or {})
    choices = Choices(
        provider=provider,
        model=name,
        endpoint=access.public_url,
        account=account or "",
        settings=Settings(
            max_tokens,
            effort or None,
            # As the journal gives them back: 1 and 1.0 would be different bytes.
            None if temperature is None else float(temperature),
            None if top_p is None else float(top_p),
            extra_body=_extra_body(extra_body, Secrets(access.secrets)),
        ),
        native_output=native_output,
        cache=cache,
        cache_minimum=cache_minimum,
    )
    target = choices.target(window, PRESETS[provider].local)
    timeouts = Timeouts.of(first_byte_timeout, idle_timeout)
    return HttpModel(target, choices, access, concurrency, rpm, timeouts)


def _split(spec: object) -> tuple[str, str]:
    provider, colon, name = spec.strip().partition(":") if isinstance(spec, str) else ("", "", "")
    name = name.strip()
    if provider in PRESETS and name and name.isprintable():
        return provider, name
    if provider in PRESETS:
        raise InvalidInput(f"the model's name is missing or unprintable: write {provider}:<name>")
    # Anything longer could be a key in the wrong place.
    shown = f" {provider!r}" if len(provider) < 16 else ""
    trouble = f"unknown provider{shown}" if colon else f"the model{shown} names no provider"
    raise InvalidInput(f"{trouble}: write <provider>:<name>, with one of {', '.join(PRESETS)}")


def _check_counts(**values: object) -> None:
    for name, value in values.items():
        if value is not None and not (type(value) is int and 0 < value < 2**63):
            raise InvalidInput(f"{name} must be a whole number above 0, or None")


def _check_amounts(*, may_be_zero: bool = False, **values: float | None) -> None:
    for name, value in values.items():
        if value is None or (may_be_zero and value == 0 and value is not False):
            continue
        if type(value) not in (int, float) or not 0 < value < math.inf:
            least = "0 or more" if may_be_zero else "above 0"
            raise InvalidInput(f"{name} must be a finite number, {least}, or None")


def _check_words(**values: object) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, str) and value.isprintable()):
            raise InvalidInput(f"{name} must be a string with no newline or control character")


def _extra_body(given: Mapping[str, Json] | None, secrets: Secrets) -> dict[str, Json] | None:
    if not given:
        return None
    try:
        body = secrets.clean_json(given)
    except InvalidInput as error:
        raise InvalidInput(f"extra_body cannot be used: {error}") from None
    if not isinstance(body, dict):
        raise InvalidInput("extra_body must be a mapping of field names to JSON values")
    if body != NO_SECRETS.clean_json(given):
        raise InvalidInput("extra_body is journalled, so it cannot hold a key: use extra_headers")
    if reserved := [field for field in _RESERVED_FIELDS if field in body]:
        raise InvalidInput(f"extra_body cannot set {', '.join(reserved)}, which Wakeline decides")
    return body

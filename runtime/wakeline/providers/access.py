"""Decides where a model's requests go, and which key may go with them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

import attrs

from wakeline.providers.http.endpoint import Endpoint
from wakeline.providers.http.headers import checked_headers, names_a_secret
from wakeline.providers.http.url import Url, parse_url
from wakeline.providers.presets import PRESETS, Preset
from wakeline_actors.sanitize import Secrets
from wakeline_journal.errors import InvalidInput

_ANTHROPIC_VERSION = "2023-06-01"
"""The version that compatible servers speak, and the last that takes sampling settings."""
_RESERVED_HEADERS = ("accept-encoding", "content-length", "transfer-encoding")


@attrs.frozen(repr=False)
class Access:
    endpoint: Endpoint
    secrets: tuple[str, ...]
    problem: str | None
    advice: str
    """What to check if the server refuses the credentials."""

    @property
    def public_url(self) -> str:
        """The base URL with nothing secret in it."""
        url = self.endpoint.url
        return f"{url.scheme}://{url.authority}{self.mask(url.path)}"

    def mask(self, text: str, *more: str) -> str:
        return Secrets(_worth_masking([*self.secrets, *more])).clean(text)


@attrs.frozen(repr=False)
class _Key:
    value: str
    source: str
    withheld: bool = False


def find_access(
    provider: str, base_url: str | None, api_key: str | None, extra_headers: Mapping[str, str]
) -> Access:
    preset = PRESETS[provider]
    url = _checked_url(base_url, "base_url") if base_url else _usual_url(preset)
    if url is None:
        raise InvalidInput(f"{provider} needs a URL: set {preset.url_variables[0]} or base_url")
    key = _find_key(preset, url, api_key)
    headers = _headers(preset, url, key) | _extra_headers(extra_headers)
    lacks_key = preset.owns(url.host) and not {preset.key_header, "authorization"} & headers.keys()
    return Access(
        Endpoint(attrs.evolve(url, path=_base_path(preset, url)), headers),
        secrets=_worth_masking(_secrets(url, key, headers)),
        problem=f"{provider} cannot be called, as {_advice(preset, key)}" if lacks_key else None,
        advice=_advice(preset, key),
    )


def _environment(names: tuple[str, ...]) -> tuple[str, str] | None:
    return next(((os.environ[name], name) for name in names if os.environ.get(name)), None)


def _usual_url(preset: Preset) -> Url | None:
    found = _environment(preset.url_variables)
    if found is None:
        return parse_url(preset.url)
    text, name = found
    return _ollama_url(text) if name == "OLLAMA_HOST" else _checked_url(text, name)


def _ollama_url(text: str) -> Url:
    """Ollama lets any part be left out, and an IPv6 address go without its brackets."""
    scheme, _, rest = text.strip().strip("\"'").rpartition("://")
    place, slash, path = rest.partition("/")
    if re.fullmatch(r"[^@\[]*:[^@]*:[^@]*", place):
        place = f"[{place}]"
    if not (scheme or re.search(r":\d+$", place)):
        place += ":11434"
    if place.startswith(":"):
        place = f"127.0.0.1{place}"
    url = _checked_url(f"{scheme or 'http'}://{place}{slash}{path}", "OLLAMA_HOST")
    return attrs.evolve(url, path=_versioned(url.path))


def _checked_url(text: str, source: str) -> Url:
    if url := parse_url(text.strip()):
        return url
    raise InvalidInput(f"{source} must be a URL such as https://host/v1 or http://host:8000/v1")


def _base_path(preset: Preset, url: Url) -> str:
    path = url.path.rstrip("/") or preset.root
    # Anthropic's own clients leave the version out of the base URL.
    return _versioned(path) if preset.dialect == "anthropic" else path


def _versioned(path: str) -> str:
    return path.rstrip("/").removesuffix("/v1") + "/v1"


def _find_key(preset: Preset, url: Url, api_key: str | None) -> _Key | None:
    found = _environment(preset.key_variables) if api_key is None else (api_key, "api_key")
    if found is None:
        return None
    value, source = found
    if not isinstance(value, str):
        raise InvalidInput(f"{source} must be a string")
    if not (value := value.strip()):  # one that was read from a file ends in a newline
        return None
    withheld = api_key is None and not _is_home(preset, url)
    if not (withheld or re.fullmatch(r"[!-~]+", value)):
        raise InvalidInput(f"{source} holds a space, a newline or a character that is not ASCII")
    return _Key(value, source, withheld)


def _is_home(preset: Preset, url: Url) -> bool:
    """Whether the key in the environment is meant for this URL."""
    if url.scheme == "https" and preset.owns(url.host):
        return True
    usual = _usual_url(preset)
    return usual is not None and usual.origin == url.origin


def _headers(preset: Preset, url: Url, key: _Key | None) -> dict[str, str]:
    headers = {
        "user-agent": "wakeline",
        "content-type": "application/json",
    }
    if preset.dialect == "anthropic":
        headers["anthropic-version"] = _ANTHROPIC_VERSION
    if key and not key.withheld:
        scheme = "Bearer " if preset.key_header == "authorization" else ""
        headers[preset.key_header] = scheme + key.value
    if url.login:
        if key and "authorization" in headers:
            raise InvalidInput(f"give either {key.source} or a login in the URL, not both")
        headers["authorization"] = url.authorization
    return headers


def _extra_headers(given: object) -> dict[str, str]:
    headers = checked_headers(given, "extra_headers")
    if reserved := ", ".join(name for name in _RESERVED_HEADERS if name in headers):
        raise InvalidInput(f"extra_headers cannot set {reserved}, which Wakeline decides")
    return headers


def _secrets(url: Url, key: _Key | None, headers: Mapping[str, str]) -> Iterator[str]:
    if key:
        yield key.value
    yield from url.passwords()
    yield from (value for name, value in url.parameters() if names_a_secret(name))
    yield from (value.rpartition(" ")[2] for name, value in headers.items() if names_a_secret(name))


def _worth_masking(secrets: Iterable[str]) -> tuple[str, ...]:
    """No real credential is shorter, and masking a single letter would garble every message."""
    return tuple({secret: None for secret in secrets if len(secret) >= 8})


def _advice(preset: Preset, key: _Key | None) -> str:
    if key is None:
        variable = f"set {preset.key_variables[0]} or " if preset.key_variables else ""
        return f"there is no key: {variable}pass api_key"
    if key.withheld:
        return f"{key.source} is not sent to a base_url that it is not for: pass api_key"
    return f"the key is the one in {key.source}"

"""Decides where a model's requests go, and which key may go with them."""

import base64
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

import attrs

from wakeline.providers.presets import PRESETS, Preset
from wakeline_actors.cleaning import Secrets
from wakeline_journal.errors import InvalidInput

ANTHROPIC_VERSION = "2023-06-01"
"""The version that compatible servers speak, and the last that takes sampling settings."""

PORTS = {"http": 80, "https": 443}
_URL_PUNCTUATION = "/%:@!$&'()*+,;=?"
HEADER_NAME = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_SECRET_NAME = r"(?i)auth|key|token|secret|passw|cookie|sig|^code$"
_FRAMING_HEADERS = ("accept-encoding", "content-length", "transfer-encoding")


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Endpoint:
    scheme: str
    host: str
    port: int
    path: str
    query: str
    headers: Mapping[str, str]
    secrets: tuple[str, ...]
    problem: str | None
    advice: str
    """What to check if the server refuses the credentials."""

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        """The base URL with nothing secret in it."""
        return f"{self.scheme}://{self.authority}{Secrets(self.secrets).clean(self.path)}"

    def locate(self, path: str) -> str:
        """The request target for a path below the base URL, or beside it with `/..`."""
        return posixpath.normpath(self.path + path) + (self.query and f"?{self.query}")


@attrs.frozen(repr=False)
class _Key:
    value: str
    source: str
    withheld: bool = False


def find_endpoint(
    provider: str, base_url: str | None, api_key: str | None, extra_headers: Mapping[str, str]
) -> Endpoint:
    preset = PRESETS[provider]
    url = _parse_url(base_url, "base_url") if base_url else _usual_url(preset)
    if url is None:
        raise InvalidInput(f"{provider} needs a URL: set {preset.url_variables[0]} or base_url")
    scheme, host, port = _origin(url)
    key = _find_key(preset, url, api_key)
    headers = _headers(preset, url, key) | _checked_headers(extra_headers)
    lacks_key = preset.owns(host) and not {preset.key_header, "authorization"} & headers.keys()
    return Endpoint(
        scheme=scheme,
        host=host,
        port=port,
        path=_base_path(preset, url),
        query=quote(url.query, _URL_PUNCTUATION),
        headers=headers,
        # No real credential is shorter, and masking a single letter would garble every message.
        secrets=tuple({value: None for value in _secrets(url, key, headers) if len(value) >= 8}),
        problem=f"{provider} cannot be called, as {_advice(preset, key)}" if lacks_key else None,
        advice=_advice(preset, key),
    )


def _environment(names: tuple[str, ...]) -> tuple[str, str] | None:
    return next(((os.environ[name], name) for name in names if os.environ.get(name)), None)


def _usual_url(preset: Preset) -> SplitResult | None:
    found = _environment(preset.url_variables)
    if found is None:
        return urlsplit(preset.url) if preset.url else None
    text, name = found
    if name == "OLLAMA_HOST" and "://" not in text:  # Ollama's own form is `host` or `host:port`
        text = f"http://{text}" if re.search(r":\d+", text) else f"http://{text.strip()}:11434"
    return _parse_url(text, name)


def _parse_url(text: str, source: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        if re.fullmatch(r"[\w.:-]+", _origin(url)[1]) and text.strip().isprintable():
            return url
    except (ValueError, KeyError):
        pass
    raise InvalidInput(f"{source} must be a URL such as https://host/v1 or http://host:8000/v1")


def _origin(url: SplitResult) -> tuple[str, str, int]:
    usual_port = PORTS[url.scheme]
    return url.scheme, (url.hostname or "").encode("idna").decode(), url.port or usual_port


def _base_path(preset: Preset, url: SplitResult) -> str:
    path = quote(url.path, _URL_PUNCTUATION).rstrip("/") or preset.root
    if preset.dialect == "anthropic":  # its own clients leave the version out of the base URL
        return path.removesuffix("/v1") + "/v1"
    return path


def _find_key(preset: Preset, url: SplitResult, api_key: str | None) -> _Key | None:
    found = _environment(preset.key_variables) if api_key is None else (api_key, "api_key")
    if not (found and found[0]):
        return None
    value, source = found
    withheld = api_key is None and not _is_home(preset, url)
    if not (withheld or re.fullmatch(r"[!-~]+", value)):
        raise InvalidInput(f"{source} holds a space, a newline or a character that is not ASCII")
    return _Key(value, source, withheld)


def _is_home(preset: Preset, url: SplitResult) -> bool:
    """Whether the key in the environment is meant for this URL."""
    scheme, host, _ = origin = _origin(url)
    if scheme == "https" and preset.owns(host):
        return True
    usual = _usual_url(preset)
    return usual is not None and _origin(usual) == origin


def _headers(preset: Preset, url: SplitResult, key: _Key | None) -> dict[str, str]:
    headers = {
        "user-agent": "wakeline",
        "content-type": "application/json",
        "accept-encoding": "identity",
    }
    if preset.dialect == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if key and not key.withheld:
        scheme = "Bearer " if preset.key_header == "authorization" else ""
        headers[preset.key_header] = scheme + key.value
    if url.username or url.password:
        if key and "authorization" in headers:
            raise InvalidInput(f"give either {key.source} or a login in the URL, not both")
        login = unquote(f"{url.username}:{url.password or ''}")
        headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    return headers


def _checked_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise InvalidInput("extra_headers must be a mapping of names to strings")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(HEADER_NAME, name)):
            raise InvalidInput("a name in extra_headers is not a valid HTTP header name")
        if name.lower() in _FRAMING_HEADERS:
            raise InvalidInput(f"extra_headers cannot set {name}, which Wakeline decides")
        if not (isinstance(value, str) and value.isascii() and value.isprintable()):
            raise InvalidInput(f"{name} in extra_headers must be a string of printable ASCII")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _secrets(url: SplitResult, key: _Key | None, headers: Mapping[str, str]) -> Iterator[str]:
    if key:
        yield key.value
    yield unquote(url.password or url.username or "")
    for name, value in (*parse_qsl(url.query), *headers.items()):
        if re.search(_SECRET_NAME, name):
            yield value.rpartition(" ")[2]


def _advice(preset: Preset, key: _Key | None) -> str:
    if key is None:
        variable = f"set {preset.key_variables[0]} or " if preset.key_variables else ""
        return f"there is no key: {variable}pass api_key"
    if key.withheld:
        return f"{key.source} is not sent to a base_url that it is not for: pass api_key"
    return f"the key is the one in {key.source}"

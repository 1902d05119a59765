"""Where an MCP server is, and which parts of that are secret."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

import attrs

from wakeline.providers.http.endpoint import HEADER_NAME
from wakeline_journal.errors import InvalidInput

_HEADER_VALUE = re.compile(r"[\t -~]*")
_CREDENTIAL = re.compile("key|token|secret|pass|auth|credential|cookie|webhook", re.IGNORECASE)
_LOCATION = re.compile(r"[/~]|[A-Za-z]:\\|[\w+.-]+://")
_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
# A secret is masked wherever it appears, so a short one would spoil ordinary text.
_MIN_NAMED_CHARS = 8
_MIN_UNNAMED_CHARS = 16


@attrs.frozen(repr=False)
class Command:
    """A program that speaks MCP on its standard input and output."""

    program: str
    args: tuple[str, ...]
    env: Mapping[str, str]
    cwd: str | None

    def __attrs_post_init__(self) -> None:
        if not self.program:
            raise InvalidInput("command is empty")
        for name, value in self.env.items():
            if not (isinstance(name, str) and name) or "=" in name:
                raise InvalidInput("env has a name that is empty, is not text or holds '='")
            if not isinstance(value, str) or "\0" in value:
                raise InvalidInput(f"env[{name!r}] must be text with no NUL")

    def __str__(self) -> str:
        return self.program

    def values(self) -> Iterable[tuple[str, str]]:
        passwords = [("password", found) for arg in self.args for found in _PASSWORD.findall(arg)]
        return [*self.env.items(), *passwords]


@attrs.frozen(repr=False)
class Endpoint:
    """A streamable HTTP server."""

    url: str
    headers: Mapping[str, str]

    def __attrs_post_init__(self) -> None:
        if not _is_http(self.url):
            raise InvalidInput("url must be of the form http(s)://host[:port]/path")
        for name, value in self.headers.items():
            if not (isinstance(name, str) and re.fullmatch(HEADER_NAME, name)):
                raise InvalidInput("headers has a name that HTTP does not allow")
            if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value)):
                raise InvalidInput(f"headers[{name!r}] must be one line of ASCII text")

    def __str__(self) -> str:
        """The origin alone, since some services put a token in the path."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"

    def values(self) -> Iterable[tuple[str, str]]:
        return [*self.headers.items(), ("url", self.url), *parse_qsl(urlsplit(self.url).query)]


Address: TypeAlias = Command | Endpoint


def command_line(
    command: str | os.PathLike[str], args: Iterable[str | os.PathLike[str]]
) -> list[str]:
    words = [command, *args] if isinstance(args, Iterable) and not isinstance(args, str) else []
    if not (words and all(isinstance(word, str | os.PathLike) for word in words)):
        raise InvalidInput("command must be one program, and args a list of strings")
    return [os.fspath(word) for word in words]


def secrets_in(values: Iterable[tuple[str, str]], public: Iterable[str]) -> tuple[str, ...]:
    shown = set(public)
    hidden = [(name, value) for name, value in values if name not in shown]
    found = {part for name, value in hidden for part in _secret_parts(name, value.strip())}
    return tuple(sorted(part for part in found if len(part) >= _MIN_NAMED_CHARS))


def _secret_parts(name: str, value: str) -> Iterator[str]:
    for password in _PASSWORD.findall(value):
        yield from (password, unquote(password))
    is_opaque = len(value) >= _MIN_UNNAMED_CHARS and not _LOCATION.match(value)
    if is_opaque or _CREDENTIAL.search(name):
        yield value
        yield from value.splitlines()  # a server's log is masked line by line
    if name.lower().endswith("authorization"):
        yield value.rpartition(" ")[2]


def _is_http(url: object) -> bool:
    try:
        parts = urlsplit(url) if isinstance(url, str) and url.isprintable() else urlsplit("")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

"""Where an MCP server is, and which parts of that are secret."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias
from urllib.parse import unquote

import attrs

from wakeline.providers.http.headers import checked_headers, names_a_secret
from wakeline.providers.http.url import Url, parse_url
from wakeline_journal.errors import InvalidInput

_LOCATION = re.compile(r"[/~]|[A-Za-z]:\\|[\w+.-]+://")
_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
# A secret is masked wherever it appears, so a short one would spoil ordinary text.
_MIN_NAMED_CHARS = 8
_MIN_UNNAMED_CHARS = 16


@attrs.frozen(repr=False)
class StdioAddress:
    """The command that starts an MCP server, which speaks on its standard input and output."""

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
class HttpAddress:
    """The URL and the headers of a streamable HTTP server."""

    url: str
    headers: Mapping[str, str]

    def __attrs_post_init__(self) -> None:
        self._parsed()
        checked_headers(self.headers, "headers")

    def __str__(self) -> str:
        """The origin alone, since some services put a token in the path."""
        url = self._parsed()
        return f"{url.scheme}://{url.authority}"

    def values(self) -> Iterable[tuple[str, str]]:
        return [*self.headers.items(), ("url", self.url), *self._parsed().parameters()]

    def _parsed(self) -> Url:
        if url := parse_url(self.url):
            return url
        raise InvalidInput("url must be of the form http(s)://host[:port]/path")


Address: TypeAlias = StdioAddress | HttpAddress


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
    if is_opaque or names_a_secret(name):
        yield value
        yield from value.splitlines()  # a server's log is masked line by line
    if name.lower().endswith("authorization"):
        yield value.rpartition(" ")[2]

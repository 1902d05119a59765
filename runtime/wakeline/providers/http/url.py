"""Reads an http or https URL, be it a provider's, a proxy's or an MCP server's."""

import base64
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote, unquote_plus, urlsplit

import attrs
import idna

PORTS = {"http": 80, "https": 443}
_PUNCTUATION = "/%:@!$&'()*+,;=?"
_HOST = r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f]*:[0-9a-f:.]+(%[\w.-]+)?"


@attrs.frozen(repr=False)
class Url:
    """In ASCII, as it is sent."""

    scheme: str
    host: str
    port: int
    path: str
    query: str
    login: str
    """`user:password`, as it was written."""

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        return self.host_and_port.removesuffix(f":{PORTS.get(self.scheme)}")

    @property
    def authorization(self) -> str:
        """The login, as the value of a header."""
        return f"Basic {self._token}"

    def passwords(self) -> Iterator[str]:
        """Every form in which a server might quote the secret of the login."""
        if self.login:
            user, _, password = self.login.partition(":")
            yield from (*_spellings(password or user), self._token)

    def parameters(self) -> Iterator[tuple[str, str]]:
        """Those of the query, in every form in which a server might quote them."""
        for name, _, value in (pair.partition("=") for pair in self.query.split("&")):
            yield from ((unquote(name), spelling) for spelling in _spellings(value))

    @property
    def _token(self) -> str:
        return base64.b64encode(unquote(self.login).encode()).decode()


def parse_url(text: object, ports: Mapping[str, int] = PORTS) -> Url | None:
    """None if it is not one. No reason is given, as that might quote a password."""
    if not (isinstance(text, str) and text.isprintable()):
        return None
    try:
        parts = urlsplit(text)
        host, port = ascii_host(parts.hostname or ""), parts.port
    except ValueError:
        return None
    if parts.scheme not in ports or port == 0 or not re.fullmatch(_HOST, host):
        return None
    path, query = quote(parts.path, _PUNCTUATION), quote(parts.query, _PUNCTUATION)
    login = f"{parts.username}:{parts.password or ''}" if parts.username or parts.password else ""
    return Url(parts.scheme, host, port or ports[parts.scheme], path, query, login)


def ascii_host(host: str) -> str:
    """By IDNA 2008. Python's own codec would turn faß.de into fass.de, which is another domain."""
    return host if host.isascii() else idna.encode(host, uts46=True).decode()


def _spellings(text: str) -> tuple[str, ...]:
    return text, unquote(text), unquote_plus(text), quote(unquote(text), safe="")

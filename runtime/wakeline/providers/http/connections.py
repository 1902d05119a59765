"""Opens connections as the proxy and CA settings say, and keeps idle ones for the next call.

A pool's cost for each request grows with its size, so this is a free list of single connections.
"""

import functools
import ipaddress
import os
import ssl
import urllib.request
from collections import deque
from typing import TypeAlias
from urllib.parse import unquote, urlsplit

import httpcore2
import trio

from wakeline.providers.http.endpoint import Endpoint
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records.content import Fault, Usage

Connection: TypeAlias = httpcore2.AsyncConnectionInterface

_KEEP_ALIVE = 30.0
"""Seconds. Middleboxes forget older connections without a word, and a call on one would hang."""

_IDLE = trio.lowlevel.RunVar[dict[Endpoint, deque[Connection]]]("idle connections")


class Connections:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._origin = httpcore2.Origin(
            endpoint.scheme.encode(), endpoint.host.encode(), endpoint.port
        )

    def new(self) -> Connection:
        """A connection that opens with its first request."""
        try:
            return self._factory.create_connection(self._origin)
        except ImportError:
            raise _unusable("a SOCKS proxy needs `pip install socksio`") from None

    async def reuse(self) -> Connection | None:
        idle = self._idle()
        while idle and idle[0].has_expired():
            await _close(idle.popleft())
        return idle.pop() if idle else None

    async def release(self, connection: Connection) -> None:
        if connection.is_available():
            self._idle().append(connection)
        else:
            await _close(connection)

    async def aclose(self) -> None:
        for connection in _IDLE.get({}).pop(self._endpoint, ()):
            await _close(connection)

    def _idle(self) -> deque[Connection]:
        try:
            return _IDLE.get()[self._endpoint]
        except LookupError:
            _IDLE.set(lists := _IDLE.get({}))
            return lists.setdefault(self._endpoint, deque())

    @functools.cached_property
    def _factory(self) -> httpcore2.AsyncConnectionPool:
        return httpcore2.AsyncConnectionPool(
            ssl_context=_tls(self._endpoint.scheme),
            proxy=_proxy_for(self._endpoint),
            keepalive_expiry=_KEEP_ALIVE,
        )


async def _close(connection: Connection) -> None:
    with trio.CancelScope(shield=True):
        await connection.aclose()


def _unusable(reason: str) -> ModelError:
    return ModelError(Fault.FATAL, f"cannot be reached: {reason}", usage=Usage())


def _tls(scheme: str) -> ssl.SSLContext | None:
    if scheme != "https":
        return None
    try:
        return _shared_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    except OSError as error:
        raise _unusable(f"SSL_CERT_FILE or SSL_CERT_DIR cannot be used ({error})") from None


@functools.lru_cache(maxsize=1)
def _shared_context(*settings: str | None) -> ssl.SSLContext:
    """httpcore2 reads the settings itself. Here they only decide when to build anew."""
    return httpcore2.default_ssl_context()


def _proxy_for(endpoint: Endpoint) -> httpcore2.Proxy | None:
    if _is_loopback(endpoint.host):
        return None
    proxies = urllib.request.getproxies()
    address = proxies.get(endpoint.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(f"{endpoint.host}:{endpoint.port}"):
        return None
    try:
        return _parse_proxy(address if "://" in address else f"http://{address}")
    except ValueError:
        names = f"{endpoint.scheme.upper()}_PROXY or ALL_PROXY"
        raise _unusable(f"{names} is not an http, https or socks5 URL") from None


def _parse_proxy(address: str) -> httpcore2.Proxy:
    url = urlsplit(address)
    if url.scheme not in ("http", "https", "socks5", "socks5h") or not url.hostname:
        raise ValueError
    login = unquote(url.username or "").encode(), unquote(url.password or "").encode()
    return httpcore2.Proxy(
        httpcore2.URL(
            scheme=url.scheme, host=url.hostname.encode("idna"), port=url.port, target="/"
        ),
        auth=login if url.username else None,
        ssl_context=_tls(url.scheme),
    )


def _is_loopback(host: str) -> bool:
    """A proxy would take these to mean its own machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified

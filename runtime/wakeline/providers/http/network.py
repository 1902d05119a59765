"""Opens a connection to an endpoint, as the proxy and CA settings say."""

import base64
import ipaddress
import ssl
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import trio

from wakeline.providers.http.connection import Broken, Connection, head, reason
from wakeline.providers.http.endpoint import PORTS, Endpoint
from wakeline.providers.http.tls import trusting_context
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records.content import Fault, Usage


class Proxy(NamedTuple):
    scheme: str
    host: str
    port: int
    headers: dict[str, str]


async def connect(endpoint: Endpoint, proxy: Proxy | None, timeout: float) -> Connection:
    """Nothing of a request has been sent if this fails, so the failure is free."""
    try:
        with trio.move_on_after(timeout):
            return await _connect(endpoint, proxy)
    except (OSError, Broken, trio.BrokenResourceError) as error:
        if isinstance(error, ssl.SSLCertVerificationError):
            message = f"is not trusted: {error}; SSL_CERT_FILE can name a private CA"
            raise ModelError(Fault.FATAL, message, usage=Usage()) from None
        raise _unreached(reason(error), Fault.RETRYABLE) from None
    raise _unreached(f"no connection within {timeout:g} s", Fault.RETRYABLE)


async def _connect(endpoint: Endpoint, proxy: Proxy | None) -> Connection:
    first = proxy or endpoint
    connection = Connection(await trio.open_tcp_stream(first.host, first.port))
    try:
        if first.scheme == "https":
            await _start_tls(connection, first.host)
        if proxy and endpoint.scheme == "https":
            await _tunnel(connection, endpoint, proxy)
            await _start_tls(connection, endpoint.host)
    except BaseException:
        connection.close()
        raise
    return connection


async def _tunnel(connection: Connection, endpoint: Endpoint, proxy: Proxy) -> None:
    place = f"{endpoint.authority.removesuffix(f':{endpoint.port}')}:{endpoint.port}"
    response = await connection.ask(
        head("CONNECT", place, {"host": place} | proxy.headers) + b"\r\n"
    )
    if not 200 <= response.status < 300:
        fault = Fault.RETRYABLE if response.status >= 500 else Fault.FATAL
        raise _unreached(f"the proxy answered {response.status}", fault)


async def _start_tls(connection: Connection, host: str) -> None:
    try:
        context = trusting_context()
    except OSError as error:
        raise _unreached(f"SSL_CERT_FILE or SSL_CERT_DIR cannot be used ({error})") from None
    await connection.start_tls(context, host)


def proxy_for(endpoint: Endpoint) -> Proxy | None:
    if _is_loopback(endpoint.host):
        return None
    import urllib.request  # slow to import

    proxies = urllib.request.getproxies()
    address = proxies.get(endpoint.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(f"{endpoint.host}:{endpoint.port}"):
        return None
    try:
        return _parse_proxy(address if "://" in address else f"http://{address}")
    except ValueError:
        names = f"{endpoint.scheme.upper()}_PROXY or ALL_PROXY"
        raise _unreached(f"{names} is not an http or https URL") from None


def _parse_proxy(address: str) -> Proxy:
    url = urlsplit(address)
    if url.scheme not in PORTS or not url.hostname:
        raise ValueError
    login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    headers = {"proxy-authorization": f"Basic {login}"} if url.username else {}
    host = url.hostname.encode("idna").decode()
    return Proxy(url.scheme, host, url.port or PORTS[url.scheme], headers)


def _is_loopback(host: str) -> bool:
    """A proxy would take these to mean its own machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _unreached(reason: str, fault: Fault = Fault.FATAL) -> ModelError:
    return ModelError(fault, f"cannot be reached: {reason}", usage=Usage())

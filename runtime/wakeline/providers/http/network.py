"""Opens a connection to a URL, directly or through a proxy."""

import socket
import ssl

import trio

from wakeline.providers.http import descriptors
from wakeline.providers.http.connection import Broken, Connection, head, reason
from wakeline.providers.http.idle import close_idle
from wakeline.providers.http.proxies import proxy_headers
from wakeline.providers.http.tls import trusting_context
from wakeline.providers.http.url import Url
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Usage

_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
"""What OpenSSL says, by its version, of an answer in plain text."""


async def connect(url: Url, proxy: Url | None, timeout: float) -> Connection:
    """Nothing of a request has been sent if this fails, so the failure is free."""
    first, is_at_proxy, connection = proxy or url, proxy is not None, None
    try:
        with trio.fail_after(timeout):
            connection = Connection(await trio.open_tcp_stream(first.host, first.port))
            await _secure(connection, first)
            if proxy and url.scheme == "https":
                await _tunnel(connection, url, proxy)
                is_at_proxy = False
                await _secure(connection, url)
            return connection
    except BaseException as error:
        if connection:
            connection.close()
        if isinstance(error, Exception) and _lacked_descriptor(error):
            close_idle()
            raise descriptors.OutOfDescriptors from error
        if isinstance(error, OSError | Broken | trio.BrokenResourceError | trio.TooSlowError):
            raise _failure(error, timeout, is_at_proxy=is_at_proxy) from None
        raise


def _lacked_descriptor(error: Exception) -> bool:
    if isinstance(error, socket.gaierror):  # a resolver that can open nothing finds no name
        return descriptors.are_exhausted()
    return descriptors.is_exhaustion(error)


async def _secure(connection: Connection, url: Url) -> None:
    if url.scheme != "https":
        return
    try:
        context = trusting_context()
    except OSError as error:
        raise _unreached(f"SSL_CERT_FILE or SSL_CERT_DIR cannot be used ({error})") from error
    await connection.start_tls(context, url.host)


async def _tunnel(connection: Connection, url: Url, proxy: Url) -> None:
    headers = {"host": url.host_and_port} | proxy_headers(proxy)
    status = (await connection.ask(head("CONNECT", url.host_and_port, headers) + b"\r\n")).status
    if not 200 <= status < 300:
        fault = Fault.RETRYABLE if status >= 500 else Fault.FATAL
        raise _unreached(f"the proxy answered {status}", fault)


def _failure(error: Exception, timeout: float, *, is_at_proxy: bool) -> ModelError:
    if isinstance(error, ssl.SSLCertVerificationError):
        whose = "the proxy's" if is_at_proxy else "its"
        advice = "SSL_CERT_FILE can name a private CA"
        return _unreached(f"{whose} certificate is not trusted: {error}; {advice}")
    if isinstance(error, trio.TooSlowError):
        cause = f"no connection within {timeout:g} s"
    elif isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS:
        cause = f"it does not speak TLS, so its URL may need http:// ({error.reason})"
    else:
        cause = reason(error)
    return _unreached(f"the proxy failed: {cause}" if is_at_proxy else cause, Fault.RETRYABLE)


def _unreached(cause: str, fault: Fault = Fault.FATAL) -> ModelError:
    return ModelError(fault, f"cannot be reached: {cause}", usage=Usage())

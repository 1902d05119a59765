"""Says why a transfer gave no response, and whether the provider may have billed it."""

import errno
import os
import re

import pycurl
import trio

from wakeline.providers.http import descriptors
from wakeline.providers.http.deadline import CONNECT_SECONDS
from wakeline.providers.http.transfer import Transfer
from wakeline.providers.http.url import Url
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Usage

_AT_ONCE = 0.25
"""Seconds. A close that crossed the request on the wire arrives within a round trip."""
_E_PROXY = 97
"""CURLE_PROXY, which pycurl has no name for."""
_LOGIN_REFUSED = "User was rejected|No authentication method"
_NOT_TLS = "wrong version number|record layer failure"
"""What OpenSSL says, by its version, of an answer in plain text."""


def lacked_descriptor(transfer: Transfer) -> bool:
    """For a socket, or for the file of certificate authorities."""
    is_named = any(os.strerror(each) in transfer.message for each in (errno.EMFILE, errno.ENFILE))
    return is_named or descriptors.are_exhausted()


def unreached(cause: str, fault: Fault = Fault.RETRYABLE) -> ModelError:
    """Nothing of the request was sent, so the failure is free."""
    return ModelError(fault, f"cannot be reached: {cause}", usage=Usage())


def connection_failure(transfer: Transfer, proxy: Url | None) -> ModelError:
    code, cause = transfer.code, transfer.message
    status = transfer.handle.getinfo(pycurl.HTTP_CONNECTCODE)
    if status >= 300:
        fault = Fault.RETRYABLE if status >= 500 else Fault.FATAL
        return unreached(f"the proxy answered {status}", fault)
    is_at_proxy = proxy is not None and not status
    if proxy and proxy.scheme.startswith("socks"):
        is_at_proxy = code in (_E_PROXY, pycurl.E_COULDNT_CONNECT)
    if code == _E_PROXY and re.search(_LOGIN_REFUSED, cause):
        return unreached(f"the proxy failed: {cause}", Fault.FATAL)
    if code == pycurl.E_SSL_CACERT_BADFILE:
        return unreached(f"SSL_CERT_FILE or SSL_CERT_DIR cannot be used ({cause})", Fault.FATAL)
    if code == pycurl.E_PEER_FAILED_VERIFICATION:
        whose = "the proxy's" if is_at_proxy else "its"
        advice = "SSL_CERT_FILE can name a private CA"
        return unreached(f"{whose} certificate is not trusted: {cause}; {advice}", Fault.FATAL)
    if code == pycurl.E_OPERATION_TIMEDOUT:
        cause = f"no connection within {CONNECT_SECONDS} s"
    elif re.search(_NOT_TLS, cause):
        cause = f"it does not speak TLS, so its URL may need http:// ({cause})"
    return unreached(f"the proxy failed: {cause}" if is_at_proxy else cause)


def response_failure(transfer: Transfer, sent_at: float) -> ModelError:
    if transfer.code == pycurl.E_BAD_CONTENT_ENCODING:
        encoding = transfer.headers.get("content-encoding")
        return ModelError(Fault.FATAL, f"sent a body that cannot be decoded as {encoding!r}")
    if transfer.status:
        return ModelError(Fault.RETRYABLE, f"broke off its reply: {transfer.message}")
    if not transfer.is_resend_refused:
        is_closed = transfer.code in (pycurl.E_OK, pycurl.E_GOT_NOTHING)
        cause = "the connection was closed" if is_closed else transfer.message
        return ModelError(Fault.RETRYABLE, f"gave no answer: {cause}")
    message = "closed a kept-alive connection without answering"
    if trio.current_time() - sent_at < _AT_ONCE:
        return ModelError(Fault.RETRYABLE, message, retry_after=0, usage=Usage())
    return ModelError(Fault.RETRYABLE, message)

"""libcurl's options for an endpoint: its headers, its proxy, and whose certificates to trust."""

import os
import ssl
from typing import Any, TypeAlias

import pycurl

from wakeline.providers.http.deadline import CONNECT_SECONDS
from wakeline.providers.http.endpoint import Endpoint
from wakeline.providers.http.pump import KEEP_ALIVE_SECONDS
from wakeline.providers.http.url import Url

Options: TypeAlias = dict[int, Any]


def options_for(endpoint: Endpoint, proxy: Url | None) -> Options:
    """libcurl follows no redirect, and reads no `.netrc`, unless it is told to."""
    # To libcurl, `name;` is an empty header, and `name:` leaves out one that it would add.
    lines = [f"{name}: {text}" if text else f"{name};" for name, text in endpoint.headers.items()]
    options: Options = {
        pycurl.HTTPHEADER: [line.encode() for line in [*lines, "expect:"]],
        pycurl.ACCEPT_ENCODING: b"",  # all that this libcurl can decode
        pycurl.BUFFERSIZE: 256 * 1024,  # all transfers share one
        pycurl.CONNECTTIMEOUT: CONNECT_SECONDS,
        pycurl.MAXAGE_CONN: KEEP_ALIVE_SECONDS,
        pycurl.NOSIGNAL: True,
        pycurl.TCP_KEEPALIVE: True,
        # `proxy_for` has decided, so libcurl must not read the environment again.
        pycurl.PROXY: f"{proxy.scheme}://{proxy.host_and_port}" if proxy else b"",
        pycurl.NOPROXY: b"",
    }
    if proxy and proxy.login:
        options[pycurl.PROXYUSERPWD] = proxy.login.encode()
    if endpoint.url.scheme == "https":
        options |= _authorities(pycurl.CAINFO, pycurl.CAPATH)
    if proxy and proxy.scheme == "https":
        options |= _authorities(pycurl.PROXY_CAINFO, pycurl.PROXY_CAPATH)
    return options


def _authorities(file_option: int, folder_option: int) -> Options:
    """pycurl's wheel has an OpenSSL of its own, so it is told where Python's finds them.

    With a file and no folder, libcurl reads that once for all connections.
    """
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if not (file or folder):
        file = ssl.get_default_verify_paths().cafile
    if file:
        return {file_option: os.fsencode(file), folder_option: None}
    if folder:
        return {file_option: None, folder_option: os.fsencode(folder)}
    return {}  # pycurl looks in the usual places

"""TLS for the paced mock, under an authority that lasts for one trial.

asyncio's own TLS keeps a buffer of 256 kB for each connection and does more work for each write,
which matters with thousands of streams.
"""

import asyncio
import ssl
from typing import cast

import trustme


def new_context(ca_file: str) -> ssl.SSLContext:
    """Also writes the authority's certificate to `ca_file`, for the client to trust."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file)
    return context


class Tls(asyncio.Protocol, asyncio.WriteTransport):
    """The protocol of a TCP connection, and the transport of the HTTP protocol inside it."""

    def __init__(self, context: ssl.SSLContext, http: asyncio.Protocol) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._http = http

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._tcp = cast(asyncio.Transport, transport)
        self._http.connection_made(self)

    def data_received(self, data: bytes) -> None:
        self._incoming.write(data)
        try:
            while plain := self._tls.read(2**14):  # the first reads carry out the handshake
                self._http.data_received(plain)
        except ssl.SSLWantReadError:
            self._tcp.write(self._outgoing.read())
        except ssl.SSLError:
            self._tcp.close()
        else:
            self._tcp.close()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if not self._tcp.is_closing():
            self._tls.write(data)
            self._tcp.write(self._outgoing.read())

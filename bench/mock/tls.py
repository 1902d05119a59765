"""TLS for the paced mock, under an authority that lasts for one trial.

asyncio's own TLS keeps a buffer of 256 kB for each connection and does more work for each write,
which matters with thousands of streams.
"""

import asyncio
import ssl
from typing import cast

import trustme

from bench.mock.http1 import Http1
from bench.mock.http2 import Http2
from bench.mock.response import Respond


def new_context(ca_file: str, *, http2: bool) -> ssl.SSLContext:
    """Also writes the authority's certificate to `ca_file`, for the client to trust."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file)
    context.set_alpn_protocols(["h2", "http/1.1"] if http2 else ["http/1.1"])
    return context


class Tls(asyncio.Protocol, asyncio.WriteTransport):
    """The protocol of a TCP connection, and the transport of the HTTP protocol inside it."""

    def __init__(self, context: ssl.SSLContext, respond: Respond) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._respond = respond
        self._http: asyncio.Protocol | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._tcp = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._incoming.write(data)
        try:
            self._http = self._http or self._shake_hands()
            while plain := self._tls.read(2**14):
                self._http.data_received(plain)
        except ssl.SSLWantReadError:
            self._tcp.write(self._outgoing.read())
        except ssl.SSLError:
            self._tcp.close()
        else:
            self._tcp.close()

    def _shake_hands(self) -> asyncio.Protocol:
        self._tls.do_handshake()
        http = (Http2 if self._tls.selected_alpn_protocol() == "h2" else Http1)(self._respond)
        http.connection_made(self)
        return http

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if not self._tcp.is_closing():
            self._tls.write(data)
            self._tcp.write(self._outgoing.read())

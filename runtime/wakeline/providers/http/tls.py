"""TLS over a stream, and whose certificates it trusts.

Trio's SSLStream gives one record for each read, which makes a burst of events cost several times
the CPU, and keeps the rest where no check of an idle connection can see it. Here a read gives all
that has come.
"""

import functools
import os
import ssl
import sys

import trio

from wakeline.providers.http import descriptors

_RECORD_BYTES = 16_384
_SLICE_BYTES = 256_000
"""A buffer never shrinks, so a large request goes through it in slices."""


class TlsStream:
    """One task may send while another receives. A failure of TLS itself is an SSLError."""

    def __init__(
        self, stream: "trio.SocketStream | TlsStream", context: ssl.SSLContext, host: str
    ) -> None:
        self._stream = stream
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, False, host.removesuffix("."))
        self._is_flushing = self._has_ended = False

    @property
    def has_ended(self) -> bool:
        """Known before the socket closes, if the server has said so."""
        return self._has_ended or (isinstance(self._stream, TlsStream) and self._stream.has_ended)

    async def shake_hands(self) -> None:
        while not self._try_handshake():
            await self._flush()
            await self._fill()
        await self._flush()

    async def send_all(self, data: bytes) -> None:
        for start in range(0, len(data), _SLICE_BYTES):
            self._tls.write(data[start : start + _SLICE_BYTES])
            await self._flush()

    async def receive_some(self) -> bytes:
        while not self._has_ended:
            await self._flush()  # TLS may have something of its own to answer
            await self._fill()
            if data := self._decrypt():
                return data
        return b""

    def _try_handshake(self) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def _decrypt(self) -> bytes:
        records = []
        try:
            while record := self._tls.read(_RECORD_BYTES):
                records.append(record)
        except ssl.SSLWantReadError:
            return b"".join(records)
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            pass  # many servers just close, and a response's framing tells if it is whole
        except ssl.SSLError:
            if not records:
                raise
        self._has_ended = True
        return b"".join(records)

    async def _fill(self) -> None:
        if data := await self._stream.receive_some():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def _flush(self) -> None:
        while self._outgoing.pending and not self._is_flushing:
            self._is_flushing = True  # and stays so after a failure, as part of a record is lost
            await self._stream.send_all(self._outgoing.read())
            self._is_flushing = False


def trusting_context() -> ssl.SSLContext:
    return _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.lru_cache(maxsize=1)
def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if descriptors.are_exhausted():  # OpenSSL would load no authorities, and not say so
        raise descriptors.OutOfDescriptors
    if file:
        return ssl.create_default_context(cafile=file)
    if folder:
        return ssl.create_default_context(capath=folder)
    if sys.platform != "darwin" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    # It finds what OpenSSL cannot, but would load OpenSSL's own file again for each connection.
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

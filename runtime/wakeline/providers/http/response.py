"""Parses the responses of one connection, with llhttp.

All the chunks of one read come out together. A client that steps through them one by one spends
more CPU on a streamed reply than the rest of the runtime does.
"""

import httptools

_MAX_HEAD_BYTES = 100_000


class Response:
    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.pieces: list[bytes] = []
        """Of the body, and not yet taken."""
        self.size = 0
        """The bytes that have come, framing and all."""
        self.is_whole = self.keeps_alive = False
        self.flaw = ""
        """Why no more will come."""


class Parser:
    """Fills in `response`. It and llhttp refer to each other until it is closed."""

    def __init__(self) -> None:
        self.response = Response()
        self._llhttp = httptools.HttpResponseParser(self)

    def close(self) -> None:
        del self._llhttp

    def feed(self, data: bytes | bytearray) -> None:
        """No data is the end of the connection."""
        response = self.response
        if not data:
            is_framed = response.headers.keys() & {"content-length", "transfer-encoding"}
            response.is_whole = bool(response.status) and not is_framed
            self.fail("the connection was closed")
            return
        response.size += len(data)
        try:
            self._llhttp.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.fail(f"it is not valid HTTP ({error})")
        if not response.status and response.size > _MAX_HEAD_BYTES:
            self.fail(f"its headers are over {_MAX_HEAD_BYTES:,} bytes")

    def fail(self, flaw: str) -> None:
        self.response.keeps_alive, self.response.flaw = False, flaw

    def on_message_begin(self) -> None:
        if self.response.is_whole:
            raise ValueError("a second response came")
        self.response.headers.clear()  # those of an interim response

    def on_header(self, name: bytes, value: bytes) -> None:
        self.response.headers[name.decode().lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        response = self.response
        if (status := self._llhttp.get_status_code()) >= 200:
            response.status, response.keeps_alive = status, self._llhttp.should_keep_alive()

    def on_body(self, data: bytes) -> None:
        self.response.pieces.append(data)

    def on_message_complete(self) -> None:
        self.response.is_whole = bool(self.response.status)

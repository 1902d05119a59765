"""Parses the responses of one connection, with llhttp.

All the chunks of one read come out together. A client that steps through them one by one spends
more CPU on a streamed reply than the rest of the runtime does.
"""

import httptools

_MAX_FRAMING_BYTES = 100_000
"""In a row, with nothing of the body among them: a head, or trailers."""
_FRAMINGS = {"content-length", "transfer-encoding"}


class Response:
    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.pieces: list[bytes] = []
        """Of the body, and not yet taken."""
        self.size = 0
        """The bytes that have come, framing and all."""
        self.framing = 0
        """Those since the last read that held some of the body."""
        self.is_whole = self.keeps_alive = False
        self.flaw = ""
        """Why no more will come."""


class Parser:
    """Fills in `response`. It and llhttp refer to each other until it is closed."""

    def __init__(self) -> None:
        self.response = Response()
        self._llhttp = httptools.HttpResponseParser(self)
        # These endanger only what passes a message on, for another parser to read differently.
        self._llhttp.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def close(self) -> None:
        del self._llhttp

    def feed(self, data: bytes | bytearray) -> None:
        """No data is the end of the connection."""
        response = self.response
        if not data:
            response.is_whole = bool(response.status) and _FRAMINGS.isdisjoint(response.headers)
            self.fail("the connection was closed")
            return
        response.size += len(data)
        try:
            self._llhttp.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.fail(f"it is not valid HTTP ({error})")
        response.framing = 0 if response.pieces else response.framing + len(data)
        if response.framing > _MAX_FRAMING_BYTES:
            self.fail(f"its headers or trailers are over {_MAX_FRAMING_BYTES:,} bytes")

    def fail(self, flaw: str) -> None:
        self.response.keeps_alive, self.response.flaw = False, flaw

    def on_message_begin(self) -> None:
        if self.response.is_whole:
            raise ValueError("a second response came")
        self.response.headers.clear()  # those of an interim response

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.response.status:  # else it is a trailer
            self.response.headers[name.lower().decode("latin-1")] = value.strip().decode("latin-1")

    def on_headers_complete(self) -> None:
        response, status = self.response, self._llhttp.get_status_code()
        if status >= 200:
            is_ambiguous = response.headers.keys() >= _FRAMINGS
            response.keeps_alive = self._llhttp.should_keep_alive() and not is_ambiguous
        if status >= 200 or status == 101:  # no other response follows a change of protocol
            response.status = status

    def on_body(self, data: bytes) -> None:
        self.response.pieces.append(data)

    def on_message_complete(self) -> None:
        self.response.is_whole = bool(self.response.status)

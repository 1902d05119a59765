"""Cuts a byte stream into server-sent events.

Only CR and LF end a line. U+2028 and its kin are legal inside JSON, so nothing is decoded here.
"""

_CR = ord("\r")
_FIRST_FIELD = b"\xef\xbb\xbfdata:"


class Framer:
    """Gives each event's data. Names are passed over: every dialect repeats them in the data."""

    __slots__ = ("_after_cr", "_data", "_unfinished")

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr or _CR in chunk:
            chunk = self._to_line_feeds(chunk)
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if self._unfinished and lines:
            lines[0] = b"".join((self._unfinished, lines[0]))
            self._unfinished.clear()
        if rest:
            self._unfinished += rest
        events = []
        for line in lines:
            if not line:
                if event := b"\n".join(self._data).strip():
                    events.append(event)
                self._data.clear()
            elif line[:5] == b"data:":
                self._data.append(line[5:])
            elif line.startswith(_FIRST_FIELD):
                self._data.append(line.removeprefix(_FIRST_FIELD))
        return events

    def _to_line_feeds(self, chunk: bytes) -> bytes:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

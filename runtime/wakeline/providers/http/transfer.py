"""One request in libcurl, and its response as it arrives."""

import re

import pycurl
import trio

from wakeline.providers.http.deadline import Deadline
from wakeline.providers.http.kept import Addresses, KeptConnections
from wakeline.providers.http.limiter import LIMITER
from wakeline.providers.http.receiver import Pace, Receiver
from wakeline.providers.wire.failures import MAX_ERROR_BYTES
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault

MAX_RESPONSE_BYTES = 256_000_000
"""Streams take about 300 bytes a token, so this is twice the longest reply of any model."""


class Transfer:
    """Takes libcurl's callbacks, which only collect. The pump then has it pass on what came."""

    def __init__(
        self,
        handle: pycurl.Curl,
        *,
        receive: Receiver,
        deadline: Deadline,
        arrived: list["Transfer"],
        kept: KeptConnections,
    ) -> None:
        self.handle = handle
        self.sent_at: float | None = None
        """When the connection was ready and the request began to go out."""
        self.is_resend_refused = False
        """Whether libcurl wanted to send it again, as it does if a kept connection just closes."""
        self.is_stale = False
        """Whether it was given a kept connection that is of no use. Nothing was sent on that."""
        self.status = 0
        self.pieces: list[bytes] = []
        """Of the body. Those of a response other than 200 stay here."""
        self.is_urgent = True
        self.ended = trio.Event()
        self.code, self.message = pycurl.E_OK, ""
        self.error: Exception | None = None
        """What the receiver raised, or the limit on size."""
        self._is_connection_new = False
        self._addresses: Addresses | None = None
        self._head: list[bytes] = []
        self._size = 0
        self._receive = receive
        self._deadline = deadline
        self._arrived = arrived
        self._kept = kept
        handle.setopt(pycurl.SOCKOPTFUNCTION, self._on_socket)
        handle.setopt(pycurl.PREREQFUNCTION, self._on_connected)
        handle.setopt(pycurl.HEADERFUNCTION, self._on_header)
        handle.setopt(pycurl.WRITEFUNCTION, self._on_body)

    @property
    def headers(self) -> dict[str, str]:
        """With their names in lower case."""
        fields = (line.decode("latin-1").partition(":") for line in self._head[1:])
        return {name.lower(): value.strip() for name, _, value in fields}

    def pass_on(self) -> None:
        if self.status != 200:
            self._deadline.await_error_body()
            if self.status == 101 or self._size > MAX_ERROR_BYTES:
                self.ended.set()
            return None
        data = b"".join(self.pieces)
        self.pieces.clear()
        if self._deadline.is_met or self.error:
            return None
        try:
            if self._size > MAX_RESPONSE_BYTES:
                raise ModelError(Fault.FATAL, f"sent more than {MAX_RESPONSE_BYTES:,} bytes")
            pace = self._receive(data)
        except Exception as error:
            return self.fail(error)
        self.is_urgent = pace is not Pace.BATCHED
        if pace is Pace.DONE:
            self._deadline.meet()
        else:
            self._deadline.extend()

    def end(self, code: int, message: str) -> None:
        self.code, self.message = code, message or pycurl.easy_strerror(code)
        self.ended.set()

    def remember_connection(self) -> None:
        """For the next transfer that libcurl gives it to."""
        if self._is_connection_new and self._addresses:
            self._kept.add(self._addresses, self.handle.getinfo(pycurl.ACTIVESOCKET))

    def fail(self, error: Exception) -> None:
        self.error = error
        self.ended.set()

    def _on_socket(self, socket: int, _: int) -> int:
        if self.sent_at is not None:
            self.is_resend_refused = True
            return pycurl.SOCKOPT_ERROR
        self._is_connection_new = True
        LIMITER.add_socket(socket)
        return pycurl.SOCKOPT_OK

    def _on_connected(self, *addresses: *Addresses) -> int:
        """A second sending would be a billed attempt that the journal does not know of."""
        if self.sent_at is not None:
            self.is_resend_refused = True
            return pycurl.PREREQFUNC_ABORT
        if not self._is_connection_new and self._kept.is_stale(addresses):
            self.is_stale = True
            return pycurl.PREREQFUNC_ABORT
        self.sent_at, self._addresses = trio.current_time(), addresses
        return pycurl.PREREQFUNC_OK

    def _on_header(self, line: bytes) -> None:
        if self.status or self.sent_at is None:  # a trailer, or a proxy's answer to CONNECT
            return
        if not line.isspace():
            self._head.append(line)
        elif (status := _status_in(self._head)) < 200 and status != 101:
            self._head.clear()  # the final response follows
        else:
            self.status = status
            if status != 200:
                self._arrived.append(self)

    def _on_body(self, data: bytes) -> int | None:
        """Returning 0 stops libcurl, which may be inflating a small body into a huge one."""
        if not self.pieces or self.status != 200:
            self._arrived.append(self)
        self.pieces.append(data)
        self._size += len(data)
        limit = MAX_RESPONSE_BYTES if self.status == 200 else MAX_ERROR_BYTES
        return 0 if self._size > limit else None


def _status_in(head: list[bytes]) -> int:
    """0 if it has no status line, which libcurl refuses by itself."""
    found = re.match(rb"\S+\s+(\d{3})", head[0]) if head else None
    return int(found[1]) if found else 0

"""Drives libcurl for all the transfers of one Trio run, from one task.

Waking up costs far more than decoding an event, and providers send each event apart. So each socket
is in one of two selectors. The task always waits on the urgent one, which has the connections that
are being opened and the replies whose first token has not come. While several replies stream, it
looks at the batched one only once in a while, and then takes all that has come on every stream.
"""

import contextlib
import math
import os
import selectors
from collections.abc import Iterable

import pycurl
import trio

from wakeline.providers.http.kept import KeptConnections
from wakeline.providers.http.limiter import LIMITER
from wakeline.providers.http.transfer import Transfer
from wakeline_journal.descriptors import replace_with_null

KEEP_ALIVE_SECONDS = 30
"""Middleboxes forget older connections without a word, and a call on one would hang."""

_WAIT_PER_STREAM, _LONGEST_WAIT = 0.012, 0.045
"""Seconds between batches: for each stream but the first, and at most."""
_RECENT_SECONDS = 0.2
_READS_PER_BATCH = 4
_MOST_CONNECTIONS = 2**20

_CURRENT = trio.lowlevel.RunVar["Pump | None"]("pump", None)


class _RecentSockets:
    """Counts the sockets that have had data lately. A silent stream does not make us busy."""

    def __init__(self) -> None:
        self._sockets = set[int]()
        self._count_before = 0
        self._period_end = -math.inf

    def count(self, now: float, ready: Iterable[int]) -> int:
        if now >= self._period_end:
            is_next = now < self._period_end + _RECENT_SECONDS
            self._count_before = len(self._sockets) if is_next else 0
            self._sockets, self._period_end = set(), now + _RECENT_SECONDS
        self._sockets.update(ready)
        return max(self._count_before, len(self._sockets))


class Pump:
    """One libcurl multi handle, with its connections. It closes itself when it has been idle."""

    def __init__(self) -> None:
        with contextlib.ExitStack() as stack:
            self._urgent = stack.enter_context(selectors.DefaultSelector())
            self._batched = stack.enter_context(selectors.DefaultSelector())
            self._multi = stack.enter_context(pycurl.CurlMulti())
            self._urgent.register(self._batched, selectors.EVENT_READ)
            self._resources = stack.pop_all()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        # On a shared connection, one reply that waited for its first token would make every event
        # of all the others urgent, and one stall would hold them all.
        self._multi.setopt(pycurl.M_PIPELINING, pycurl.PIPE_NOTHING)
        self.arrived: list[Transfer] = []
        """The transfers that have bytes to pass on. Each adds itself."""
        self.kept = KeptConnections()
        self._transfers: dict[pycurl.Curl, Transfer] = {}
        self._selector_of: dict[int, selectors.BaseSelector] = {}
        self._next_batch = self._next_timer = math.inf
        """`_next_batch` is infinite while the batched sockets wake the task as the others do."""
        self._flowing = _RecentSockets()
        self._last_used = trio.current_time()
        self._wait = trio.CancelScope()
        self._token = trio.lowlevel.current_trio_token()
        self._is_closed = False
        _ALL.add(self)
        LIMITER.closers.add(self.close_soon_if_idle)
        trio.lowlevel.spawn_system_task(self._run, name="wakeline http")

    @trio.lowlevel.enable_ki_protection
    def start(self, transfer: Transfer) -> None:
        """On a kept connection, the request has been sent when this returns."""
        self._transfers[transfer.handle] = transfer
        room = min(len(self._transfers) + max(LIMITER.spare, 0), _MOST_CONNECTIONS)
        self._multi.setopt(pycurl.M_MAXCONNECTS, room)
        self._multi.setopt(pycurl.M_MAX_TOTAL_CONNECTIONS, room)  # a new one evicts idle ones
        self._multi.add_handle(transfer.handle)
        self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        self._settle()
        self._wait.deadline = min(self._wait.deadline, self._next_timer)

    @trio.lowlevel.enable_ki_protection
    def stop(self, transfer: Transfer) -> None:
        """Give up a transfer, unless it has ended."""
        if self._transfers.pop(transfer.handle, None):
            self._move(transfer, self._urgent)  # for whoever uses its connection next
            transfer.remember_connection()
            # Under HTTP/2, libcurl would keep a connection that may have gone silent for good.
            transfer.handle.setopt(pycurl.FORBID_REUSE, True)
            self._multi.remove_handle(transfer.handle)
            self._last_used = trio.current_time()
            if not self._transfers:
                self._wait.deadline = min(self._wait.deadline, self._deadline())

    def close_if_idle(self) -> None:
        """libcurl closes idle connections on demand only together with all the others."""
        if not (self._transfers or self._is_closed):
            self._close()

    def close_soon_if_idle(self) -> None:
        """From any thread."""
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self.close_if_idle, idempotent=True)

    def detach(self) -> None:
        """In a forked child, which shares the selectors with its parent."""
        replace_with_null(self._urgent.fileno())
        replace_with_null(self._batched.fileno())

    async def _run(self) -> None:
        try:
            while not self._is_closed:
                with trio.CancelScope(deadline=self._deadline()) as self._wait:
                    await trio.lowlevel.wait_readable(self._urgent.fileno())
                if not self._is_closed:
                    self._take_turn()
        except trio.ClosedResourceError:
            pass
        except Exception as error:  # a system task's error would end the whole program
            for transfer in list(self._transfers.values()):
                transfer.fail(error)
        finally:
            if not self._is_closed:
                self._close()

    def _deadline(self) -> float:
        expiry = math.inf if self._transfers else self._last_used + KEEP_ALIVE_SECONDS
        return min(self._next_batch, self._next_timer, expiry)

    def _take_turn(self) -> None:
        now = trio.current_time()
        is_batch_due = now >= self._next_batch
        for key, events in self._urgent.select(0):
            if key.fileobj is self._batched:
                is_batch_due = True
            else:
                self._multi.socket_action(key.fd, events)
        if is_batch_due:
            self._hold_until(now + wait if (wait := self._read_batch(now)) else math.inf)
        if now >= self._next_timer:
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        self._settle()
        if now >= self._last_used + KEEP_ALIVE_SECONDS:
            self.close_if_idle()

    def _read_batch(self, now: float) -> float:
        """Gives how long the next may wait: not at all after a silence, or with more to read."""
        if not (ready := self._batched.select(0)):
            return 0
        streams = self._flowing.count(now, [key.fd for key, _ in ready])
        for _ in range(_READS_PER_BATCH):  # libcurl takes only so much from a socket at a time
            for key, events in ready:
                self._multi.socket_action(key.fd, events)
            read = set(ready)
            if not (ready := [each for each in self._batched.select(0) if each in read]):
                return min((streams - 1) * _WAIT_PER_STREAM, _LONGEST_WAIT)
        return 0

    def _hold_until(self, time: float) -> None:
        if time < math.inf == self._next_batch:
            self._urgent.unregister(self._batched)
        elif self._next_batch < math.inf == time:
            self._urgent.register(self._batched, selectors.EVENT_READ)
        self._next_batch = time

    def _settle(self) -> None:
        """Pass on what libcurl has read, and end the transfers that are over."""
        for transfer in self.arrived:
            was_urgent = transfer.is_urgent
            transfer.pass_on()
            if transfer.is_urgent != was_urgent:
                self._move(transfer, self._urgent if transfer.is_urgent else self._batched)
        self.arrived.clear()
        _, succeeded, failed = self._multi.info_read()
        for handle, code, message in [*((each, pycurl.E_OK, "") for each in succeeded), *failed]:
            self.stop(transfer := self._transfers[handle])
            transfer.end(code, message)
        milliseconds = self._multi.timeout()
        timer = milliseconds / 1000 if milliseconds >= 0 else math.inf
        self._next_timer = trio.current_time() + timer

    def _move(self, transfer: Transfer, selector: selectors.BaseSelector) -> None:
        socket = transfer.handle.getinfo(pycurl.ACTIVESOCKET)
        if (old := self._selector_of.get(socket, selector)) is not selector:
            selector.register(socket, old.unregister(socket).events)
            self._selector_of[socket] = selector

    def _watch(self, events: int, socket: int, *_: object) -> None:
        """libcurl's POLL_IN and POLL_OUT are the selectors' EVENT_READ and EVENT_WRITE."""
        if selector := self._selector_of.pop(socket, None):
            selector.unregister(socket)
        if events not in (pycurl.POLL_REMOVE, pycurl.POLL_NONE):
            selector = self._selector_of[socket] = selector or self._urgent
            selector.register(socket, events)

    def _close(self) -> None:
        self._is_closed = True
        _ALL.discard(self)
        LIMITER.closers.discard(self.close_soon_if_idle)
        _CURRENT.set(None)
        trio.lowlevel.notify_closing(self._urgent.fileno())
        for transfer in list(self._transfers.values()):
            self.stop(transfer)
        self._resources.close()


_ALL = set[Pump]()
"""Of every Trio run in the process."""


def current_pump() -> Pump:
    if (pump := _CURRENT.get()) is None:
        _CURRENT.set(pump := Pump())
    return pump


def close_own_idle() -> None:
    """Close this Trio run's connections, if none is in use."""
    if pump := _CURRENT.get():
        pump.close_if_idle()


def _detach_all() -> None:
    """When a child exits, libcurl would otherwise end TLS on its parent's connections."""
    for socket in LIMITER.open_sockets():
        replace_with_null(socket)
    while _ALL:
        _ALL.pop().detach()


os.register_at_fork(after_in_child=_detach_all)

"""One HTTP exchange, under deadlines. Every way in which it can fail becomes a ModelError."""

import math
import re
import socket
import time

import pycurl
import trio

from wakeline.providers.http import descriptors, failures, pump
from wakeline.providers.http.deadline import Deadline, Timeouts
from wakeline.providers.http.endpoint import Endpoint
from wakeline.providers.http.limiter import LIMITER
from wakeline.providers.http.options import options_for
from wakeline.providers.http.proxies import proxy_for
from wakeline.providers.http.receiver import Receiver
from wakeline.providers.http.transfer import Transfer
from wakeline.providers.wire.failures import http_failure

_LOOKUP_SECONDS = 60
_HEAD_BYTES, _MOST_UPLOAD_BYTES = 16 * 1024, 2 * 1024 * 1024
_IP_ADDRESS = r"[\d.]+|.*:.*"


class Transport:
    """Sends requests to one endpoint. Any number of threads and Trio runs may share it."""

    def __init__(self, endpoint: Endpoint, timeouts: Timeouts) -> None:
        self.proxy = proxy_for(endpoint.url)
        self._endpoint = endpoint
        self._timeouts = timeouts
        self._options = options_for(endpoint, self.proxy)
        self._first_hop = self.proxy or endpoint.url
        self._addresses: list[str] = []
        self._next_lookup = math.inf if re.fullmatch(_IP_ADDRESS, self._first_hop.host) else 0.0

    async def exchange(self, path: str, body: bytes | None, receive: Receiver) -> None:
        """POST the body, or GET without one. A redirect is a failure, so that keys stay here."""
        if time.monotonic() >= self._next_lookup:
            await self._look_up()
        for fresh in False, True:  # the second time only if nothing was sent
            await trio.lowlevel.checkpoint_if_cancelled()
            running, deadline = _pump(), Deadline(self._timeouts)
            transfer = Transfer(
                self._handle(path, body, fresh),
                receive=receive,
                deadline=deadline,
                arrived=running.arrived,
                kept=running.kept,
            )
            try:
                with deadline.scope:
                    running.start(transfer)
                    await transfer.ended.wait()
                if not transfer.is_stale:
                    return self._check(transfer, deadline)
            finally:
                running.stop(transfer)
                transfer.handle.close()

    def close(self) -> None:
        pump.close_own_idle()

    async def _look_up(self) -> None:
        """libcurl would do this in threads that a cancel or a close has to wait for."""
        hop, at_proxy = self._first_hop, "the proxy failed: " if self.proxy else ""
        try:
            with trio.fail_after(self._timeouts.connect):
                found = await trio.socket.getaddrinfo(hop.host, hop.port, type=socket.SOCK_STREAM)
        except trio.TooSlowError:
            raise failures.unreached(f"{at_proxy}looking up its name took too long") from None
        except OSError as error:
            if descriptors.are_exhausted():  # a resolver that can open nothing finds no name
                raise descriptors.OutOfDescriptors from error
            raise failures.unreached(f"{at_proxy}{error}") from None
        hosts = [str(address[0]) for *_, address in found]
        listed = ",".join(f"[{host}]" if ":" in host else host for host in hosts)
        self._addresses = [f"{hop.host_and_port}:{listed}"]
        self._next_lookup = time.monotonic() + _LOOKUP_SECONDS

    def _handle(self, path: str, body: bytes | None, fresh: bool) -> pycurl.Curl:
        handle, url = pycurl.Curl(), self._endpoint.url
        for option, value in self._options.items():
            handle.setopt(option, value)
        handle.setopt(pycurl.URL, f"{url.scheme}://{url.authority}{self._endpoint.locate(path)}")
        if fresh:
            handle.setopt(pycurl.FRESH_CONNECT, True)
        if self._addresses:
            handle.setopt(pycurl.RESOLVE, self._addresses)
        if body is not None:
            handle.setopt(pycurl.POSTFIELDS, body)
            # libcurl sends one buffer in each turn of the pump.
            handle.setopt(
                pycurl.UPLOAD_BUFFERSIZE, min(len(body) + _HEAD_BYTES, _MOST_UPLOAD_BYTES)
            )
        return handle

    def _check(self, transfer: Transfer, deadline: Deadline) -> None:
        if transfer.error:
            raise transfer.error
        if deadline.is_met:
            return
        if transfer.sent_at is None:
            raise self._unconnected(transfer)
        if transfer.status not in (0, 200):  # the head is enough, if the body stalls or breaks
            raise http_failure(transfer.status, transfer.headers, b"".join(transfer.pieces))
        if not transfer.ended.is_set():
            raise deadline.failure()
        if transfer.code != pycurl.E_OK or not transfer.status:
            raise failures.response_failure(transfer, transfer.sent_at)

    def _unconnected(self, transfer: Transfer) -> Exception:
        if not transfer.ended.is_set():
            return failures.unreached(f"no connection within {self._timeouts.connect:g} s")
        if failures.lacked_descriptor(transfer):
            return descriptors.OutOfDescriptors()
        if self._addresses:
            self._next_lookup = 0.0  # the host may have moved
        return failures.connection_failure(transfer, self.proxy)


def _pump() -> pump.Pump:
    try:
        running = pump.current_pump()
    except (OSError, pycurl.error) as error:
        if isinstance(error, pycurl.error) or descriptors.is_exhaustion(error):
            raise descriptors.OutOfDescriptors from error
        raise
    if LIMITER.is_crowded:
        LIMITER.close_idle(but=running.close_soon_if_idle)
    return running

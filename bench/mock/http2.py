"""The server's side of an HTTP/2 connection."""

import asyncio
from typing import cast

import h2.config
import h2.connection
import h2.events

from bench.mock.response import Respond


class Http2(asyncio.Protocol):
    def __init__(self, respond: Respond) -> None:
        self._respond = respond
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.streams: dict[int, Http2Stream] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(2**24)  # so that requests do not wait for each other
        self.flush()

    def data_received(self, data: bytes) -> None:
        for event in self.h2.receive_data(data):
            self._handle(event)
        self.flush()

    def flush(self) -> None:
        if data := self.h2.data_to_send():
            self._transport.write(data)

    def _handle(self, event: h2.events.Event) -> None:
        match event:
            case h2.events.RequestReceived(stream_id=id):
                self.streams[id] = Http2Stream(self, id, dict(event.headers)[b":path"])
            case h2.events.DataReceived(stream_id=id):
                self.streams[id].body += event.data
                self.h2.acknowledge_received_data(event.flow_controlled_length, id)
            case h2.events.StreamEnded(stream_id=id):
                stream = self.streams[id]
                self._respond(stream.path, stream.body, stream)
            case h2.events.WindowUpdated() | h2.events.RemoteSettingsChanged():
                for stream in list(self.streams.values()):
                    stream.send_what_fits()
            case h2.events.StreamReset(stream_id=id):
                self.streams.pop(id, None)
            case h2.events.ConnectionTerminated():
                self.streams.clear()


class Http2Stream:
    """A request and its response. Events wait here while the client's window is closed."""

    def __init__(self, connection: Http2, id: int, path: bytes) -> None:
        self.path, self.body = path, b""
        self._connection, self._id = connection, id
        self._unsent = bytearray()
        self._has_started = self._has_all = False

    def send(self, events: bytes, is_last: bool) -> None:
        if self._id not in self._connection.streams:  # the client has cancelled it
            return
        if not self._has_started:
            headers = [(":status", "200"), ("content-type", "text/event-stream")]
            self._connection.h2.send_headers(self._id, headers)
        self._has_started, self._has_all = True, is_last
        self._unsent += events
        self.send_what_fits()
        self._connection.flush()

    def send_not_found(self) -> None:
        self._connection.h2.send_headers(self._id, [(":status", "404")], end_stream=True)
        del self._connection.streams[self._id]

    def send_what_fits(self) -> None:
        h2 = self._connection.h2
        while self._unsent and (window := h2.local_flow_control_window(self._id)) > 0:
            frame = bytes(self._unsent[: min(window, h2.max_outbound_frame_size)])
            del self._unsent[: len(frame)]
            is_end = self._has_all and not self._unsent
            h2.send_data(self._id, frame, end_stream=is_end)
            if is_end:
                del self._connection.streams[self._id]

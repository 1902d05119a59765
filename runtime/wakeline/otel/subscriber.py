"""The subscriber: it keeps a bounded number of sessions' spans, and hands each its records."""

import collections
import threading
import time
from importlib.metadata import version

from opentelemetry import metrics, trace

from wakeline.otel.instruments import Instruments
from wakeline.otel.operation import Telemetry
from wakeline.otel.sessions import KINDS, SessionSpans
from wakeline_actors.callbacks import native
from wakeline_actors.subscribers.protocol import SessionView
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Record, SessionOpened


class OpenTelemetry:
    """A subscriber that exports spans and metrics, for `open_runtime(subscribers=[...])`.

    Args:
        tracer_provider: With `meter_provider`, the global one unless it is given.
        content: Put messages, arguments, results and the text of errors on the spans.
        max_sessions: Beyond this many, the session that has been quiet longest is forgotten.
        name: The journal keeps the subscriber's place in each session under this name.
    """

    kinds = KINDS

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        content: bool = False,
        max_sessions: int = 10_000,
        name: str = "opentelemetry",
    ) -> None:
        if not isinstance(content, bool):
            raise InvalidInput(f"content must be True or False; got {content!r}")
        if not (isinstance(max_sessions, int) and max_sessions > 0):
            raise InvalidInput(f"max_sessions must be above 0; got {max_sessions!r}")
        self.name = name
        scope = "wakeline", version("wakeline")
        self._telemetry = Telemetry(
            trace.get_tracer(*scope, tracer_provider),
            Instruments(metrics.get_meter(*scope, meter_provider)),
            content,
        )
        self._max_sessions = max_sessions
        self._sessions = collections.OrderedDict[str, SessionSpans]()
        self._since = time.time()
        self._lock = threading.Lock()  # runtimes in several threads may share one subscriber

    @native
    async def react(self, session: SessionView, record: Record) -> None:
        with self._lock:
            spans = self._spans_of(session)
            if isinstance(record, SessionOpened):
                spans.history = session.settled
            # Runs from before anyone listened would flood the exporter and the counters.
            if record.seq > spans.history or record.time >= self._since:
                spans.read(session, record)

    @native
    async def aclose(self) -> None:
        """End the spans of runs that a shutdown has left open, so that they are exported."""
        with self._lock:
            for spans in self._sessions.values():
                spans.interrupt()

    def _spans_of(self, session: SessionView) -> SessionSpans:
        key = session.nonce  # an id may be used again, or in another journal
        if key not in self._sessions:
            self._sessions[key] = SessionSpans(self._telemetry)
            if len(self._sessions) > self._max_sessions:
                self._sessions.popitem(last=False)[1].interrupt()
        self._sessions.move_to_end(key)
        return self._sessions[key]

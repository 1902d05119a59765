"""Spans and metrics for OpenTelemetry, on version 0.1 of its GenAI semantic conventions."""

from wakeline.extras import needing

with needing("otel"):
    from wakeline.otel.subscriber import OpenTelemetry

__all__ = ["OpenTelemetry"]

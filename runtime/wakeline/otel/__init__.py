"""Spans and metrics for OpenTelemetry, on version 0.1 of its GenAI semantic conventions."""

try:
    from wakeline.otel.subscriber import OpenTelemetry
except ModuleNotFoundError as error:
    if not str(error.name).startswith("opentelemetry"):
        raise
    raise ModuleNotFoundError(
        "wakeline.otel needs an extra: pip install 'wakeline[otel]'", name=error.name
    ) from None

__all__ = ["OpenTelemetry"]

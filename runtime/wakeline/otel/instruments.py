"""The metrics, with the names, units and buckets of the conventions."""

from collections.abc import Mapping

from opentelemetry import metrics
from opentelemetry.util.types import AnyValue

from wakeline_journal.records import Usage

_SECONDS = [0.01 * 2**power for power in range(14)]
_RUN_SECONDS = [0.1 * 2**power for power in range(13)]
_TOKENS = [4**power for power in range(14)]
_INFERENCE = "gen_ai.client.inference"


def token_counts(usage: Usage) -> dict[str, int]:
    """The counts of a usage, by the names that attributes and counters share.

    The input includes the cached tokens.
    """
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read.input_tokens": usage.cache_read,
        "cache_write.input_tokens": usage.cache_write,
        "reasoning.output_tokens": usage.reasoning,
    }


class Instruments:
    """The histograms and counters that the subscriber records to."""

    def __init__(self, meter: metrics.Meter) -> None:
        def seconds(name: str, what: str, buckets: list[float] = _SECONDS) -> metrics.Histogram:
            return meter.create_histogram(
                name, "s", what, explicit_bucket_boundaries_advisory=buckets
            )

        self.run = seconds("gen_ai.invoke_agent.duration", "Of a run.", _RUN_SECONDS)
        self.call = seconds("gen_ai.execute_tool.duration", "Of a tool's call.")
        self.attempt = seconds(f"{_INFERENCE}.duration", "Of an attempt at a model.")
        self.first_chunk = seconds(f"{_INFERENCE}.time_to_first_chunk", "Until a reply begins.")
        self.cost = meter.create_counter("wakeline.cost", "{currency}", "Of priced attempts.")
        self._totals = {
            name: meter.create_counter(f"{_INFERENCE}.usage.{name}", "{token}", "In all.")
            for name in token_counts(Usage())
        }
        self._sizes = {
            name: meter.create_histogram(
                f"{_INFERENCE}.operation.{name}",
                "{token}",
                "Of one attempt.",
                explicit_bucket_boundaries_advisory=_TOKENS,
            )
            for name in ("input_tokens", "output_tokens")
        }

    def count(self, usage: Usage, labels: Mapping[str, AnyValue], error: str | None) -> None:
        counts = token_counts(usage)
        for name, counter in self._totals.items():
            if counts[name]:
                counter.add(counts[name], {**labels, "gen_ai.token.modality": "unknown"})
        for name, histogram in self._sizes.items():
            histogram.record(counts[name], {**labels, "error.type": error} if error else labels)

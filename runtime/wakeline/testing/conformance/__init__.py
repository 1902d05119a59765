"""The conformance suite that every journal passes. It needs pytest and pytest-trio.

Subclass `JournalConformance` under a name that pytest collects, and give it a fixture `connect`:
a function that opens the same, at first empty, journal each time that it is called.
"""

from wakeline.testing.conformance.lifetimes import LifetimesConformance
from wakeline.testing.conformance.listings import ListingsConformance
from wakeline.testing.conformance.mail import MailConformance
from wakeline.testing.conformance.ownership import OwnershipConformance
from wakeline.testing.conformance.steps import (
    AGENTS,
    Connect,
    batch,
    begin,
    blobs_of,
    delivery,
    has_blob,
    listed,
    notes_of,
)
from wakeline.testing.conformance.streams import StreamsConformance

__all__ = [
    "AGENTS",
    "Connect",
    "JournalConformance",
    "batch",
    "begin",
    "blobs_of",
    "delivery",
    "has_blob",
    "listed",
    "notes_of",
]


class JournalConformance(
    StreamsConformance,
    MailConformance,
    OwnershipConformance,
    ListingsConformance,
    LifetimesConformance,
):
    """The whole conformance suite, as one class to inherit from."""

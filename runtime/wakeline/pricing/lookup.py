"""Finds a target's listing. The price library is imported only for one that may be listed."""

import functools

from wakeline.pricing.listing import Listing
from wakeline_journal.records import Target

_LOCAL = frozenset({"scripted", "ollama", "llamacpp", "vllm"})
_UNLISTED = Listing()


def may_be_listed(target: Target) -> bool:
    """What runs on the user's own machine is not, whatever the model is called."""
    return not (target.self_hosted or target.provider in _LOCAL)


def listing_of(target: Target) -> Listing:
    """The first call may take a tenth of a second, to import the library."""
    if not may_be_listed(target):
        return _UNLISTED
    return _listing(target.provider, target.endpoint, target.model)


@functools.cache
def _listing(provider: str, endpoint: str, model: str) -> Listing:
    from wakeline.pricing.library import read_listing

    return read_listing(provider, endpoint, model)

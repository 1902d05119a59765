"""Keeps each listing that has been read in the user's cache folder.

Importing the price library takes longer than importing Wakeline, and twice the memory. With its
excerpt, a process that calls a model that has been called before does without it.
"""

import contextlib
import functools
import hashlib
import importlib.util
import re
from pathlib import Path

import msgspec

from wakeline.pricing.listing import Listing
from wakeline_actors.subscribers.meter import prices
from wakeline_journal.records import Target, codec

_LOCAL = frozenset({"scripted", "ollama", "llamacpp", "vllm"})
_PORT = re.compile(r":\d+(?=/|$)")
_UNLISTED = Listing()
_NO_CACHE = OSError, RuntimeError
"""The second is for a user with no home folder."""


def may_be_listed(target: Target) -> bool:
    """What runs on the user's own machine is not, whatever the model is called."""
    return not (target.self_hosted or target.provider in _LOCAL)


def listing_of(target: Target) -> Listing:
    """The first call for a model reads the disk, and may import the library."""
    if not may_be_listed(target):
        return _UNLISTED
    return _listing(target.provider, target.endpoint, target.model)


@functools.cache
def _listing(provider: str, endpoint: str, model: str) -> Listing:
    question = provider, _PORT.sub("", endpoint), model  # a seller is the same on every port
    with contextlib.suppress(*_NO_CACHE, msgspec.DecodeError):
        return msgspec.json.decode(_file(question).read_bytes(), type=Listing)
    from wakeline.pricing.library import read_listing

    listing = read_listing(*question)
    with contextlib.suppress(*_NO_CACHE):  # one that is cut short is not JSON, and is made again
        _file(question).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _file(question).write_bytes(msgspec.json.encode(listing))
    return listing


def _file(question: tuple[str, ...]) -> Path:
    import platformdirs

    name = codec.digest(codec.encode([_edition(), question]))[:32]
    return platformdirs.user_cache_path("wakeline", appauthor=False) / "prices" / f"{name}.json"


@functools.cache
def _edition() -> list[str]:
    """Changes with all that goes into an excerpt, so that none is ever stale."""
    found = importlib.util.find_spec("genai_prices")
    assert found and found.origin
    library, ours = Path(found.origin), Path(__file__)
    sources = [library.with_name(name) for name in ("data.py", "data_snapshot.py", "types.py")]
    sources += ours.with_name("library.py"), ours.with_name("listing.py"), Path(prices.__file__)
    releases = sorted(each.name for each in library.parents[1].glob("genai_prices-*"))
    return [*releases, *map(_digest, sources)]


def _digest(source: Path) -> str:
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

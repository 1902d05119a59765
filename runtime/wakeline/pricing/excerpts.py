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
from wakeline_journal.records import codec
from wakeline_journal.records.definition import Target

_LOCAL = frozenset({"scripted", "ollama", "llamacpp", "vllm"})
_PORT = re.compile(r":\d+(?=/|$)")
_UNLISTED = Listing()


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
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_file(question).read_bytes(), type=Listing)
    from wakeline.pricing.library import read_listing

    listing = read_listing(*question)
    with contextlib.suppress(OSError):  # one that is cut short is not JSON, and is made again
        _file(question).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _file(question).write_bytes(msgspec.json.encode(listing))
    return listing


def _file(question: tuple[str, ...]) -> Path:
    import platformdirs

    name = codec.digest(codec.encode([_edition(), question]))[:32]
    return platformdirs.user_cache_path("wakeline", appauthor=False) / "prices" / f"{name}.json"


@functools.cache
def _edition() -> list[str]:
    """Changes with the library's data and with our reading of it, so no excerpt is ever stale."""
    library = importlib.util.find_spec("genai_prices")
    assert library and library.origin
    digests = []
    for source in Path(library.origin).with_name("data.py"), Path(__file__).with_name("library.py"):
        with source.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests

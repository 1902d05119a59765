"""Checks the names that callers choose: sessions, deliveries, agents and sources."""

import re

from wakeline_journal.errors import InputTooLarge, InvalidInput

MAX_NAME_CHARS = 512
_UNFIT = re.compile("[\0\ud800-\udfff]")


def checked_name(what: str, name: object) -> str:
    """Accept almost any text, since a name is only ever data.

    A name is never altered, since two different names could then collide.
    """
    if not isinstance(name, str) or not name:
        raise InvalidInput(f"{what} must be a string that is not empty; got {name!r}")
    if len(name) > MAX_NAME_CHARS:
        raise InputTooLarge(f"{what} has {len(name):,} characters; the limit is {MAX_NAME_CHARS}")
    if _UNFIT.search(name):
        raise InvalidInput(f"{what} may not hold NUL or a surrogate; got {name!a}")
    return str.__str__(name)  # a plain string, if it was of a subclass

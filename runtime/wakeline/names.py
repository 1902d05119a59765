"""Checks the names that callers choose: sessions, deliveries, agents and sources."""

from wakeline_actors.sanitize import clean_text
from wakeline_journal.errors import InputTooLarge, InvalidInput

MAX_NAME_CHARS = 512


def checked_name(what: str, name: object) -> str:
    """Any text will do, since a name is only ever data. None is altered, or two might meet."""
    if not isinstance(name, str) or not name:
        raise InvalidInput(f"{what} must be a string that is not empty; got {name!r}")
    if len(name) > MAX_NAME_CHARS:
        raise InputTooLarge(f"{what} has {len(name):,} characters; the limit is {MAX_NAME_CHARS}")
    plain = clean_text(name)
    if plain != name or "\0" in name:
        raise InvalidInput(f"{what} may not hold NUL or a surrogate; got {name!a}")
    return plain

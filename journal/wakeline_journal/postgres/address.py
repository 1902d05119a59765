"""Splits a journal's URL into libpq's part, Wakeline's own settings, and what may be shown."""

import os
import re
from urllib.parse import unquote

import attrs

from wakeline_journal.errors import InvalidInput

SCHEMES = ("postgresql://", "postgres://")

# Stricter than libpq, which takes the rest of a password after a bare @ or / for a host or a
# database, and then names it in its errors.
_HOST = r"(?:\[[^\]@/?]*\]|[^:,@/?\[\]]*)(?::\d*)?"
_URL = re.compile(
    r"(?P<scheme>\w+://)(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/?]*))?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?(?P<query>[^@]*))?"
)
_SECRET = re.compile(r"password|secret|scram_\w+_key", re.IGNORECASE)
_SCHEMA = re.compile(r"[a-z_][a-z0-9_]{0,62}")
_OURS = ("schema", "lease", "patience", "pool_mode")
_MAX_SECONDS = 3600
MALFORMED = (
    "the journal's URL is not of the form postgresql://user:password@host:port/database?name=value,"
    " or names a parameter that libpq does not know; within a part, write @ as %40, / as %2F,"
    " ? as %3F, & as %26, % as %25 and a space as %20"
)
"""It quotes none of the URL, since any part of a malformed one may be the password."""


@attrs.frozen
class Address:
    """A parsed PostgreSQL journal URL."""

    location: str
    """The URL without its secrets."""
    for_libpq: str
    """`location` without Wakeline's own settings, which PostgreSQL's programs would refuse."""
    conninfo: str = attrs.field(repr=False)
    secrets: tuple[str, ...] = attrs.field(repr=False)
    schema: str
    lease: float
    patience: float
    pool_mode: str | None
    """Either "session" or "transaction". If it is None, each connection finds out for itself."""

    @property
    def stall(self) -> float:
        """Seconds for which one writer may keep another waiting."""
        return self.lease / 2


def parse_address(url: str) -> Address:
    parts = _URL.fullmatch(url) if url.startswith(SCHEMES) and url.isprintable() else None
    pairs = [pair for pair in (parts["query"] or "").split("&") if pair] if parts else []
    if parts is None or any(pair.count("=") != 1 for pair in pairs):
        raise InvalidInput(MALFORMED)
    named = {pair: unquote(pair.partition("=")[0]) for pair in pairs}
    ours = {named[pair]: pair.partition("=")[2] for pair in pairs if named[pair] in _OURS}
    hidden = [pair for pair in pairs if _SECRET.search(named[pair])]
    theirs = [pair for pair in pairs if named[pair] not in _OURS]
    shown = parts["scheme"] + (f"{parts['user']}@" if parts["user"] else "") + parts["place"]
    passwords = [parts["password"] or "", *(pair.partition("=")[2] for pair in hidden)]
    return Address(
        location=shown + _query([pair for pair in pairs if pair not in hidden]),
        for_libpq=shown + _query([pair for pair in theirs if pair not in hidden]),
        conninfo=url[: parts.end("place")] + _query(theirs),
        secrets=_masked([*passwords, *map(unquote, passwords), os.environ.get("PGPASSWORD", "")]),
        schema=_schema(ours.get("schema", "wakeline")),
        lease=_seconds("lease", ours.get("lease", "10"), least=1),
        patience=_seconds("patience", ours.get("patience", "30"), least=0),
        pool_mode=_pool_mode(ours.get("pool_mode")),
    )


def _query(pairs: list[str]) -> str:
    return "?" + "&".join(pairs) if pairs else ""


def _masked(passwords: list[str]) -> tuple[str, ...]:
    """One that could be an ordinary word, such as "postgres", is masked only as a password."""
    masked = []
    for password in dict.fromkeys(filter(None, passwords)):
        is_word = len(password) < 8 or (len(password) < 16 and password.isalpha())
        in_place = [f":{password}@", f"password={password}", f"PASSWORD={password}"]
        masked += in_place if is_word else [password]
    return tuple(masked)


def _schema(name: str) -> str:
    if not _SCHEMA.fullmatch(name):
        raise InvalidInput(
            f"a journal's schema is up to 63 lower-case letters, digits and _; got {name!r}"
        )
    return name


def _pool_mode(mode: str | None) -> str | None:
    if mode not in (None, "session", "transaction"):
        raise InvalidInput(f"a journal's pool_mode is session or transaction; got {mode!r}")
    return mode


def _seconds(name: str, text: str, *, least: int) -> float:
    if not (re.fullmatch(r"\d+(\.\d+)?", text) and least <= float(text) <= _MAX_SECONDS):
        raise InvalidInput(
            f"a journal's {name} is from {least} to {_MAX_SECONDS:,} seconds; got {text!r}"
        )
    return float(text)

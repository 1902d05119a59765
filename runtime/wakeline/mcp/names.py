"""Gives a server's tools and parameters names that every provider takes."""

import collections
import hashlib
import re
from collections.abc import Iterable

MAX_CHARS = 64
NOT_IN_TOOL = re.compile(r"[^a-zA-Z0-9_-]")
NOT_IN_PARAMETER = re.compile(r"[^a-zA-Z0-9_.-]")


def valid_names(
    names: Iterable[str], forbidden: re.Pattern[str], prefix: str = ""
) -> dict[str, str]:
    """Map each name to a distinct valid one, whatever their order.

    A name that is already valid stays as it is.
    """
    plain = {name: forbidden.sub("_", prefix + name) for name in names}
    uses = collections.Counter(plain.values())

    def fits(name: str, new: str) -> bool:
        return 0 < len(new) <= MAX_CHARS and (uses[new] == 1 or new == prefix + name)

    chosen = {name: new for name, new in plain.items() if fits(name, new)}
    taken = set(chosen.values())
    for name in sorted(plain.keys() - chosen.keys()):
        new = _hashed(plain[name], name)
        while new in taken:
            new = _hashed(plain[name], new)
        chosen[name] = new
        taken.add(new)
    return chosen


def _hashed(stem: str, name: str) -> str:
    suffix = "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return stem[: MAX_CHARS - len(suffix)] + suffix

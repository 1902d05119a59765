"""Checks the headers that a user gives, and knows which names stand for a secret."""

import re
from collections.abc import Mapping

from wakeline_journal.errors import InvalidInput

_NAME = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_VALUE = r"[\t -~]*"
_SECRET_NAME = (
    r"(?i)auth|cookie|credential|key|pass|secret|signature|token|webhook"
    r"|(?<![a-z])sign?(?![a-z])|^code$"
)


def checked_headers(headers: object, setting: str) -> dict[str, str]:
    """With their names in lower case. An error quotes no value."""
    if not isinstance(headers, Mapping):
        raise InvalidInput(f"{setting} must be a mapping of names to strings")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(_NAME, name)):
            raise InvalidInput(f"{setting} has a name that HTTP does not allow")
        if not (isinstance(value, str) and re.fullmatch(_VALUE, value)):
            raise InvalidInput(f"{setting}[{name!r}] must be one line of ASCII text")
    return {name.lower(): value.strip() for name, value in headers.items()}


def names_a_secret(name: str) -> bool:
    """Of a header, a query's parameter or an environment variable."""
    return re.search(_SECRET_NAME, name) is not None

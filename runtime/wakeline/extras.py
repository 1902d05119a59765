"""Says which extra a missing library belongs to."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a failed import in the subpackage `extra` into advice to install that extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"wakeline.{extra} needs an extra: pip install 'wakeline[{extra}]' ({error})"
        raise ModuleNotFoundError(advice, name=error.name) from None

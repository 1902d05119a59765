"""Says which extra a missing library belongs to."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    """For the imports of the subpackage of that name."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"wakeline.{extra} needs an extra: pip install 'wakeline[{extra}]' ({error})"
        raise ModuleNotFoundError(advice, name=error.name) from None

"""The options that many commands share, and the two ways to open a journal without an agent."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from wakeline.api.journals import default_journal
from wakeline.api.runtime import Runtime
from wakeline.api.startup import open_runtime
from wakeline_journal.errors import InvalidInput

JournalFlag: TypeAlias = Annotated[
    str | None,
    Parameter(metavar="PATH", help="The journal. Else WAKELINE_JOURNAL, else your data folder's."),
]
JsonFlag: TypeAlias = Annotated[bool, Parameter(help="Report in JSON, one value to a line.")]


class NoJournal(InvalidInput):
    """Raised when the journal does not exist.

    Only a command that begins a session may create one.
    """


def existing(journal: str | None) -> str:
    location = default_journal() if journal is None else journal
    if "://" not in location and not Path(location).expanduser().exists():
        raise NoJournal(f"there is no journal at {location}; name yours with --journal")
    return location


def open_to_read(journal: str | None) -> AbstractAsyncContextManager[Runtime]:
    return open_runtime(journal=existing(journal), readonly=True)


def open_to_deliver(journal: str | None) -> AbstractAsyncContextManager[Runtime]:
    return open_runtime(journal=existing(journal))

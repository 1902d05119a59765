"""What all records have in common."""

import re
from collections.abc import Iterable
from typing import cast

import msgspec

from wakeline_journal.records.content import Digest


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Record(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    gc=False,
    tag_field="kind",
    tag=snake_case,
):
    """One fact about a session. The session's appender fills in `seq` and `time`."""

    seq: int = 0
    time: float = 0.0
    """Seconds since the Unix epoch."""

    @property
    def kind(self) -> str:
        return cast(str, self.__struct_config__.tag)

    def blobs(self) -> Iterable[Digest]:
        """The blobs that this record refers to."""
        return ()

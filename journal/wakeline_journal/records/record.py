"""What all records have in common."""

import re
from collections.abc import Iterable
from types import UnionType
from typing import TypeAlias, cast, get_args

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
    forbid_unknown_fields=True,  # a later release wrote it, and it may change the meaning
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


Kinds: TypeAlias = type[Record] | UnionType
"""One class of record, or a union of several."""


def classes_of(kinds: Kinds) -> tuple[type[Record], ...]:
    return get_args(kinds) if isinstance(kinds, UnionType) else (kinds,)


def name_of(kind: type[Record]) -> str:
    return cast(str, kind.__struct_config__.tag)

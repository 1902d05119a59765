"""Every kind of record, the values inside them, and named unions of kinds.

Each module below ends with the union of its own kinds. Use a union with `isinstance`, in a type, or
as the kinds to scan for.
"""

from typing import TypeAlias

from wakeline_journal.records.accounts import *
from wakeline_journal.records.attempts import *
from wakeline_journal.records.calls import *
from wakeline_journal.records.compaction import *
from wakeline_journal.records.content import *
from wakeline_journal.records.definition import *
from wakeline_journal.records.record import *
from wakeline_journal.records.session import *

AnyRecord: TypeAlias = SessionRecord | AttemptRecord | CallRecord | AccountRecord | CompactionRecord

KINDS: dict[str, type[Record]] = {name_of(kind): kind for kind in classes_of(AnyRecord)}
"""Each class of record, by the name that the journal has for it."""

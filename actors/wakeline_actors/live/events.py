"""What listeners get beside records. None of it is journalled."""

from typing import ClassVar, TypeAlias

import attrs

from wakeline_journal.records import Record


@attrs.frozen
class TextDelta:
    """More text of a reply. Those of one attempt add up to its whole text, or are voided."""

    kind: ClassVar[str] = "text_delta"
    text: str
    attempt: int


@attrs.frozen
class DraftVoided:
    """The attempt failed: forget the text that it gave."""

    kind: ClassVar[str] = "draft_voided"
    attempt: int


@attrs.frozen
class Progress:
    """What a running tool says of its work. It is not journalled."""

    kind: ClassVar[str] = "progress"
    call: int
    text: str


Event: TypeAlias = Record | TextDelta | DraftVoided | Progress

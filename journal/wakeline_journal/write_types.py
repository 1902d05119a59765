"""What senders and owners hand to a journal, and what it hands back."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs

from wakeline_journal.records import Digest, Json, Record, SessionOpened, mail
from wakeline_journal.records.codec import Entry
from wakeline_journal.session_info import Incarnation, Overview


@attrs.frozen
class Mail:
    """A record that waits in a session's inbox."""

    position: int
    key: str
    record: Record


@attrs.define
class Delivery:
    """A record to put in a session's inbox, with the conditions under which it is accepted."""

    session: str
    key: str
    """Unique in the session for ever. A second delivery with this key stores nothing."""
    record: Record
    fingerprint: bytes
    """A hash of the content. A second delivery with the same key must have the same one."""
    time: float
    blobs: Mapping[Digest, bytes] = attrs.field(factory=dict)
    opening: SessionOpened | None = None
    """The first record, should the session not exist yet."""
    agents: Collection[str] = ()
    context: Mapping[str, Json] | None = None
    """With `agents`, what the sender takes the session to be. A mismatch is refused."""
    claim_for: Collection[str] = ()
    """Claim the session as well, if it has one of these agents and no live owner."""
    parent: Incarnation | None = None
    """A subagent's session takes mail from its parent alone, and only its owner opens one."""

    @classmethod
    def of(cls, session: str, record: Record, time: float, **more: Any) -> "Delivery":
        key = mail.key_of(record)
        assert key, f"a {record.kind} is not mail"
        return cls(
            session=session,
            key=key,
            record=record,
            fingerprint=mail.fingerprint_of(record),
            time=time,
            **more,
        )


@attrs.frozen
class Draft:
    """A session that is to be written whole. Nobody sees it until a batch publishes it."""

    agent: str
    context: dict[str, Json]
    created: float


@attrs.define
class Claim:
    """The right to append to a session, until it is released or claimed again."""

    session: str
    number: int
    epoch: int
    agent: str
    seq: int
    hash: bytes
    overview: Overview
    cursors: dict[str, int]
    """How far each subscriber has read."""
    mail: list[Mail]
    mailed: int
    """The position of the latest mail."""
    opened: Record | None = None
    """The session's only record, if the same transaction made it."""

    @property
    def incarnation(self) -> Incarnation:
        return Incarnation(self.session, self.number)

    @property
    def tenure(self) -> tuple[int, int]:
        """Greater for any later claim under the same id."""
        return self.number, self.epoch


@attrs.define
class Receipt:
    """The journal's answer to a delivery: whether it was new, and who owns the session."""

    number: int
    agent: str
    duplicate: bool
    after: int
    """The delivery's record has, or will have, a seq above this."""
    claim: Claim | None = None
    ours: bool = False
    """Whether we hold the session, by this claim or by an earlier one."""
    holder: str | None = None
    """The journal's token for whoever holds it, dead or alive."""


@attrs.frozen
class Snapshot:
    """An owner's state after record `seq`. A cache: without it, the records are read."""

    seq: int
    data: bytes


@attrs.define
class Batch:
    """What an owner commits at once: all of it, or none."""

    claim: Claim
    after: int
    """The seq that the owner takes to be the last."""
    entries: list[Entry]
    overview: Overview
    blobs: dict[Digest, bytes] = attrs.field(factory=dict)
    drained: Sequence[tuple[str, int]] = ()
    """The key of each mail that these entries take from the inbox, and the seq that it got."""
    cursors: dict[str, int] | None = None
    """How far each subscriber has read. None leaves them as they are."""
    snapshot: Snapshot | None = None
    release: bool = False
    """Release the session, unless its inbox has more than what the overview says is held."""
    due: float | None = None
    """When it will need an owner again, if it is released."""
    # The rest is for a draft.
    delivered: list[tuple[str, bytes, int]] = attrs.field(factory=list)
    """The key, fingerprint and seq of deliveries that it is to remember."""
    mail: list[Record] = attrs.field(factory=list)
    """What it is to have in its inbox."""
    publish: str | None = None
    """The id under which it appears, and is released. Raises SessionExists if that is taken."""
    parent: str | None = None


@attrs.frozen
class Appended:
    """The journal's answer to a batch: whether the session was released, and its latest mail."""

    released: bool
    mailed: int
    """The position of the latest mail."""

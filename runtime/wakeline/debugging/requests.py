"""Rebuilds requests from the journal alone, and says whether they are the bytes that were sent."""

import collections
import functools
from collections.abc import Collection
from enum import StrEnum
from typing import assert_never

import attrs

from wakeline.bridge.journals import on_any_loop
from wakeline.providers import DIALECTS
from wakeline_actors.core.state import SessionState
from wakeline_actors.model.protocol import Preamble
from wakeline_actors.model.requests import Ask, Body, Transcript, encode_request
from wakeline_actors.session.blueprint import read_preamble
from wakeline_actors.session.replay import Walk
from wakeline_journal.errors import UnknownSession, WakelineError
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import Progress, attempt_at, find, no_progress
from wakeline_journal.records import Digest, ModelCalled, codec
from wakeline_journal.session_info import Incarnation, SessionRef


class Fidelity(StrEnum):
    """Whether a rebuilt request equals the one that was sent, and if not, why."""

    EXACT = "exact"
    MISMATCH = "mismatch"
    """The same encoder gave other bytes, which should never happen."""
    OTHER_ENCODER = "other_encoder"
    IMPORTED = "imported"
    """As with `REDACTED`, this word stands in the record where its encoder would be named."""
    REDACTED = "redacted"


class NotExact(WakelineError):
    """Raised when the exact bytes that were sent cannot be rebuilt."""


@attrs.frozen
class Rebuilt:
    """A request as this release encodes it."""

    session: str
    called: ModelCalled
    fidelity: Fidelity
    body: bytes = attrs.field(repr=False)
    """Empty if this release has no encoder for its dialect."""

    @property
    def caveat(self) -> str | None:
        """Why these may not be the bytes that were sent. None if they are."""
        match self.fidelity:
            case Fidelity.EXACT:
                return None
            case Fidelity.MISMATCH:
                return f"{self.called.encoder} wrote it, but now gives bytes with another hash"
            case Fidelity.OTHER_ENCODER:
                return f"{self.called.encoder} wrote it, and this release encodes it otherwise"
            case Fidelity.IMPORTED:
                return "another program sent it, and its bytes were not recorded"
            case Fidelity.REDACTED:
                return "it comes from a redacted export"
        assert_never(self.fidelity)

    def exact_body(self) -> bytes:
        if caveat := self.caveat:
            raise NotExact(
                f"request {self.called.seq} of session {self.session!r} cannot be rebuilt exactly:"
                f" {caveat}"
            )
        return self.body


@on_any_loop
async def request_body(journal: Journal, session: str, seq: int) -> bytes:
    """The bytes that were sent, checked against their hash. Raises NotExact rather than guess.

    `seq` is that of a `model_called`, or of its reply, failure, `rent` or `shape`.
    """
    return (await rebuild_request(journal, session, seq)).exact_body()


@on_any_loop
async def rebuild_request(journal: Journal, session: str, seq: int) -> Rebuilt:
    """Rebuild a request even if it is not exact. The result's `caveat` says if it is not."""
    return (await rebuild_requests(journal, session, [seq]))[0]


async def rebuild_requests(
    journal: Journal, session: SessionRef, seqs: Collection[int]
) -> list[Rebuilt]:
    """Rebuild the requests at `seqs`, in the order given, in one pass over the session."""
    info, found = await find(journal, session), {}
    attempts = [await attempt_at(journal, info, seq) for seq in seqs]
    walk = Walk(journal, info, max(attempts, default=1))
    rebuilder = Rebuilder(journal, info.incarnation)
    async for record in walk:
        if record.seq in attempts and isinstance(record, ModelCalled):
            found[record.seq] = await rebuilder.rebuild(walk.state, record)
    return [found[seq] for seq in attempts]


class Rebuilder:
    """Rebuilds one session's requests in order, and encodes each message once, as its actor did.

    Without `bodies` it only judges them, which spares a copy of the window for each.
    """

    def __init__(self, journal: Journal, session: Incarnation, *, bodies: bool = True) -> None:
        self._blob = functools.partial(journal.blob, of=session)
        self._session = session.id
        self._bodies = bodies
        self._kind = Transcript if bodies else _HashOnlyTranscript
        self._transcripts: dict[int, Transcript] = {}

    async def rebuild(self, state: SessionState, called: ModelCalled) -> Rebuilt:
        """`state` is as it was just before `called`."""
        try:
            body = await self._encode(state, called)
        except UnknownSession:  # a LookupError too, but no sign of damage
            raise
        except (AssertionError, LookupError, ValueError) as error:
            cause = "the records before it do not add up to a request"
            raise codec.damaged(self._session, called.seq, cause) from error
        fidelity = _judge(state, called, body)
        return Rebuilt(
            session=self._session,
            called=called,
            fidelity=fidelity,
            body=body.data if body and self._bodies else b"",
        )

    async def _encode(self, state: SessionState, called: ModelCalled) -> Body | None:
        transcript, blobs = await self._transcript(state, called), dict[Digest, bytes]()
        if transcript is None:
            return None
        for digest in () if called.alone else transcript.media(state.conversation.messages):
            blobs[digest] = await self._blob(digest)
        asked = (await self._blob(called.ask)).decode() if called.ask else None
        ask = None if asked is None else Ask(asked, called.alone)
        return encode_request(state.conversation, transcript, blobs, ask, called.breakpoints)[0]

    async def _transcript(self, state: SessionState, called: ModelCalled) -> Transcript | None:
        assert state.definition
        target, generation = state.definition.targets[called.target], state.conversation.generation
        if (dialect := DIALECTS.get(target.dialect)) is None:
            return None
        if called.alone:
            return self._kind(target, dialect, Preamble(), 0)
        known = self._transcripts.get(called.target)
        if not known or (known.generation, known.preamble.cache_key) != (generation, state.nonce):
            preamble = await read_preamble(self._blob, state.definition)
            preamble = attrs.evolve(preamble, cache_key=state.nonce)
            self._transcripts[called.target] = self._kind(target, dialect, preamble, generation)
        return self._transcripts[called.target]


class _HashOnlyTranscript(Transcript):
    """A transcript that hashes its prefix and then drops it.

    A body's hash is right, but its data is incomplete.
    """

    def _settle(self, data: bytes) -> None:
        super()._settle(data)
        del self._prefix[1:]


def _judge(state: SessionState, called: ModelCalled, body: Body | None) -> Fidelity:
    assert state.definition
    if called.encoder in (Fidelity.IMPORTED, Fidelity.REDACTED):
        return Fidelity(called.encoder)
    if body and body.hash == called.sha256:
        return Fidelity.EXACT
    dialect = DIALECTS.get(state.definition.targets[called.target].dialect)
    is_ours = dialect is not None and dialect.version == called.encoder
    return Fidelity.MISMATCH if is_ours else Fidelity.OTHER_ENCODER


@attrs.frozen
class Replay:
    """The result of rebuilding every request of a session and checking it against its hash."""

    session: str
    state: SessionState = attrs.field(repr=False)
    """After the last record that was replayed."""
    requests: dict[Fidelity, int]
    """How many there were of each fidelity."""
    first_inexact: tuple[Rebuilt, ...]
    """The first of each fidelity but `exact`, without its body."""

    @property
    def exact(self) -> bool:
        return not self.first_inexact


@on_any_loop
async def replay(
    journal: Journal, session: str, until: int | None = None, *, progress: Progress = no_progress
) -> Replay:
    """Rebuild and check every request of a session.

    It calls no model and no tool, and takes time in proportion to the session.
    """
    info, counts = await find(journal, session), collections.Counter[Fidelity]()
    walk = Walk(journal=journal, info=info, until=until, progress=progress)
    rebuilder = Rebuilder(journal, info.incarnation, bodies=False)
    firsts: dict[Fidelity, Rebuilt] = {}
    async for record in walk:
        if isinstance(record, ModelCalled):
            rebuilt = await rebuilder.rebuild(walk.state, record)
            counts[rebuilt.fidelity] += 1
            if rebuilt.fidelity is not Fidelity.EXACT:
                firsts.setdefault(rebuilt.fidelity, rebuilt)
    return Replay(
        session=session,
        state=walk.state,
        requests=dict(counts),
        first_inexact=tuple(firsts.values()),
    )

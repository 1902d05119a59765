"""Gives a chat request its session and its delivery id: the same ones when it is sent again.

OpenAI's clients retry by themselves, and send no Idempotency-Key unless they are told to. All that
marks a retry is its count. So ids begin with a digest of the request, by which a retry finds the
try before it: among those that this process left unanswered, or else in the journal.
"""

import collections
import contextlib
import secrets
import time
from collections.abc import Iterator
from typing import NamedTuple

import wakeline
from wakeline.records import InputReceived
from wakeline.server.problems import AmbiguousRetry
from wakeline_journal import reader

_BACK_OFF_SECONDS = 150
"""Longer than the longest pause that a client makes between two tries."""
_RETRYING_SECONDS = 3600
"""Longer than all of a client's tries take, at ten minutes each."""
_MAX_REMEMBERED = 10_000
_PAGE = 500


class RequestIds(NamedTuple):
    """The session id and the delivery id under which a chat request is delivered."""

    session: str
    id: str
    stem: str
    """The digest of the request, which all identical requests share."""


def new_ids(stem: str, session: str | None) -> RequestIds:
    id = f"{stem}-{secrets.token_hex(6)}"
    return RequestIds(session or id, id, stem)


class RetryMatcher:
    """Matches a retried chat request with its earlier try, so that it is delivered only once."""

    def __init__(self) -> None:
        self._unanswered = collections.deque[tuple[float, RequestIds]](maxlen=_MAX_REMEMBERED)

    @contextlib.contextmanager
    def answering(self, ids: RequestIds) -> Iterator[None]:
        """Remember the ids for a retry if the request is refused, or its client leaves."""
        try:
            yield
        except BaseException:
            self._unanswered.appendleft((time.monotonic(), ids))
            raise

    async def ids_for_retry(
        self, runtime: wakeline.Runtime, stem: str, session: str | None
    ) -> RequestIds:
        """The ids for a retry with no idempotency key: those of its earlier try, or new ones."""
        found = self._reclaim(stem)
        if found is None or await _is_overtaken(runtime, found):
            found = await _in_journal(runtime, stem, session)
        return found or new_ids(stem, session)

    def _reclaim(self, stem: str) -> RequestIds | None:
        while self._unanswered and self._unanswered[-1][0] < time.monotonic() - _BACK_OFF_SECONDS:
            self._unanswered.pop()
        for place, (_, ids) in enumerate(self._unanswered):
            if ids.stem == stem:
                del self._unanswered[place]
                return ids
        return None


async def _is_overtaken(runtime: wakeline.Runtime, ids: RequestIds) -> bool:
    """Whether the session took this message and then another, so that its client had moved on."""
    try:
        info = await runtime.session(ids.session).info()
        taken = await _recorded(runtime, info, ids.id)
        return taken is not None and taken != await _recorded(runtime, info, "")
    except wakeline.UnknownSession:
        return False


async def _in_journal(
    runtime: wakeline.Runtime, stem: str, session: str | None
) -> RequestIds | None:
    """Find an identical request that is still running.

    If one has finished, this raises AmbiguousRetry, since the retry may be of a later request.
    """
    if session is None:
        newest = await runtime.sessions(search=stem, roots=True, limit=1)
        if not newest:
            return None
        session = newest[0].id
    try:
        unread = _latest([mail.record for mail in await runtime.journal.inbox(session)], stem)
        info = await runtime.session(session).info()
        message = unread or await _recorded(runtime, info, stem)
    except wakeline.UnknownSession:
        return None
    if message is None:
        return None
    if unread or message.seq > info.overview.settled or message.id == info.overview.run:
        return RequestIds(session, message.id, stem)
    raise AmbiguousRetry(
        f"session {session!r} has answered an identical request, and this retry may be of that one"
        " or of a later one, so it was not delivered. GET the session's /result, or send it anew;"
        " an Idempotency-Key avoids this"
    )


async def _recorded(
    runtime: wakeline.Runtime, info: wakeline.SessionInfo, stem: str
) -> InputReceived | None:
    since = time.time() - _RETRYING_SECONDS
    for end in range(info.seq, 0, -_PAGE):
        page = await reader.records(runtime.journal, info.incarnation, max(0, end - _PAGE), end)
        if found := _latest([record for record in page if record.time >= since], stem):
            return found
        if page[0].time < since:
            break
    return None


def _latest(records: list[wakeline.Record], stem: str) -> InputReceived | None:
    messages = (each for each in reversed(records) if isinstance(each, InputReceived))
    return next((each for each in messages if each.id.startswith(stem)), None)

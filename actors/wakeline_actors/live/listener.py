"""Reads one session's records in order with no gap or repeat, whoever writes them."""

import contextlib
import copy
from collections.abc import Callable, Iterator

from wakeline_actors.live.channel import Channel, Draft
from wakeline_actors.live.events import DraftVoided, Event, TextDelta
from wakeline_journal import reader
from wakeline_journal.errors import StorageFailed, UnknownSession
from wakeline_journal.protocol import Journal
from wakeline_journal.records import ModelFailed, ModelReturned, Record, Text


class Listener:
    """A cursor over one session's durable records, read from its channel or the journal."""

    def __init__(self, journal: Journal, channel: Channel, after: int) -> None:
        self.channel = channel
        self.seq = after
        self._journal = journal
        self._has_read_journal = channel.owned
        self._seen_error = channel.trouble

    async def records(self) -> list[Record]:
        """The next durable records, without waiting for any."""
        channel = self.channel
        records = channel.after(self.seq)
        if not records and (self.seq < channel.head or not self._has_read_journal):
            records = await self._read()
        if records:
            self.seq = records[-1].seq
        return records

    @contextlib.contextmanager
    def wanting(self, delivery: str | None = None) -> Iterator[None]:
        """While a caller waits, this runtime takes the session over if it loses its owner."""
        self.channel.waiters += 1
        try:
            yield
        except StorageFailed as error:
            error.delivery_id = delivery
            raise
        finally:
            self.channel.waiters -= 1

    def skip_to(self, head: int) -> None:
        """The caller has learned the journal's head by itself, and wants only what follows."""
        self.seq, self._has_read_journal = head, True

    async def wait(self, *, eager: bool = False) -> None:
        """Wait for news. Raises what stopped the session, if something has."""
        channel = self.channel
        if self.seq < channel.head or not self._has_read_journal:
            return
        if channel.trouble and channel.trouble is not self._seen_error:
            self._seen_error = channel.trouble
            raise copy.copy(channel.trouble) from channel.trouble.__cause__
        if not channel.owned and self._journal.relay:
            self._journal.relay.follow(channel.session, live=eager)
        await channel.wait(eager=eager)

    async def _read(self) -> list[Record]:
        try:
            page = await reader.page(self._journal, self.channel.ref, self.seq)
        except UnknownSession:
            if self.seq or self.channel.number:
                raise
            page = []  # it may yet be opened
        self._has_read_journal = not page
        if page:
            self.channel.advance(page[-1].seq)
        return page


class LiveListener(Listener):
    """A listener that also yields live text and progress, in order among the records.

    If it missed the live text of a reply made after `since`, it yields that text just before the
    reply's record.
    """

    def __init__(self, journal: Journal, channel: Channel, after: int, since: float) -> None:
        super().__init__(journal, channel, after)
        channel.is_watched = True
        self._since = since
        self._draft: Draft | None = None
        self._pieces_shown = 0
        self._progress_shown = channel.progress[-1][0] if channel.progress else 0

    async def events(self) -> list[Event]:
        """The next events, waiting for at least one."""
        events: list[Event] = []
        while True:
            for record in await self.records():
                if self.channel.progress:
                    events += self._progress(record.seq)
                if isinstance(record, ModelReturned | ModelFailed) and record.purpose == "reply":
                    events += self._close_draft(record)
                events.append(record)
            if self.seq >= self.channel.head:
                events += self._progress(self.seq + 1)
                events += self._more_draft()
            if events:
                return events
            await self.wait(eager=True)

    def new_text(self) -> list[Event] | None:
        """Most events are more text of an open draft, and this gives them for very little.

        It gives None if anything else may be due, which takes `events`. Any thread may call it
        while `events` is not running.
        """
        return self._unshown(self._draft) if self._draft and self._is_at_draft() else None

    def wake_at_news(self, wake: Callable[[], object]) -> bool:
        """For another thread, once `new_text` has given nothing. False if news has come since."""
        self.channel.wakers.append(wake)  # first, so that news either calls it or shows below
        draft = self._draft
        return bool(draft and self._is_at_draft() and len(draft.pieces) == self._pieces_shown)

    def _is_at_draft(self) -> bool:
        """A draft that is written here is sure to notify its channel when it ends."""
        channel, draft = self.channel, self._draft
        if draft is None or draft is not channel.draft or draft.open_at is not None:
            return False
        has_progress = channel.progress and channel.progress[-1][0] > self._progress_shown
        return self.seq >= channel.head and not has_progress

    def _progress(self, before: int) -> list[Event]:
        fresh = [p for p in self.channel.progress if p[0] > self._progress_shown and p[1] < before]
        if fresh:
            self._progress_shown = fresh[-1][0]
        return [progress for _, _, progress in fresh]

    def _more_draft(self) -> list[Event]:
        draft = self.channel.draft
        if draft is None or draft.open_at not in (None, self.seq):
            return []
        if len(draft.pieces) == (self._pieces_shown if draft is self._draft else 0):
            return []
        if draft is not self._draft:
            self._draft, self._pieces_shown = draft, 0
        return self._unshown(draft)

    def _unshown(self, draft: Draft) -> list[Event]:
        pieces = draft.pieces[self._pieces_shown :]
        self._pieces_shown += len(pieces)
        return [TextDelta("".join(pieces), draft.attempt)] if pieces else []

    def _close_draft(self, record: ModelReturned | ModelFailed) -> list[Event]:
        draft = self._draft if self._draft and self._draft.attempt == record.attempt else None
        if isinstance(record, ModelFailed):
            return [DraftVoided(record.attempt)] if draft else []
        if draft is None and record.time < self._since:
            return []
        text = "".join([part.text for part in record.parts if type(part) is Text])
        shown = "".join(draft.pieces[: self._pieces_shown]) if draft else ""
        events: list[Event] = []
        if not text.startswith(shown):  # as when a character was split in two
            events, shown = [DraftVoided(record.attempt)], ""
        if rest := text[len(shown) :]:
            events.append(TextDelta(rest, record.attempt))
        return events

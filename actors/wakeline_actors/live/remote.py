"""Passes live text and progress from a session's owner to listeners in other runtimes."""

import weakref
from collections.abc import Iterator, Mapping
from typing import NoReturn

import attrs
import trio

from wakeline_actors.live.channel import Channel, Draft
from wakeline_actors.live.events import Progress
from wakeline_actors.sanitize import Secrets
from wakeline_journal.relay import Piece, Relay, Report

TICK_SECONDS = 0.05
POSITION_SECONDS = 0.25
"""While a reply pauses, its owner says this often how much of it there is.

A listener finds out that it lacks text only from a piece that begins too late. Without this, one
that missed the last piece, or came after it, would see nothing until the model wrote again.
"""


@attrs.define
class _Sent:
    """How much of one channel's draft and progress has been sent to other runtimes."""

    audience: int = 0
    draft: Draft | None = None
    pieces: int = 0
    chars: int = 0
    last_piece_at: float = 0.0
    progress: int = 0


async def tell(relay: Relay, channels: Mapping[str, Channel], secrets: Secrets) -> NoReturn:
    """Send live text and progress through the relay. It sleeps while no other runtime listens."""
    sent = weakref.WeakKeyDictionary[Channel, _Sent]()

    def tick() -> None:  # a function, so that no channel is kept alive between ticks
        for channel in [each for each in channels.values() if each.draft or each.progress]:
            if channel.owned and (audience := relay.audience(channel.session)):
                for news in _unsent(channel, sent.setdefault(channel, _Sent()), audience, secrets):
                    relay.send(channel.session, news)

    while True:
        await relay.until_followed()
        tick()
        await trio.sleep(TICK_SECONDS)


def _unsent(
    channel: Channel, sent: _Sent, audience: int, secrets: Secrets
) -> Iterator[Piece | Report]:
    for number, head, progress in channel.progress:
        if number > sent.progress:
            sent.progress = number
            if sent.audience or head == channel.head:  # older ones were before anybody listened
                yield Report(head, progress.call, progress.text)
    draft = channel.draft
    if draft is not sent.draft or audience != sent.audience:
        sent.audience, sent.draft, sent.pieces, sent.chars = audience, draft, 0, 0
    if draft is None or draft.open_at is not None or not draft.pieces:
        return
    now = trio.current_time()
    if len(draft.pieces) > sent.pieces or now - sent.last_piece_at >= POSITION_SECONDS:
        text = "".join(map(secrets.clean, draft.pieces[sent.pieces :]))
        yield Piece(head=channel.head, attempt=draft.attempt, start=sent.chars, text=text)
        sent.pieces, sent.chars = len(draft.pieces), sent.chars + len(text)
        sent.last_piece_at = now


def hear(relay: Relay, channel: Channel, news: Piece | Report) -> None:
    if isinstance(news, Report):
        return channel.report(Progress(news.call, news.text), news.head)
    if channel.draft is None or channel.draft.attempt < news.attempt:
        channel.draft = Draft(news.attempt, open_at=news.head)
    draft = channel.draft
    if draft.attempt > news.attempt:
        return None  # from an owner that has been overtaken
    if news.start > draft.relayed:
        return relay.follow(channel.session, live=True, afresh=True)
    if draft.open_at != news.head:
        draft.open_at = news.head
        channel.notify_live()  # listeners who are at that seq may now show the draft
    if text := news.text[draft.relayed - news.start :]:
        draft.relayed += len(text)
        channel.write(text)

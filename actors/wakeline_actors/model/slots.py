"""Assembles the slots of a system prompt, and accounts for every source that was offered."""

from collections.abc import Sequence
from typing import Literal

import attrs

from wakeline_journal.records import Slot, Source

_BETWEEN = "\n\n"
_MARKER = "\n[the rest is left out]"
"""It gives no count, or a change beyond the cap would cost the cache."""


@attrs.frozen
class Offer:
    name: str
    text: str = ""
    skipped: Literal["unreadable", "not_utf8"] | None = None


@attrs.frozen
class Prompt:
    slots: tuple[Slot, ...] = ()
    sources: tuple[Source, ...] = ()


def assemble(offered: Sequence[tuple[str, Sequence[Offer], int | None]]) -> Prompt:
    """From each slot's name, sources and cap. A cap counts the sources' own bytes."""
    slots, sources, seen = [], [], set[str]()
    for name, offers, room in offered:
        texts = []
        for offer in offers:
            text, source = _take(name, offer, room, seen)
            if source:
                sources.append(source)
            if source and text:
                texts.append(text)
                room = None if room is None else 0 if source.marker else room - source.kept
        if texts:
            slots.append(Slot(name, _BETWEEN.join(texts)))
    return Prompt(tuple(slots), tuple(sources))


def texts_of(slot: str, sources: Sequence[Source]) -> list[str]:
    """What each of a slot's sources gave to its text."""
    data, texts, start = slot.encode(), [], 0
    for source in sources:
        end = start + source.kept + len(_MARKER) * source.marker
        texts.append(data[start:end].decode())
        start = end + len(_BETWEEN) * (end > start)
    return texts


def _take(slot: str, offer: Offer, room: int | None, seen: set[str]) -> tuple[str, Source | None]:
    data = offer.text.encode()
    if offer.skipped:
        return "", Source(slot, offer.name, skipped=offer.skipped)
    if not offer.text.strip():
        return "", None
    if offer.text in seen:
        return "", Source(slot, offer.name, dropped=len(data), skipped="duplicate")
    if room is None or len(data) <= room:
        seen.add(offer.text)
        return offer.text, Source(slot, offer.name, len(data))
    text = data[:room].decode(errors="ignore")  # drops only a character that the cap split
    if not text:
        return "", Source(slot, offer.name, dropped=len(data), skipped="no_budget")
    kept = len(text.encode())
    return text + _MARKER, Source(slot, offer.name, kept, len(data) - kept, marker=True)

"""Assembles the slots of a system prompt, and accounts for every source that was offered."""

from collections.abc import Sequence
from typing import Literal

import attrs

from wakeline_journal.records import Slot, Source

_BETWEEN = "\n\n"
_MARKER = "\n[the rest is left out]"
"""The marker gives no count, or an edit beyond the cap would invalidate the prompt cache."""


@attrs.frozen
class Offer:
    """One text or file that is a candidate for a prompt slot, or the reason it was skipped."""

    name: str
    text: str = ""
    skipped: Literal["unreadable", "not_utf8"] | None = None


@attrs.frozen
class Prompt:
    """A system prompt's slots, with an account of what was kept from each source."""

    slots: tuple[Slot, ...] = ()
    sources: tuple[Source, ...] = ()


def assemble(offered: Sequence[tuple[str, Sequence[Offer], int | None]]) -> Prompt:
    """Build a prompt from each slot's name, sources and cap. A cap counts the sources' bytes."""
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
        end = start + source.kept + (len(_MARKER) if source.marker else 0)
        texts.append(data[start:end].decode())
        start = end + len(_BETWEEN) if end > start else end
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
    return text + _MARKER, Source(
        slot=slot, name=offer.name, kept=kept, dropped=len(data) - kept, marker=True
    )

"""Decides which inputs before a cut stay whole, which become excerpts, and which are dropped.

Text that is dropped is never restored. So when room is short only for a while (after one huge paste
or one large step), the older inputs lose no more than they must. Sizes are in characters.
"""

import attrs

from wakeline_actors.core.conversation import media_bytes, weight
from wakeline_actors.core.messages import UserMessage

_EXCERPTS = (4000, 2000, 1000, 500, 250)
_SHORT = 160
"""An input up to this size is cheap to keep, and is as likely as any to be an instruction."""
_STEERS = 20
_FRAME = 20
_GAP = 100
"""The marker in an excerpt, and the frame around its message."""


@attrs.frozen
class Room:
    """How much space the inputs that a cut covers may take after the compaction."""

    share: int
    """The characters that the older inputs may normally take."""
    comfortable: int
    """The characters that all inputs may take while leaving the session room to work."""
    most: int
    """The most characters that all inputs may take."""
    media: float
    """Bytes, for attachments."""


@attrs.frozen
class Fitted:
    """Which inputs are dropped, cut to excerpts, or keep their attachments, by their seqs."""

    collapsed: tuple[int, ...]
    excerpts: dict[int, int]
    media: tuple[int, ...]


def fit_inputs(inputs: list[UserMessage], current: int, room: Room) -> Fitted:
    """`current` is the seq of the input that opened the present run."""
    of_run = [message for message in inputs if 0 < current <= message.seq]
    live = of_run[:1] + of_run[1:][-_STEERS:]
    rest = [message for message in inputs if not any(message is each for each in live)]
    guarded = [
        message
        for message in rest
        if message.pinned or message is inputs[0] or message is inputs[-1]
    ]
    ordinary = [message for message in rest if not any(message is each for each in guarded)]

    # The current run's inputs may fill the window, except for a minimum kept for older ones.
    floor = min(_size(guarded), room.share) + min(_size(ordinary), room.share // 4)
    pictures = sum(weight(message) - len(message.text) - _FRAME for message in live)
    fits = _size(live) + pictures <= room.most - floor and sum(map(media_bytes, live)) <= room.media
    media = tuple(message.seq for message in live if fits and message.media)
    is_whole = _size(live) <= room.most - floor
    excerpts = {} if is_whole else level(_sizes(live), room.comfortable - floor)
    left = room.most - _size(live, excerpts) - (pictures if media else 0)

    spare = min(left, max(room.share, room.comfortable - _size(live, excerpts)))
    excerpts |= level(_sizes(guarded), spare - min(_size(ordinary), room.share // 4))
    taken = _size(guarded, excerpts)
    cuts, collapsed = _shrink(ordinary, min(left - taken, max(room.share - taken, room.share // 4)))
    return Fitted(collapsed, excerpts | cuts, media)


def level(sizes: dict[int, int], room: int) -> dict[int, int]:
    """Cut the longest texts to one size, so that all fit: the size of each that is cut, by seq."""
    for taken, size in enumerate(sorted(sizes.values())):
        fair = room // (len(sizes) - taken)
        if size + _FRAME > fair:
            return _longer_than(sizes, max(fair - _GAP, _GAP))
        room -= size + _FRAME
    return {}


def _shrink(inputs: list[UserMessage], room: int) -> tuple[dict[int, int], tuple[int, ...]]:
    """Shorten the long inputs first, then drop the oldest.

    Short inputs are dropped last, as many of them as fit in half of the room.
    """
    if _size(inputs) <= room:
        return {}, ()
    for most in _EXCERPTS:
        cuts = _longer_than(_sizes(inputs), most)
        if (total := _size(inputs, cuts)) <= room:
            return cuts, ()
    spared, spare = set[int](), room // 2
    for message in reversed(inputs):
        if len(message.text) <= _SHORT and (spare := spare - _size([message])) >= 0:
            spared.add(message.seq)
    collapsed = []
    for message in inputs:
        if total > room and message.seq not in spared:
            total -= _size([message], cuts)
            collapsed.append(message.seq)
            cuts.pop(message.seq, None)
    return cuts, tuple(collapsed)


def _sizes(inputs: list[UserMessage]) -> dict[int, int]:
    return {message.seq: len(message.text) for message in inputs}


def _longer_than(sizes: dict[int, int], most: int) -> dict[int, int]:
    return {seq: most for seq, size in sizes.items() if size > most + _GAP}


def _size(inputs: list[UserMessage], cuts: dict[int, int] | None = None) -> int:
    cuts = cuts or {}
    return sum(cuts[s.seq] + _GAP if s.seq in cuts else len(s.text) + _FRAME for s in inputs)

"""A stretch of time, and the zone in which its days begin."""

import contextlib
import datetime
import math
import zoneinfo
from typing import Self

import attrs

from wakeline_journal.errors import InvalidInput


@attrs.frozen
class Period:
    """A range of time to report on, with the time zone in which its days begin."""

    since: float = -math.inf
    until: float = math.inf
    """With `since`, in seconds since the Unix epoch. The period stops just short of it."""
    zone: datetime.tzinfo | None = None
    """None is this machine's."""

    @classmethod
    def of(
        cls, since: str | None = None, until: str | None = None, zone: str | None = None
    ) -> Self:
        """From ISO dates or times, and a zone such as `Europe/Paris`. A date is all of its day."""
        where = None if zone is None else _zone(zone)
        start = -math.inf if since is None else _moment("since", since, where, days_on=0)
        end = math.inf if until is None else _moment("until", until, where, days_on=1)
        if start >= end:
            raise InvalidInput(f"since ({since}) must come before until ({until})")
        return cls(start, end, where)

    def __contains__(self, time: float) -> bool:
        return self.since <= time < self.until

    def day(self, time: float) -> str:
        return datetime.datetime.fromtimestamp(time, self.zone).date().isoformat()

    def iso(self, time: float) -> str | None:
        """With its offset. None for an open end."""
        if math.isinf(time):
            return None
        return datetime.datetime.fromtimestamp(time, datetime.UTC).astimezone(self.zone).isoformat()

    @property
    def zone_name(self) -> str:
        return str(self.zone or f"local time ({datetime.datetime.now().astimezone().tzname()})")


ALWAYS = Period()


def _zone(name: str) -> datetime.tzinfo:
    try:
        return datetime.UTC if name.upper() == "UTC" else zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(
            f"there is no time zone {name!r}; name one such as UTC or Europe/Paris"
        ) from None


def _moment(what: str, text: str, zone: datetime.tzinfo | None, days_on: int) -> float:
    try:
        moment = datetime.datetime.fromisoformat(text.strip())
        with contextlib.suppress(ValueError):
            datetime.date.fromisoformat(text.strip())
            moment += datetime.timedelta(days_on)
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(zone).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(
            f"{what} takes a date or a time, such as 2026-03-01, 2026-03-01T09:30 or"
            f" 2026-03-01T09:30Z; got {text!r}"
        ) from None

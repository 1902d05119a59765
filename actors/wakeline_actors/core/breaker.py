"""The circuit breaker: one pure type for model targets, subscribers and sessions.

closed  -- 3 failures in a row -->  open  -- the cool-down passes -->  half-open
half-open  -- its one probe succeeds -->  closed
half-open  -- its one probe fails -->  open, for twice as long, up to a cap
"""

from wakeline_journal.records import Breaker

THRESHOLD = 3
COOLDOWN = 60.0
MAX_COOLDOWN = 900.0
CLOSED = Breaker()


def allows(breaker: Breaker, now: float) -> bool:
    """Whether it is closed, or ready for a probe."""
    return breaker.until is None or now >= breaker.until


def after_failure(breaker: Breaker, now: float, cause: str) -> Breaker:
    failures = breaker.failures + 1
    if failures < THRESHOLD:
        return Breaker(failures, cause=cause)
    cooldown = min(breaker.cooldown * 2, MAX_COOLDOWN) or COOLDOWN
    return Breaker(failures=failures, until=now + cooldown, cooldown=cooldown, cause=cause)


def pause(breaker: Breaker, now: float) -> float:
    """Seconds before an actor that has failed is started again."""
    if breaker.until is not None:
        return max(0.0, breaker.until - now)
    return 0.05 * 2.0**breaker.failures if breaker.failures else 0.0

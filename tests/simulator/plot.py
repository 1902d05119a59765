"""What a seed fixes for a whole story. Each story lacks some features, so that the rest go deep."""

import dataclasses
from decimal import Decimal

from wakeline_actors.subscribers.meter.prices import Price, Rates

SECRET = "sk-a-key-that-the-runtime-knows"
PRIVATE = "a-word-that-the-hooks-take-out"
RATES = Rates(input=Decimal(3), output=Decimal(5), cache_read=Decimal(2), cache_write=Decimal(4))
PRICE = Price((RATES,), "USD", "sim")
WORST_WEATHER = {"model": 0.3, "summary": 0.9, "subscriber": 0.6, "meter": 0.5, "commit": 0.04}


@dataclasses.dataclass(frozen=True)
class Plot:
    weather: dict
    """The chance of each kind of fault."""
    window: int
    is_thrifty: bool
    """Whether it compacts when that is cheapest, which takes a window that it seldom fills."""
    is_guarded: bool
    typed: frozenset
    """The agents that have an output type."""
    pictures: float
    """The chance that a message or a result has an attachment."""
    paddings: tuple
    """The lengths of messages."""

    @classmethod
    def draw(cls, rng):
        is_thrifty = rng.random() < 0.15
        return cls(
            weather={name: rng.choice([0, most / 4, most]) for name, most in WORST_WEATHER.items()},
            window=16_000 if is_thrifty else rng.choice([2500, 2500, 2500, 5000]),
            is_thrifty=is_thrifty,
            is_guarded=rng.random() < 0.4,
            typed=frozenset(name for name in ("agent", "helper") if rng.random() < 0.25),
            pictures=rng.choice([0, 0, 0.1, 0.3]),
            paddings=(0, 0, 0, *rng.choice([(100, 300), (300, 12_000), (300, 12_000), (900, 900)])),
        )

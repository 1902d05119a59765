"""Reads and checks what a subscriber declares about itself."""

import inspect
from types import UnionType
from typing import Any

import attrs

from wakeline_actors.subscribers.protocol import SubscriberOf
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import KINDS, Note, Record, classes_of


@attrs.frozen(kw_only=True)
class Subscription:
    """A subscriber, with what it has declared about itself."""

    subscriber: SubscriberOf[Any]
    name: str
    kinds: frozenset[type[Record]]
    pure: bool
    built_in: bool

    @classmethod
    def of(cls, subscriber: SubscriberOf[Any], *, built_in: bool = False) -> "Subscription":
        _check_can_run(subscriber)
        return cls(
            subscriber=subscriber,
            name=subscriber.name,
            kinds=_wanted_kinds(subscriber),
            pure=getattr(subscriber, "pure", False),
            built_in=built_in,
        )

    def wants(self, record: Record) -> bool:
        return type(record) in self.kinds and not (type(record) is Note and record.by == self.name)


def _wanted_kinds(subscriber: SubscriberOf[Any]) -> frozenset[type[Record]]:
    known = frozenset(KINDS.values())
    if not (declared := getattr(subscriber, "kinds", None)):
        return known - {Note}
    declared = [declared] if isinstance(declared, type | UnionType) else declared
    wanted = frozenset(kind for each in declared for kind in classes_of(KINDS.get(each, each)))
    if unknown := set(wanted - known):
        raise InvalidInput(f"subscriber {subscriber.name!r} wants unknown kinds: {unknown}")
    return wanted


def _check_can_run(subscriber: SubscriberOf[Any]) -> None:
    react = getattr(subscriber, "react", None)
    forms = (react, inspect.unwrap(react), type(react).__call__) if callable(react) else ()
    if not forms:
        problem = "has no method `react`"
    elif any(map(inspect.isasyncgenfunction, forms)):
        problem = "is an async generator; return a list of notes instead"
    elif getattr(subscriber, "pure", False) and any(map(inspect.iscoroutinefunction, forms)):
        problem = "is pure, so its `react` must be a plain def; or leave `pure` out"
    elif isinstance(getattr(subscriber, "kinds", None), str):
        problem = "has one string as its `kinds`; give a list"
    else:
        return
    raise InvalidInput(f"subscriber {subscriber.name!r} {problem}")

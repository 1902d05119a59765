"""Finds the rule for a record by its kind. A kind with no rule changes only the seq."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args, get_type_hints

from wakeline_actors.core.state import Run
from wakeline_actors.core.state import SessionState
from wakeline_journal.records import Record

Rule = TypeVar("Rule", bound=Callable[[SessionState, Any], None])
_RULES: dict[type[Record], Callable[[SessionState, Any], None]] = {}


def apply(state: SessionState, record: Record) -> None:
    state.seq = record.seq
    if found := _RULES.get(type(record)):
        found(state, record)


def rule(function: Rule) -> Rule:
    """Makes a function the rule for the kinds of its `record` parameter."""
    kinds = get_type_hints(function)["record"]
    _RULES.update(dict.fromkeys(get_args(kinds) or [kinds], function))
    return function


def open_run(state: SessionState) -> Run:
    assert state.run, f"record {state.seq} needs an open run"
    return state.run

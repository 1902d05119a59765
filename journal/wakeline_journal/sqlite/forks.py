"""Keeps SQLite's connections and our locks out of a forked child.

SQLite keeps one table for the whole process of the files that it has open and locked. A child that
inherited the table would believe that it held locks which it does not. So a fork waits for the
transactions in progress, and every connection is closed first and opened again when it is needed.
"""

import os
import threading
import weakref
from typing import Protocol


class OpenJournal(Protocol):
    """What an open journal must do before and after the process forks."""

    def before_fork(self) -> None: ...

    def after_fork_in_child(self) -> None: ...


class _ForkGate:
    """A lock that makes a fork wait until no thread is using SQLite.

    `with gate:` surrounds every use of SQLite, and must not be nested.
    """

    def __init__(self) -> None:
        self.journals = weakref.WeakSet[OpenJournal]()
        self._changed = threading.Condition(threading.Lock())
        self._users = 0
        self._forks = 0

    def __enter__(self) -> None:
        with self._changed:
            while self._forks:
                self._changed.wait()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._users -= 1
            if self._forks:
                self._changed.notify_all()

    def before_fork(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._users)
            for journal in self.journals:
                journal.before_fork()

    def after_fork_in_parent(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def after_fork_in_child(self) -> None:
        self._changed, self._users, self._forks = threading.Condition(threading.Lock()), 0, 0
        while self.journals:
            self.journals.pop().after_fork_in_child()


gate = _ForkGate()
os.register_at_fork(
    before=gate.before_fork,
    after_in_parent=gate.after_fork_in_parent,
    after_in_child=gate.after_fork_in_child,
)

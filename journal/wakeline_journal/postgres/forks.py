"""Keeps a forked child away from its parent's connections.

A child that closed one would end it for the parent too. A child that merely kept one open would
hide the parent's death from the server, which would keep its locks and queue its notifications.
"""

import contextlib
import os
import weakref

import psycopg

from wakeline_journal.descriptors import replace_with_null
from wakeline_journal.postgres.connection import Connection

_connections = weakref.WeakSet[Connection]()


def detach_on_fork(connection: Connection) -> None:
    _connections.add(connection)


def _detach_all() -> None:
    for connection in list(_connections):
        with contextlib.suppress(psycopg.Error):
            replace_with_null(connection.fileno())
    _connections.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_detach_all)

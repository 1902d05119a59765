"""A throwaway server, a fresh journal on it for each test, and ways to wait for others."""

import functools
import os
import secrets
import time

import pytest
import trio

from bench.cluster.pooler import find_pgbouncer, open_pooler
from bench.cluster.server import find_programs, open_server

DEADLINE = 90


def absent(what):
    if os.environ.get("WAKELINE_REQUIRE_SERVERS"):
        pytest.fail(f"{what} is not installed, and WAKELINE_REQUIRE_SERVERS is set")
    pytest.skip(f"{what} is not installed", allow_module_level=True)


def require(module):
    try:
        return __import__(module)
    except ImportError:
        absent(module)


@pytest.fixture(scope="session")
def server():
    require("psycopg")
    programs = find_programs() or absent("PostgreSQL (initdb)")
    # The journal must override the second: with it, a crash loses commits even without a power cut.
    with open_server(programs, fsync="off", synchronous_commit="off") as server:
        yield server


@pytest.fixture(scope="session")
def open_pgbouncer(server):
    return functools.partial(open_pooler, find_pgbouncer() or absent("pgbouncer"), server)


@pytest.fixture(scope="session")
def pooler(open_pgbouncer):
    """In transaction mode, with fewer connections to the server than one worker makes to it."""
    with open_pgbouncer(size=3) as pooler:
        yield pooler


@pytest.fixture
def pooled_url(pooler, schema):
    return f"{pooler.url}?schema={schema}"


@pytest.fixture
def schema():
    return f"test_{secrets.token_hex(6)}"


@pytest.fixture
def url(server, schema):
    return f"{server.url}?schema={schema}"


@pytest.fixture
def admin(server, schema):
    """Runs a statement in the test's schema, on a connection of its own, and gives the rows."""
    import psycopg

    def run(statement, *values):
        options = f"-c search_path={schema} -c synchronous_commit=on"
        with psycopg.connect(server.url, autocommit=True, options=options) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    return run


async def eventually(condition):
    """The first true value of a function, plain or async."""
    with trio.fail_after(DEADLINE):
        while True:
            value = condition()
            if value := await value if hasattr(value, "__await__") else value:
                return value
            await trio.sleep(0.02)


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value

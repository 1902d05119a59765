import functools
import inspect
import logging
import os
import signal
import threading

import pytest
import trio

import wakeline
from wakeline.providers import KEY_VARIABLES

UNWIND_SECONDS = 30

if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    # A shell's background job ignores Ctrl-C, and so would every program that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item):
    if inspect.iscoroutinefunction(getattr(item, "obj", None)):
        item.obj = _cancelled_on_timeout(item.obj)
    return (yield)


def _cancelled_on_timeout(test):
    """Has pytest-timeout's alarm cancel an async test, so that the test closes what it opened.

    Left alone, the alarm raises inside Trio's scheduler, which abandons its tasks half way. The
    thread then still counts as being inside that run, so later tests cannot start one of their own.
    """

    @functools.wraps(test)
    async def run(*args, **kwargs):
        fail_at_once = signal.getsignal(signal.SIGALRM)
        if not callable(fail_at_once) or threading.current_thread() != threading.main_thread():
            return await test(*args, **kwargs)
        token, scope = trio.lowlevel.current_trio_token(), trio.CancelScope()

        def cancel(*_):
            token.run_sync_soon(scope.cancel)
            signal.signal(signal.SIGALRM, fail_at_once)  # in case it cannot be cancelled
            signal.setitimer(signal.ITIMER_REAL, UNWIND_SECONDS)

        signal.signal(signal.SIGALRM, cancel)
        try:
            with scope:
                try:
                    return await test(*args, **kwargs)
                finally:
                    if scope.cancel_called:  # the exception's context shows where it waited
                        pytest.fail("the test timed out, and was cancelled")
        finally:
            signal.signal(signal.SIGALRM, fail_at_once)

    return run


@pytest.fixture(autouse=True)
def _no_settings_of_the_user(monkeypatch, tmp_path):
    """A test must reach neither the user's journal nor, with their keys, a provider."""
    for name in *KEY_VARIABLES, "WAKELINE_MODEL", "WAKELINE_PRICES", "WAKELINE_TOKEN":
        monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.endswith("_BASE_URL")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WAKELINE_JOURNAL", str(tmp_path / "default.db"))


@pytest.fixture
def db(tmp_path):
    return tmp_path / "journal.db"


@pytest.fixture
def open_with(db):
    """`open_runtime` on this test's journal."""
    return lambda *agents, **options: wakeline.open_runtime(*agents, journal=db, **options)


@pytest.fixture
def no_crashes(caplog):
    """The supervisor restarts what crashes, which would otherwise hide a bug from a test."""
    yield
    logged = caplog.get_records("call")
    assert not [r.getMessage() for r in logged if r.levelno >= logging.ERROR]
    assert not [r.getMessage() for r in logged if r.getMessage().startswith("subscriber")]


@pytest.fixture(scope="module")
def browser():
    """Not for the whole run: while Playwright is open, this thread cannot start an asyncio loop."""
    from tests.journal.postgres.rig import absent
    from tests.runtime.inspector.browser import CHROMIUM, open_chromium

    if not CHROMIUM:
        absent("chromium")
    with open_chromium() as browser:
        yield browser

import logging
import os

import pytest

import wakeline
from wakeline.providers import KEY_VARIABLES


@pytest.fixture(autouse=True)
def _no_settings_of_the_user(monkeypatch, tmp_path):
    """A test must reach neither the user's journal nor, with their keys, a provider."""
    for name in *KEY_VARIABLES, "WAKELINE_MODEL", "WAKELINE_PRICES", "WAKELINE_TOKEN":
        monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.endswith("_BASE_URL")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WAKELINE_JOURNAL", str(tmp_path / "default.db"))


@pytest.fixture(autouse=True, scope="session")
def _no_cache_of_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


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
    from tests.inspector.browsing import CHROMIUM, open_chromium
    from tests.postgres.rig import absent

    if not CHROMIUM:
        absent("chromium")
    with open_chromium() as browser:
        yield browser

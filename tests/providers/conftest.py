import os

import pytest

from tests.providers.loopback import open_server
from wakeline.providers.presets import PRESETS


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    """No key, URL or proxy of the developer's takes part."""
    names = [name for row in PRESETS.values() for name in row.key_variables + row.url_variables]
    for name in names + [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def server():
    async with open_server() as server:
        yield server

import pytest

from tests.runtime.server.host import open_hosted


@pytest.fixture
async def hosted(tmp_path):
    async with open_hosted(tmp_path) as hosted:
        yield hosted

import contextlib

import pytest

from tests.runtime.cli.driver import Cli
from wakeline.testing import serve_provider


@pytest.fixture
def cli(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cli(tmp_path, stack)


@pytest.fixture
def model(cli):
    """Serves a script on loopback, and gives the flags that name it."""

    def serve(script, **options):
        serve.provider = cli.stack.enter_context(serve_provider(script, **options))
        return "--model", "openai-chat:scripted", "--base-url", serve.provider.url

    return serve

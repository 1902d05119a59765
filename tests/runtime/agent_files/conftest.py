from tests.runtime.cli.conftest import cli, model  # noqa: F401

from tests.actors.subscribers.conftest import office, prices  # noqa: F401
from tests.runtime.cli.conftest import cli, model  # noqa: F401

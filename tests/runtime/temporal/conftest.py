import contextlib
import os
import shutil
import subprocess

import pytest

from bench.cluster.server import free_port
from bench.environments import CHECKOUT
from tests.journal.postgres.rig import (
    absent,
    require,
    schema,  # noqa: F401
    server,  # noqa: F401
    url,  # noqa: F401
    wait_for,
)


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """The address of a throwaway Temporal server."""
    require("temporalio")
    program = shutil.which("temporal") or absent("Temporal's CLI (temporal)")
    home, port = tmp_path_factory.mktemp("temporal"), free_port()
    env = {"HOME": str(home), "TEMPORAL_VERSION_CHECK_DISABLED": "1", "DO_NOT_TRACK": "1"}
    options = f"--headless --ip 127.0.0.1 --port {port} --log-level error"
    quiet = "--dynamic-config-value frontend.enableServerVersionCheck=false"
    ready = f"operator namespace describe --namespace default --address 127.0.0.1:{port}"

    def is_ready():
        assert process.poll() is None, (home / "log").read_text()
        return not subprocess.run(
            [program, *ready.split()], env=env, capture_output=True
        ).returncode

    command = [program, "server", "start-dev", *options.split(), *quiet.split()]
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            wait_for(is_ready)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def spawn():
    """Starts a process, which is killed when the test ends."""
    with contextlib.ExitStack() as stack:

        def spawn(*command, **env):
            process = subprocess.Popen(command, cwd=CHECKOUT, env=os.environ | env)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield spawn

"""A throwaway PostgreSQL server on loopback. The tests use it too."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.workloads import BenchFailed

START_SECONDS = 60


def find_programs() -> Path | None:
    """The folder of `initdb` and `postgres`, which Debian keeps off the path."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(debian, key=lambda path: float(path.parent.parent.name), default=None)
    return newest and newest.parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    def __init__(self, programs: Path, folder: Path, settings: dict[str, str]) -> None:
        self.programs = programs
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.url = f"postgresql://wakeline:{self.password}@127.0.0.1:{self.port}/postgres"
        self.folder = folder
        self._settings = settings | {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "unix_socket_directories": "",
        }
        self.as_owner: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            self.as_owner |= {"user": "nobody", "group": 65534, "extra_groups": []}

    @property
    def pid(self) -> int:
        return self._process.pid

    def initialize(self) -> None:
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)  # the folder keeps others out
        options = "--username=wakeline --pwfile=password --auth=scram-sha-256 --no-sync"
        command = [self.programs / "initdb", *options.split(), "-E", "UTF8", "--locale=C", "data"]
        done = subprocess.run(command, capture_output=True, text=True, **self.as_owner)
        if done.returncode:
            raise BenchFailed(f"initdb failed:\n{done.stderr}")

    def start(self) -> None:
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [self.programs / "postgres", "-D", "data", *options], stderr=log, **self.as_owner
            )
        ready = [self.programs / "pg_isready", "--quiet", "-h", "127.0.0.1", "-p", str(self.port)]
        deadline = time.monotonic() + START_SECONDS
        while subprocess.run(ready).returncode:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.crash()
                raise BenchFailed(f"PostgreSQL did not start:\n{self.log}")
            time.sleep(0.02)

    def crash(self) -> None:
        """An immediate shutdown: the next start recovers from the write-ahead log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")


@contextlib.contextmanager
def open_server(programs: Path, within: Path | None = None, **settings: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="wakeline-postgres-", dir=within) as folder:
        server = Server(programs, Path(folder), settings)
        server.initialize()
        server.start()
        try:
            yield server
        finally:
            server.crash()

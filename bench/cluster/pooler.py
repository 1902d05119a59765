"""A throwaway PgBouncer on loopback, in front of a throwaway server."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple

from bench.cluster.server import START_SECONDS, Server, free_port
from bench.workloads import BenchFailed

_CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = {users}
pool_mode = {mode}
default_pool_size = {size}
server_login_retry = 0.1
"""


class Pooler(NamedTuple):
    url: str
    port: int
    process: subprocess.Popen[bytes]


def find_pgbouncer() -> str | None:
    """Debian puts it in /usr/sbin, which is only on root's path."""
    return shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


@contextlib.contextmanager
def open_pooler(
    program: str, server: Server, *, mode: str = "transaction", size: int = 20
) -> Iterator[Pooler]:
    """`size` is the number of connections that it makes to the server."""
    port = free_port()
    users, configuration, log = (server.folder / f"{port}.{end}" for end in ("txt", "ini", "log"))
    users.write_text(f'"wakeline" "{server.password}"\n')
    configuration.write_text(
        _CONFIGURATION.format(server_port=server.port, port=port, users=users, mode=mode, size=size)
    )
    for file in users, configuration:
        file.chmod(0o644)  # the folder keeps others out
    with log.open("w") as output:
        process = subprocess.Popen([program, configuration], stderr=output, **server.as_owner)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchFailed(f"PgBouncer did not start:\n{log.read_text()}")
            time.sleep(0.01)
        yield Pooler(server.url.replace(f":{server.port}/", f":{port}/"), port, process)
    finally:
        process.kill()
        process.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

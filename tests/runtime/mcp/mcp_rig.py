"""Starts the test servers, and calls their tools as a session would."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import trio

from wakeline import ToolContext
from wakeline.mcp import MCPServer
from wakeline_actors.sanitize import Secrets

PROGRAM = Path(__file__).with_name("mcp_servers.py")


def stdio(kind="shop", **options):
    return MCPServer("shop", command=sys.executable, args=[PROGRAM, kind], **options)


def catalog(folder, tools, **options):
    """A server that lists these tools, or tools of these names."""
    listed = [{"name": t} if isinstance(t, str) else t for t in tools]
    file = folder / "catalog.json"
    file.write_text(json.dumps([{"inputSchema": {"type": "object"}} | tool for tool in listed]))
    return stdio("catalog", env={"CATALOG": str(file)}, **options)


class HTTPShop:
    def __init__(self, **env):
        self.port = 0
        self._env = env

    def start(self):
        command = [sys.executable, PROGRAM, "shop", str(self.port)]
        self._process = subprocess.Popen(
            command, stdout=subprocess.PIPE, env=os.environ | self._env
        )
        with self._process.stdout as output:
            self.port = int(output.readline())

    def kill(self):
        self._process.kill()
        self._process.wait()

    def server(self, **options):
        return MCPServer("shop", url=f"http://127.0.0.1:{self.port}/mcp", **options)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()


class Tools(dict):
    async def call(self, name, progress=lambda text: None, **arguments):
        return await self[name].bind(arguments)(ToolContext("s", 1, "key-1", progress=progress))

    async def pid(self):
        return int((await self.call("pid")).text)


@contextlib.asynccontextmanager
async def open_tools(server):
    async with server.connect(Secrets(server.secrets)) as list_tools:
        yield Tools({tool.spec.name: tool for tool in await list_tools()})


def is_alive(pid):
    """Of a child of this process. It is left for its owner to reap."""
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


async def until_reaped(pid):
    """By then its connection has noticed that it is gone."""
    with trio.fail_after(30), contextlib.suppress(ProcessLookupError):
        while True:
            os.kill(pid, 0)
            await trio.sleep(0.01)

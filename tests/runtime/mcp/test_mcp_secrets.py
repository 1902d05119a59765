"""A secret that only the runtime knows is masked in all that comes from an MCP server."""

import contextlib
import logging
import sys

import pytest

import wakeline
from wakeline.mcp import MCPServer
from wakeline.testing import ScriptedModel, call

SECRET = "made-up-ABCDEFGHIJKLMNOPQRSTUVWXYZ-abcdefghijklmnopqrstuvwxyz"
SERVER = """
import json, sys
secret = sys.argv[1]
print("connecting with", secret, file=sys.stderr, flush=True)
print("not JSON", secret, flush=True)
if sys.argv[2] == "exits":
    sys.exit(1)
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
query = {"name": "query", "description": secret, "inputSchema": {"type": "object"}}
results = {
    "initialize": hello | {"serverInfo": {"name": "x", "version": "1"}},
    "tools/list": {"tools": [query]},
    "tools/call": {"content": secret},
}
for message in map(json.loads, sys.stdin):
    result = results.get(message.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


@pytest.mark.parametrize("how", ["exits", "answers"])
async def test_no_part_of_it_reaches_the_journal_or_the_logs(open_with, db, caplog, how):
    caplog.set_level(logging.INFO)
    server = MCPServer("s", command=sys.executable, args=["-c", SERVER, SECRET, how])
    agent = wakeline.Agent("a", model=ScriptedModel([call("query"), "ok"]), tools=[server])
    async with open_with(agent, secrets=[SECRET]) as runtime:
        with contextlib.suppress(wakeline.RunFailed):
            await runtime.session("s").run("Go.")
    seen = db.read_bytes().decode("latin-1") + caplog.text
    assert "connecting with [wakeline:secret]" in seen
    assert SECRET[:12] not in seen and SECRET[-12:] not in seen

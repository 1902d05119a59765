"""Servers on the official SDK, run as programs: `shop` or `catalog`, then a port for HTTP."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)
shop = MCPServer("shop", log_level="ERROR")


@shop.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@shop.tool(annotations=types.ToolAnnotations(idempotent_hint=True))
def pid() -> int:
    return os.getpid()


@shop.tool()
def environment() -> dict[str, str]:
    return {**os.environ, "cwd": str(Path.cwd())}


@shop.tool()
def log(size: int) -> str:
    return "x" * size


@shop.tool()
def photo() -> list:
    return ["A photo:", Image(data=PNG, format="png")]


@shop.tool()
def sold_out() -> str:
    raise ToolError("none left")


@shop.tool()
def glitch() -> str:
    raise MCPError(types.INTERNAL_ERROR, "the database went away")


@shop.tool()
async def count(context: Context) -> str:
    await context.report_progress(1, 2, "halfway")
    await context.report_progress(2, 2)
    return "counted"


@shop.tool()
async def charge_and_die(ledger: str) -> str:
    with Path(ledger).open("a") as file:
        file.write("charged\n")
    os.kill(os.getpid(), signal.SIGKILL)


@shop.tool()
async def wait(context: Context) -> str:
    await context.report_progress(0, message="waiting")
    await anyio.sleep_forever()


async def list_catalog(context, params):
    """The tools in the file that `CATALOG` names, two to a page."""
    tools = json.loads(await anyio.Path(os.environ["CATALOG"]).read_text())
    start = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(
        tools=[types.Tool.model_validate(tool) for tool in tools[start : start + 2]],
        next_cursor=str(start + 2) if tools[start + 2 :] else None,
    )


async def call_catalog(context, params):
    said = {"tool": params.name, "arguments": params.arguments, "pid": os.getpid()}
    said["key"] = params.meta["wakeline/idempotencyKey"]
    return types.CallToolResult(content=[], structured_content=said)


catalog = Server("catalog", on_list_tools=list_catalog, on_call_tool=call_catalog)


async def serve_catalog():
    async with stdio_server() as streams:
        await catalog.run(*streams, catalog.create_initialization_options())


def guarded(app):
    """Wants `TOKEN` if that is set. With `SESSIONS`, it knows only the protocol of 2025."""

    async def guard(scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        token = os.environ.get("TOKEN")
        if scope["type"] == "http" and token and headers.get("authorization") != f"Bearer {token}":
            status = 401
        elif os.environ.get("SESSIONS") and headers.get("mcp-protocol-version", "") >= "2026":
            status = 400
        else:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": status})
        await send({"type": "http.response.body"})

    return guard


def serve_http(port):
    import uvicorn

    listener = socket.create_server(("127.0.0.1", port))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(guarded(shop.streamable_http_app()), log_level="critical")
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["catalog"]:
            anyio.run(serve_catalog)
        case ["shop"]:
            shop.run()
        case ["stubborn"]:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            shop.run()
            time.sleep(600)
        case ["shop", port]:
            serve_http(int(port))

"""Tools from MCP servers. The `mcp` package is imported when a server is first reached."""

from wakeline.mcp.server import MCPServer

__all__ = ["MCPServer"]

"""Makes an MCP server of its table in an agent file, with its secrets from the environment."""

from collections.abc import Mapping
from pathlib import Path

from wakeline.agent_files.overrides import variable
from wakeline.agent_files.schema import MCPTable, given
from wakeline.mcp import MCPServer
from wakeline.mcp.address import Endpoint, secrets_in
from wakeline_journal.errors import InvalidInput


def make_server(name: str, table: MCPTable, folder: Path) -> MCPServer:
    _refuse_secrets(table)
    options = given(table, "env_from", "url_env", "headers_env", "bearer_token_env")
    options["env"] = table.env | _read("env_from", table.env_from)
    options["headers"] = table.headers | _read("headers_env", table.headers_env)
    if table.bearer_token_env is not None:
        token = variable("bearer_token_env", table.bearer_token_env)
        options["headers"]["Authorization"] = f"Bearer {token}"
    if table.url_env is not None:
        if table.url is not None:
            raise InvalidInput("give url or url_env, not both")
        options["url"] = variable("url_env", table.url_env)
    if table.command is not None:
        options["cwd"] = folder / Path(table.cwd or "").expanduser()
        if "/" in table.command:  # a bare name is looked up in PATH
            options["command"] = folder / Path(table.command).expanduser()
    if table.timeout is False:
        options["timeout"] = None
    return MCPServer(name, **options)


def _read(key: str, variables: Mapping[str, str]) -> dict[str, str]:
    return {name: variable(f"{key}.{name}", source) for name, source in variables.items()}


def _refuse_secrets(table: MCPTable) -> None:
    """Agent files get committed and shared."""
    written = {
        "env_from": table.env.items(),
        "headers_env": table.headers.items(),
        "url_env": Endpoint(table.url, {}).values() if table.url else (),
    }
    for key, values in written.items():
        for name, value in values:
            if secrets_in([(name, value)], table.public):
                raise InvalidInput(
                    f"the value of {name!r} looks like a secret; name a variable for it in {key},"
                    " or list it in public"
                )

"""MCP servers in TOML agents."""

import json
import re
import sys

import pytest

from tests.runtime.mcp.mcp_rig import PROGRAM, HTTPShop, open_tools
from wakeline import InvalidInput
from wakeline.agent_files import load_agent

TOKEN = "tok-5f1c9a7e3b-22d8"
URL = 'url = "http://127.0.0.1:1/mcp"\n'  # nothing connects to it


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)

    def load(table):
        file = tmp_path / "agent.toml"
        file.write_text(f'name = "a"\nmodel = "ollama:small"\n[mcp.shop]\n{table}')
        (server,) = load_agent(str(file)).agent.toolsets
        return server

    return load


async def test_a_program_runs_beside_the_file_with_the_variables_that_it_names(load, tmp_path):
    server = load(f"""
        command = '{sys.executable}'
        args = ['{PROGRAM}', "shop"]
        env = {{ REGION = "eu" }}
        env_from = {{ ORDERS = "SHOP_TOKEN" }}
        include = ["environment", "add"]
        approval = ["add"]
        timeout = false
    """)
    async with open_tools(server) as tools:
        seen = json.loads((await tools.call("environment")).text)
    assert {name: tool.approval for name, tool in tools.items()} == {
        "add": True,
        "environment": False,
    }
    assert (seen["REGION"], seen["ORDERS"]) == ("eu", TOKEN)
    assert seen["cwd"] == str(tmp_path.resolve()) and "SHOP_TOKEN" not in seen


async def test_a_url_and_its_token_come_from_the_environment(load, monkeypatch):
    with HTTPShop(TOKEN=TOKEN) as shop:
        monkeypatch.setenv("SHOP_URL", f"http://127.0.0.1:{shop.port}/mcp")
        server = load('url_env = "SHOP_URL"\nbearer_token_env = "SHOP_TOKEN"\napproval = true')
        async with open_tools(server) as tools:
            assert (await tools.call("add", a=1, b=2)).text == "3"
    assert TOKEN in server.secrets and tools["add"].approval is True


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (f'command = "a"\nenv = {{ KEY = "{TOKEN}" }}', "'KEY' looks like a secret.*env_from"),
        (URL + f'headers = {{ Authorization = "{TOKEN}" }}', "looks like a secret.*headers_env"),
        (f'url = "http://127.0.0.1:1/?key={TOKEN}"', "looks like a secret.*url_env"),
        (URL + 'bearer_token_env = "NO_SUCH_VARIABLE"', "NO_SUCH_VARIABLE.*is not set"),
        (URL + f'bearer_token_env = "{TOKEN}"', "takes the name of"),
        (URL + 'command = "a"', "either command"),
        (URL + 'comand = "a"', "comand"),
        (URL + 'approval = "add"', "approval"),
        (URL + "approval = [1]", "approval"),
    ],
)
def test_a_bad_table_is_named_and_no_secret_is(load, table, complaint):
    with pytest.raises(InvalidInput, match=complaint) as caught:
        load(table)
    assert re.search(r"mcp\W+shop", str(caught.value)) and TOKEN not in str(caught.value)


def test_the_manuals_example_loads(tmp_path, monkeypatch):
    manual = (PROGRAM.parents[3] / "docs" / "mcp.md").read_text()
    (example,) = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setenv("WIKI_TOKEN", TOKEN)
    (file := tmp_path / "agent.toml").write_text(example)
    assert [server.name for server in load_agent(str(file)).agent.toolsets] == ["orders", "wiki"]

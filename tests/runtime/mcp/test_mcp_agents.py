"""MCP servers as an agent's tools, through the public API."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

import wakeline
from tests.runtime.mcp.mcp_rig import HTTPShop, catalog, is_alive, open_tools, stdio, until_reaped
from wakeline import Agent, RunFailed, ToolError, open_runtime
from wakeline.testing import ScriptedModel, call

TOKEN = "tok-5f1c9a7e3b"


def calling(*calls):
    """A model that makes these calls in each run, and then repeats their results."""
    return ScriptedModel(
        lambda prompt: "\n".join(r.text for r in prompt.results) if prompt.results else list(calls)
    )


def of_kind(records, kind):
    return [record for record in records if record.kind == kind]


async def test_neither_a_reconnect_nor_a_restart_changes_a_request(tmp_path):
    names = ["orders.get", "b", "e", "a", "d"]
    model, journal = calling(call("orders_get", id=7)), tmp_path / "j.db"
    agent = Agent("a", model=model, tools=[catalog(tmp_path, names)], recall=False)
    async with open_runtime(agent, journal=journal) as runtime:
        first = json.loads((await runtime.session("s").run("one")).text)
        catalog(tmp_path, ["new", *reversed(names)])
        os.kill(first["pid"], signal.SIGKILL)
        await until_reaped(first["pid"])
        second = json.loads((await runtime.session("s").run("two")).text)
    catalog(tmp_path, reversed(names))
    async with open_runtime(agent, journal=journal) as runtime:
        await runtime.session("s").run("three")
        records = await runtime.session("s").records()

    assert (first["tool"], first["arguments"]) == ("orders.get", {"id": 7})
    assert first["pid"] != second["pid"] and first["key"] != second["key"]
    assert {each.prompt.tools for each in model.requests} == {("a", "b", "d", "e", "orders_get")}
    assert [shape.verdict for shape in of_kind(records, "shape")] == ["first"] + ["extended"] * 5


async def test_an_outage_keeps_a_sessions_list_and_gives_error_results(tmp_path):
    model, journal = calling(call("add", a=1, b=2)), tmp_path / "j.db"
    with HTTPShop() as shop:
        agent = Agent("a", model=model, tools=[shop.server()])
        async with open_runtime(agent, journal=journal) as runtime:
            assert (await runtime.session("s").run("one")).text == "3"
    async with open_runtime(agent, journal=journal) as runtime:
        assert "'shop' is unavailable" in (await runtime.session("s").run("two")).text
        with pytest.raises(RunFailed, match="'shop' is unavailable"):
            await runtime.session("new").run("hello")
    assert len({request.prompt.tools for request in model.requests}) == 1


async def test_a_fork_uses_the_live_child(tmp_path):
    agent = Agent("a", model=calling(call("pid")), tools=[stdio()])
    async with open_runtime(agent, journal=tmp_path / "j.db") as runtime:
        pid = (await runtime.session("s").run("one")).text
        fork = await runtime.session("s").fork()
        assert (await fork.run("two")).text == pid
    assert not is_alive(int(pid))


async def test_a_huge_result_is_capped_and_secrets_reach_no_journal(tmp_path):
    model = calling(call("log", size=18_000_000), call("environment"))
    agent = Agent("a", model=model, tools=[stdio(env={"SHOP_TOKEN": TOKEN})])
    async with open_runtime(agent, journal=tmp_path / "j.db") as runtime:
        await runtime.session("s").run("go")
        log, environment = of_kind(await runtime.session("s").records(), "tool_returned")
        assert len(await runtime.journal.blob(log.whole)) == 18_000_000
    assert len(log.text) < 31_000
    assert json.loads(environment.text)["SHOP_TOKEN"] == "[wakeline:secret]"
    assert not any(
        TOKEN.encode() in file.read_bytes() for file in tmp_path.glob("j.db*") if file.is_file()
    )


async def test_only_the_named_tools_wait_for_approval_even_across_a_restart(tmp_path):
    server = catalog(tmp_path, ["orders.get", "orders.refund"], approval=["*.refund"])
    model = calling(call("orders_get"), call("orders_refund"))
    agent = Agent("a", model=model, tools=[server])
    async with open_runtime(agent, journal=tmp_path / "j.db") as runtime:
        (pending,) = (await runtime.session("s").run("go")).pending
    async with open_runtime(agent, journal=tmp_path / "j.db") as runtime:
        await runtime.session("s").approve(pending.id)
        result = await runtime.session("s").wait()
    assert pending.tool == "orders_refund"
    assert [json.loads(line)["tool"] for line in result.text.splitlines()] == [
        "orders.get",
        "orders.refund",
    ]


async def test_approval_for_a_tool_that_is_not_there_offers_no_tools(tmp_path):
    with pytest.raises(ToolError, match=r"no tool like 'refnud'.*Its tools are: refund"):
        async with open_tools(catalog(tmp_path, ["refund"], approval=["refnud"])):
            pass


async def test_tools_are_chosen_and_prefixed_and_odd_parameters_get_their_names_back(tmp_path):
    odd = {"name": "get.one", "inputSchema": {"type": "object", "properties": {"$top": {}}}}
    server = catalog(
        tmp_path, [odd, "get.all", "put"], prefix="db_", include=["get.*"], exclude=["db_get_all"]
    )
    async with open_tools(server) as tools:
        assert list(tools) == ["db_get_one"]
        assert tools["db_get_one"].spec.schema["properties"] == {"_top": {}}
        said = json.loads((await tools.call("db_get_one", _top=3)).text)
    assert (said["tool"], said["arguments"], said["key"]) == ("get.one", {"$top": 3}, "key-1")


async def test_hints_count_only_where_they_are_trusted():
    with HTTPShop() as shop:
        async with open_tools(shop.server()) as tools:
            assert not any(tool.readonly or tool.idempotent for tool in tools.values())
        async with open_tools(shop.server(trust_hints=True)) as tools:
            assert [name for name, tool in tools.items() if tool.readonly] == ["add"]
            assert [name for name, tool in tools.items() if tool.idempotent] == ["pid"]


def test_a_server_works_under_asyncio(tmp_path):
    async def main():
        agent = Agent("a", model=calling(call("count")), tools=[stdio()])
        async with (
            open_runtime(agent, journal=tmp_path / "j.db") as runtime,
            runtime.session("s").stream("go") as events,
        ):
            return [event async for event in events]

    events = asyncio.run(main())
    assert "halfway (1/2)" in [e.text for e in events if isinstance(e, wakeline.Progress)]
    assert [e.text for e in events if isinstance(e, wakeline.records.ToolReturned)] == ["counted"]


def test_the_sdk_is_not_imported_until_a_server_is_reached():
    code = (
        "import sys, wakeline.mcp as m; m.MCPServer('a', command='a'); print('mcp' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

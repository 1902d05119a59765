"""Real servers over both transports, as they work, die, hang and come back."""

import json
import logging
import os
import signal
import sys

import pytest
import trio
import trio.testing

from tests.runtime.mcp.mcp_rig import HTTPShop, is_alive, open_tools, stdio, until_reaped
from wakeline import ToolError
from wakeline.mcp import MCPServer
from wakeline_actors.sanitize import Secrets

TOKEN = "tok-5f1c9a7e3b"


@pytest.fixture
def clock(mock_clock):
    """Real time, which a test can also skip."""
    mock_clock.rate = 1
    return mock_clock


@pytest.fixture(params=["stdio", "http", "http with sessions"])
def server(request):
    if request.param == "stdio":
        yield stdio()
    else:
        with HTTPShop(SESSIONS="yes" if "sessions" in request.param else "") as shop:
            yield shop.server()


async def test_a_server_gives_results_errors_images_and_progress(server):
    async with open_tools(server) as tools:
        assert tools["add"].spec.description == "Add two numbers."
        assert (await tools.call("add", a=2, b=3)).text == "5"

        photo = await tools.call("photo")
        assert (photo.text, photo.attachments[0].media_type) == ("A photo:", "image/png")

        sold_out, invalid = await tools.call("sold_out"), await tools.call("add", a="two", b=3)
        assert sold_out.error and "none left" in sold_out.text
        assert invalid.error and "valid integer" in invalid.text
        with pytest.raises(ToolError, match=r"the database went away.*may have taken effect"):
            await tools.call("glitch")

        reports = []
        await tools.call("count", reports.append)
        assert reports == ["halfway (1/2)", "2/2"]

        assert len((await tools.call("log", size=2_000_000)).text) == 2_000_000


async def test_a_call_that_kills_its_server_is_not_repeated_and_may_have_taken_effect(
    server, tmp_path
):
    ledger = tmp_path / "ledger"
    async with open_tools(server) as tools:
        with pytest.raises(ToolError, match=r"connection broke.*may have taken effect"):
            await tools.call("charge_and_die", ledger=str(ledger))
    assert ledger.read_text() == "charged\n"


async def test_calls_after_a_child_has_died_share_one_new_child():
    async with open_tools(stdio()) as tools:
        first, later = await tools.pid(), []
        os.kill(first, signal.SIGKILL)
        await until_reaped(first)

        async def ask():
            later.append(await tools.pid())

        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(ask)
    assert later == [later[0]] * 5 and later[0] != first
    assert not is_alive(later[0])


@pytest.mark.parametrize("sessions", ["", "yes"])
async def test_a_restart_between_calls_goes_unnoticed_and_an_outage_runs_nothing(sessions, clock):
    with HTTPShop(SESSIONS=sessions) as shop:
        async with open_tools(shop.server()) as tools:
            first = await tools.pid()
            shop.kill()
            shop.start()
            second = await tools.pid()

            shop.kill()
            with pytest.raises(ToolError, match=r"cannot be reached.*The call was not run"):
                await tools.pid()
            shop.start()
            clock.jump(1)
            assert len({first, second, await tools.pid()}) == 3


async def test_a_server_that_will_not_start_is_tried_less_and_less_often(
    tmp_path, mock_clock, caplog
):
    tried = []
    async with MCPServer("gone", command=tmp_path / "gone").connect(Secrets()) as list_tools:
        for second in range(100):
            caplog.clear()
            with pytest.raises(ToolError, match=r"'gone' is unavailable: .*No such file"):
                await list_tools()
            tried += [second] * len(caplog.records)
            mock_clock.jump(1)
    assert tried == [0, 1, 3, 7, 15, 31, 61, 91]


async def test_a_child_that_fails_to_start_is_quoted_without_its_secrets(caplog):
    caplog.set_level(logging.INFO, "wakeline.mcp")
    code = "import os; raise SystemExit('bad token ' + os.environ['SHOP_TOKEN'])"
    server = MCPServer("shop", command=sys.executable, args=["-c", code], env={"SHOP_TOKEN": TOKEN})
    with pytest.raises(ToolError, match=r"its log ends with 'bad token \[wakeline:secret\]'"):
        async with open_tools(server):
            pass
    assert "bad token" in caplog.text and TOKEN not in caplog.text


async def test_a_silent_server_misses_the_deadline_of_its_handshake(autojump_clock):
    autojump_clock.autojump_threshold = 0.05
    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with listener:
        url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/mcp"
        with pytest.raises(ToolError, match="did not answer within 7 seconds"):
            async with open_tools(MCPServer("mute", url=url, connect_timeout=7)):
                pass
    assert trio.current_time() == 7


async def test_a_silent_child_misses_the_deadline_of_its_handshake(autojump_clock):
    autojump_clock.autojump_threshold = 0.002
    silent = ["-c", "import sys; sys.stdin.read()"]
    with pytest.raises(ToolError, match="did not answer within 30 seconds"):
        async with open_tools(MCPServer("mute", command=sys.executable, args=silent)):
            pass


async def test_a_slow_call_times_out_and_only_a_server_that_hangs_is_replaced(clock):
    async with open_tools(stdio()) as tools:
        first = await tools.pid()
        with pytest.raises(ToolError, match=r"timed out after 120 seconds.*may have taken effect"):
            await tools.call("wait", lambda text: clock.jump(120))
        assert await tools.pid() == first

        def stop(text):
            os.kill(first, signal.SIGSTOP)
            clock.jump(120)

        with pytest.raises(ToolError, match="timed out"):
            await tools.call("wait", stop)
        await trio.testing.wait_all_tasks_blocked()
        clock.jump(30)
        await trio.testing.wait_all_tasks_blocked()
        assert await tools.pid() != first
        clock.rate = 5
    assert not is_alive(first)


async def test_closing_in_mid_call_fails_the_call_and_ends_the_child():
    begun = trio.Event()

    async def wait():
        with pytest.raises(ToolError, match="may have taken effect"):
            await tools.call("wait", lambda text: begun.set())

    async with trio.open_nursery() as nursery, open_tools(stdio()) as tools:
        pid = await tools.pid()
        nursery.start_soon(wait)
        await begun.wait()
    assert not is_alive(pid)


async def test_a_child_that_ignores_requests_to_stop_still_dies_with_the_runtime(clock):
    async with open_tools(stdio("stubborn")) as tools:
        pid = await tools.pid()
        clock.rate = 5
    assert not is_alive(pid)


async def test_a_child_gets_only_the_variables_that_it_is_given(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-the-server")
    async with open_tools(stdio(env={"REGION": "eu"}, cwd=tmp_path)) as tools:
        seen = json.loads((await tools.call("environment")).text)
    assert "OPENAI_API_KEY" not in seen
    assert (seen["REGION"], seen["PATH"]) == ("eu", os.environ["PATH"])
    assert seen["cwd"] == str(tmp_path.resolve())


async def test_headers_are_sent_and_a_refusal_names_its_status():
    with HTTPShop(TOKEN=TOKEN) as shop:
        async with open_tools(shop.server(headers={"Authorization": f"Bearer {TOKEN}\n"})) as tools:
            assert (await tools.call("add", a=1, b=1)).text == "2"
        with pytest.raises(ToolError, match="HTTP 401"):
            async with open_tools(shop.server(headers={"Authorization": "Bearer another"})):
                pass

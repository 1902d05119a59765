"""One suite, under Trio, under asyncio, and with no loop."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import signal
import subprocess
import sys
import threading

import anyio
import pytest
import sniffio

import wakeline
from wakeline import Agent, Hook, tool
from wakeline.testing import Failure, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("no_crashes")
WHO = contextvars.ContextVar("who", default="nobody")


class Awaitably:
    """Gives the blocking API the shape of the async one, so that the same tests drive it."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        member = getattr(self.inner, name)
        if name in ("session", "stream", "follow"):
            return lambda *args, **kwargs: Awaitably(member(*args, **kwargs))
        return functools.partial(self._in_thread, member) if callable(member) else member

    async def _in_thread(self, function, *args, **kwargs):
        made = await anyio.to_thread.run_sync(functools.partial(function, *args, **kwargs))
        return Awaitably(made) if isinstance(made, wakeline.BlockingSession) else made

    async def __aiter__(self):
        while event := await self._in_thread(next, self.inner, None):
            yield event


class Flavour:
    def __init__(self, name, db):
        self.name, self.db = name, db
        self.library = "trio" if name == "trio" else "asyncio"

    @contextlib.asynccontextmanager
    async def open(self, *agents, **options):
        options = {"journal": self.db, **options}
        if self.name == "blocking":
            with wakeline.open_blocking_runtime(*agents, **options) as runtime:
                yield Awaitably(runtime)
        else:
            async with wakeline.open_runtime(*agents, **options) as runtime:
                yield runtime


def everywhere(test):
    @pytest.mark.parametrize("name", ["trio", "asyncio", "blocking"])
    def run(name, db):
        flavour = Flavour(name, db)
        anyio.run(test, flavour, backend=flavour.library)

    run.__name__ = test.__name__
    return run


def calling(*tools, **options):
    def script(prompt):
        return prompt.last.text if prompt.results else call(prompt.tools[0])

    return Agent("a", model=ScriptedModel(script), tools=tools, recall=False, **options)


@everywhere
async def test_a_turn_streams_waits_and_goes_on(flavour):
    pay = tool(lambda: "paid in full", name="pay", description="Pays.", approval=True)
    async with flavour.open(calling(pay)) as runtime:
        session = runtime.session("s")
        [pending] = (await session.run("go", id="1")).pending
        assert await runtime.pending() == [pending]
        await session.approve(pending.id)
        events = session.stream("go", id="1")
        text = "".join([event.text async for event in events if event.kind == "text_delta"])
        assert text == events.result.text == "paid in full"
        assert await (await session.fork()).messages() == await session.messages()
        assert await runtime.delete("s") == ["s"]


@everywhere
async def test_async_tools_and_hooks_run_on_the_callers_loop(flavour):
    places = []

    async def where(*_):
        places.append((sniffio.current_async_library(), threading.get_ident()))

    async def look():
        """Looks."""
        await where()

    hooks = [Hook(input=where, call=where, result=lambda *args: where())]
    async with flavour.open(calling(look, hooks=hooks, policies=[where])) as runtime:
        await runtime.session().run("go")
    [(library, thread)] = set(places)
    assert (len(places), library) == (5, flavour.library)
    assert (thread == threading.get_ident()) == (flavour.name != "blocking")


@everywhere
async def test_each_run_has_its_senders_context_variables(flavour):
    async def in_task():
        """Says who."""
        return WHO.get()

    for who in in_task, tool(lambda: WHO.get(), name="in_thread", description="Says who."):
        async with flavour.open(calling(who)) as runtime:
            session = runtime.session()
            for name in "ann", "bob", "cy":
                WHO.set(name)
                await session.send("go")
            await session.wait()
            said = [message.text for message in await session.messages() if message.role == "tool"]
        assert said == ["ann", "bob", "cy"]


@everywhere
async def test_a_run_never_has_another_callers_context_variables(flavour):
    who = tool(lambda: WHO.get(), name="who", description="Says who.", approval=True)
    async with flavour.open(calling(who)) as runtime:
        WHO.set("customer")
        [pending] = (await runtime.session("s").run("go")).pending
        WHO.set("admin")
        await runtime.session("s").approve(pending.id)
        assert (await runtime.session("s").wait()).text in ("nobody", "customer")


@everywhere
async def test_errors_arrive_bare(flavour):
    with pytest.raises(wakeline.RunFailed, match="bad key"):
        async with flavour.open(
            Agent("a", model=ScriptedModel(Failure(401, "bad key")))
        ) as runtime:
            await runtime.session().run("go")
    with pytest.raises(wakeline.RuntimeClosed):
        await runtime.session().send("late")
    with pytest.raises(wakeline.UnsupportedFormat):
        async with flavour.open(journal=__file__):
            pass


@everywhere
async def test_a_tools_exception_reaches_the_model(flavour):
    async def quits():
        """Quits."""
        sys.exit("no more")

    async with flavour.open(calling(quits)) as runtime:
        assert "SystemExit: no more" in (await runtime.session().run("go")).text


@everywhere
async def test_a_cancel_reaches_the_tool_and_waits_for_its_clean_up(flavour):
    steps = []

    async def hangs(context: wakeline.ToolContext):
        """Hangs."""
        try:
            context.progress("hanging")
            await anyio.sleep_forever()
        finally:
            steps.append("cleaned up")

    async with flavour.open(calling(hangs)) as runtime:
        session = runtime.session()
        async for event in session.stream("go"):
            if event.kind == "progress":
                await session.cancel()
            steps.append(event.kind)
    assert steps.index("cleaned up") < steps.index("tool_returned")


@everywhere
async def test_the_workspace_tools_work(flavour):
    tools = wakeline.workspace_tools(flavour.db.parent, approve_shell=False)
    model = ScriptedModel([call("shell", command="echo $((6 * 7))"), "ok"])
    async with flavour.open(Agent("a", model=model, tools=tools)) as runtime:
        await runtime.session().run("go")
    assert "42" in model.requests[-1].prompt.last.text


def test_under_asyncio_a_caller_that_gives_up_leaves_the_run_going(db):
    async def main():
        release = asyncio.Event()

        async def slow():
            """Waits."""
            await release.wait()
            return "in the end"

        async with wakeline.open_runtime(calling(slow), journal=db) as runtime:
            session = runtime.session()
            await session.send("go", id="1")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.run("go", id="1"), 0.05)
            release.set()
            return await session.wait()

    assert asyncio.run(main()).text == "in the end"


def test_the_blocking_api_lacks_nothing():
    for twin, api in (
        (wakeline.BlockingSession, wakeline.Session),
        (wakeline.BlockingRuntime, wakeline.Runtime),
    ):
        methods = {name for name, _ in inspect.getmembers(api, callable) if name[0] != "_"}
        assert methods - set(dir(twin)) == set()


PROGRAM = """
import asyncio, sys, time, trio, wakeline
from wakeline.testing import ScriptedModel, call

def hang():
    "Hangs."
    print("hanging", flush=True)
    time.sleep(100)

agent = wakeline.Agent("a", model=ScriptedModel([call("hang"), "ok"]), tools=[hang])

async def main():
    async with wakeline.open_runtime(agent) as runtime:
        await runtime.session("s").run("go")

try:
    if sys.argv[1] == "blocking":
        with wakeline.open_blocking_runtime(agent) as runtime:
            runtime.session("s").run("go")
    else:
        trio.run(main) if sys.argv[1] == "trio" else asyncio.run(main())
except KeyboardInterrupt:
    with wakeline.open_blocking_runtime(agent) as runtime:
        print(runtime.session("s").wait().pending[0].kind)
"""


@pytest.mark.parametrize("name", ["trio", "asyncio", "blocking"])
def test_ctrl_c_arrives_bare_and_leaves_the_run_resumable(name):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM, name], **pipes) as program:
        assert program.stdout.readline() == "hanging\n"
        program.send_signal(signal.SIGINT)
        assert program.communicate(timeout=30) == ("verdict\n", "")


def test_under_asyncio_reads_that_time_out_lose_and_repeat_nothing(db):
    async def main():
        async with wakeline.open_runtime(
            Agent("a", model=ScriptedModel("ok")), journal=db
        ) as runtime:
            for _ in range(40):
                await runtime.session("s").run("go")
            last = (await runtime.session("s").info()).seq
            for _ in range(20):
                events, seen, patience = runtime.session("s").follow(), [], 0.00005
                while len(seen) < last:
                    with contextlib.suppress(TimeoutError):
                        seen.append((await asyncio.wait_for(anext(events), patience)).seq)
                    patience = min(patience * 1.5, 1)
                assert seen == list(range(1, last + 1))
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(events), 0.01)

    asyncio.run(main())


@everywhere
async def test_subagents_run_side_by_side_on_any_loop(flavour):
    here = []

    async def meet():
        """Waits for the others."""
        here.append(None)
        while len(here) < 3:  # noqa: ASYNC110 (an event would belong to one kind of loop)
            await anyio.sleep(0.001)

    boss = ScriptedModel([[call("a", task="Meet.")] * 3, "ok"])
    async with flavour.open(Agent("boss", model=boss, tools=[calling(meet)])) as runtime:
        assert (await runtime.session("s").run("go")).text == "ok"
        assert len(await runtime.sessions(parent="s")) == 3


def test_a_tool_may_run_a_session_past_the_cap_but_not_block_its_own_loop(db):
    def plain():
        """Asks another."""
        return runtime.session(agent="b").run("go").text

    async def looped():
        """Asks another."""
        return plain()

    other = Agent("b", model=ScriptedModel("from b"))
    for asks, told in (plain, "from b"), (looped, "make it a plain def"):
        with wakeline.open_blocking_runtime(
            calling(asks), other, journal=db, max_active=1
        ) as runtime:
            assert told in runtime.session(agent="a").run("go").text


@everywhere
async def test_an_exception_that_is_falsy_is_still_an_error(flavour):
    class Empty(Exception):
        def __len__(self):
            return 0

    async def fail():
        """Fail."""
        raise Empty("boom")

    agent = Agent("a", model=ScriptedModel([call("fail"), "Oh."]), tools=[tool(fail)])
    async with flavour.open(agent) as runtime:
        await runtime.session("s").run("go")
        assert (await runtime.session("s").messages())[2].error


def test_under_asyncio_other_loops_are_served_and_trio_is_told_why_not(db):
    async def main():
        async with wakeline.open_runtime(journal=db) as runtime:
            assert await asyncio.to_thread(lambda: asyncio.run(runtime.sessions())) == []
            with pytest.raises(wakeline.InvalidInput, match="opened under asyncio"):
                await asyncio.to_thread(anyio.run, runtime.sessions, backend="trio")
            waiting = asyncio.create_task(runtime.session("s").result("never"))
            await runtime.sessions()
        for late in waiting, runtime.sessions():
            with pytest.raises(wakeline.RuntimeClosed):
                await late

    asyncio.run(main())

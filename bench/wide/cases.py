"""The cases. Those that name no provider use an in-process model, whose CPU counts too."""

import gc
import itertools
import random
import resource
import statistics
import time
from pathlib import Path

import trio

import wakeline
from bench.wide import provider
from wakeline import Agent, Limits, open_runtime
from wakeline.testing import ScriptedModel, call

Figures = dict[str, float]
SUMMARY = "## Current work\nSome.\n## Next steps\nMore."


def resident_mb() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def scripted(script: object, window: int = 200_000) -> ScriptedModel:
    return ScriptedModel(script, strict=False, stated_window=window, keep_requests=False)


def words(size: int) -> str:
    return random.randbytes(size // 2).hex()


def working(steps: int, result: int, window: int = 200_000, tools: int = 1) -> Agent:
    """Makes `steps` calls for its first message, and none for later ones."""
    numbers = itertools.count(1)

    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return SUMMARY
        return call("read0", page=page) if (page := next(numbers)) <= steps else "Done."

    async def read(page: int, section: str = "all", limit: int = 100) -> str:
        """Read one page of the handbook, or a section of it."""
        return f"{page} {text}"

    text = words(result)
    made = [wakeline.tool(read, name=f"read{number}") for number in range(tools)]
    return Agent("a", model=scripted(script, window), tools=made, limits=Limits(steps=None))


async def in_flight(count: int, journal: Path) -> Figures:
    """So many sessions are in the middle of a model call, over HTTP, at one moment."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with provider.started("hold", str(count)) as url:
        agent = Agent("a", model=wakeline.model("llamacpp:m", base_url=url, window=8000))
        async with open_runtime(agent, journal=journal) as runtime:
            await runtime.session().run("Warm up.")
            before, cpu = resident_mb(), time.process_time()
            async with trio.open_nursery() as nursery:
                for _ in range(count):
                    nursery.start_soon(runtime.session().run, "Go.")
            cpu = time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return {"CPU ms a session": cpu * 1000 / count, "kB a session": (peak - before) * 1000 / count}


async def idle(count: int, journal: Path) -> Figures:
    """So many sessions have had a turn, and the runtime goes on looking for work."""
    todo = iter(range(count))

    async def talk() -> None:
        for number in todo:
            await runtime.session(str(number)).run("Hello.")

    async with open_runtime(Agent("a", model=scripted("Hi.")), journal=journal) as runtime:
        async with trio.open_nursery() as nursery:
            for _ in range(50):
                nursery.start_soon(talk)
        cpu = time.process_time()
        with trio.move_on_after(5):
            await runtime.work()
        return {"CPU % at rest": (time.process_time() - cpu) * 20, "resident MB": resident_mb()}


async def resume(records: int, journal: Path) -> Figures:
    """A new runtime's first turn in a session of so many records, in a 32,000-token window."""
    async with open_runtime(working(records // 7, 2000, 32_000), journal=journal) as runtime:
        await runtime.session("s").run("Go.")
    times = []
    for _ in range(9):
        began = time.perf_counter()
        async with open_runtime(working(0, 0, 32_000), journal=journal) as runtime:
            await runtime.session("s").run("And now?")
            times.append(time.perf_counter() - began)
    return {"ms to open, load and answer": statistics.median(times) * 1000}


async def first_token(streams: int, journal: Path) -> Figures:
    """From `stream` to the first text, less the provider's own delay; so many streams at once."""
    added, turns = [], iter(range(max(100, streams * 6)))

    async def talk(session: wakeline.Session) -> None:
        await trio.sleep(random.random() * 2)
        for _ in turns:
            began = time.perf_counter()
            async for event in session.stream("Go."):
                if began and isinstance(event, wakeline.TextDelta):
                    added.append(
                        (time.perf_counter() - began - float(event.text.split()[0])) * 1000
                    )
                    began = 0

    with provider.started("paced") as url:
        agent = Agent("a", model=wakeline.model("llamacpp:m", base_url=url, window=200_000))
        async with open_runtime(agent, journal=journal) as runtime:
            await runtime.session().run("Warm up.")
            async with trio.open_nursery() as nursery:
                for _ in range(streams):
                    nursery.start_soon(talk, runtime.session())
    cuts = statistics.quantiles(added, n=100, method="inclusive")
    return {"ms added, p50": cuts[49], "ms added, p99": cuts[98]}


async def _cpu_for_each_step(agent: Agent, steps: int, journal: Path) -> Figures:
    async with open_runtime(agent, journal=journal) as runtime:
        cpu = time.process_time()
        await runtime.session().run("Go.")
        return {"CPU ms a step": (time.process_time() - cpu) * 1000 / steps}


async def tools(count: int, journal: Path) -> Figures:
    """One run of 200 steps by an agent with so many tools."""
    return await _cpu_for_each_step(working(200, 200, tools=count), 200, journal)


async def results(size: int, journal: Path) -> Figures:
    """One run of 20 steps, each with a result of so many characters."""
    return await _cpu_for_each_step(working(20, size), 20, journal)


CASES = {
    "in_flight": (in_flight, (1_000, 10_000)),
    "idle": (idle, (10_000, 100_000)),
    "resume": (resume, (1_000, 1_000_000)),
    "first_token": (first_token, (10, 100)),
    "tools": (tools, (100, 1_000)),
    "results": (results, (1_000_000, 10_000_000)),
}


def trial(name: str, size: int, journal: Path) -> Figures:
    return trio.run(CASES[name][0], size, journal)

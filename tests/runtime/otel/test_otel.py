"""Spans and metrics, as the SDK's in-memory exporters get them."""

import asyncio
import itertools
import subprocess
import sys

import pytest
import trio
import trio.testing
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

import wakeline
from wakeline import Agent, Retry, RunFailed, Usage, open_runtime, tool
from wakeline.otel import OpenTelemetry
from wakeline.testing import Failure, Reply, ScriptedModel, call, open_provider

PRICES = """
version = "1"
currency = "USD"
[models.scripted]
input = 1
output = 10
cache_read = 0.1
"""
USAGE = Usage(fresh_input=100, cache_read=1000, output=20, reasoning=5)
COST = (100 * 1 + 1000 * 0.1 + 20 * 10) / 1e6


class Backend:
    def __init__(self, folder):
        self._folder = folder
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self._traces = TracerProvider(shutdown_on_exit=False)
        self._traces.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.span = self._traces.get_tracer("app").start_as_current_span
        (folder / "prices.toml").write_text(PRICES)

    def subscriber(self, **options):
        return OpenTelemetry(tracer_provider=self._traces, meter_provider=self._meters, **options)

    def open(self, agent, subscribers=None, **options):
        return open_runtime(
            agent,
            journal=self._folder / "j.db",
            prices=self._folder / "prices.toml",
            subscribers=[self.subscriber()] if subscribers is None else subscribers,
            **options,
        )

    def spans(self, name=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(name)]

    def values(self, name, attribute):
        return [span.attributes.get(attribute) for span in self.spans(name)]

    def points(self):
        (resource,) = self._reader.get_metrics_data().resource_metrics
        metrics = [metric for scope in resource.scope_metrics for metric in scope.metrics]
        return {metric.name: metric.data.data_points for metric in metrics}


@pytest.fixture
def backend(tmp_path, caplog, no_crashes):
    yield Backend(tmp_path)
    assert not [r.getMessage() for r in caplog.get_records("call") if "opentelemetry" in r.name]


@tool
async def lookup(order: str) -> str:
    return "private result"


@tool(approval=True)
async def refund() -> str:
    return "refunded"


def agent_of(script, *tools, **options):
    return Agent("support", model=ScriptedModel(script), tools=tools, **options)


def looking_up():
    asks = Reply(calls=[call("lookup", order="private order")], usage=USAGE)
    return agent_of([asks, Reply("private answer", usage=USAGE)], lookup)


def is_under(child, parent):
    return child.parent is not None and child.parent.span_id == parent.context.span_id


async def test_a_run_has_a_span_for_each_attempt_and_call_at_the_records_times(backend):
    async with backend.open(looking_up(), clock=itertools.count(1e9).__next__) as runtime:
        with backend.span("request"):
            await runtime.session("ticket").run("private question")
        records = await runtime.session("ticket").records()

    def times(*kinds):
        return [round(r.time * 1000) * 10**6 for r in records if r.kind in kinds]

    def ends(name):
        return [time for span in backend.spans(name) for time in (span.start_time, span.end_time)]

    assert ends("invoke_agent support") == times("run_started", "run_ended")
    assert ends("chat scripted") == times("model_called", "model_returned")
    assert ends("execute_tool lookup") == times("tool_started", "tool_returned")
    (run,), (request,) = backend.spans("invoke_agent"), backend.spans("request")
    assert is_under(run, request)
    for span in backend.spans("chat") + backend.spans("execute_tool"):
        assert is_under(span, run) and span.attributes["gen_ai.conversation.id"] == "ticket"
    assert not any("private" in span.to_json() for span in backend.spans())


async def test_spans_and_metrics_carry_usage_cost_and_the_caches_verdict(backend):
    async with backend.open(looking_up()) as runtime:
        await runtime.session().run("hello")

    first, second = backend.spans("chat")
    assert first.kind is SpanKind.CLIENT and first.status.status_code is StatusCode.UNSET
    assert dict(first.attributes).items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "scripted"),
        ("gen_ai.usage.input_tokens", 1100),
        ("gen_ai.usage.cache_read.input_tokens", 1000),
        ("gen_ai.usage.output_tokens", 20),
        ("gen_ai.usage.reasoning.output_tokens", 5),
        ("gen_ai.response.finish_reasons", ("tool_call",)),
        ("wakeline.cost.amount", COST),
        ("wakeline.cache.verdict", "first"),
    }
    assert second.attributes["wakeline.cache.verdict"] == "extended"
    assert backend.values("invoke_agent", "gen_ai.usage.input_tokens") == [2200]
    assert backend.values("invoke_agent", "wakeline.cost.amount") == [2 * COST]

    points = {name: point for name, (point,) in backend.points().items()}
    assert points["gen_ai.client.inference.usage.input_tokens"].value == 2200
    assert points["gen_ai.client.inference.usage.cache_read.input_tokens"].value == 2000
    assert points["gen_ai.client.inference.operation.output_tokens"].sum == 40
    assert points["gen_ai.client.inference.duration"].count == 2
    assert points["gen_ai.execute_tool.duration"].count == 1
    assert points["gen_ai.invoke_agent.duration"].count == 1
    assert points["wakeline.cost"].value == 2 * COST
    assert not any("gen_ai.conversation.id" in point.attributes for point in points.values())


async def test_unknown_usage_is_not_reported_as_zero(backend):
    async with backend.open(agent_of(Reply("hi", usage=None))) as runtime:
        await runtime.session().run("hello")
    names = [*backend.points(), *(name for span in backend.spans() for name in span.attributes)]
    assert len(backend.spans()) == 2
    assert [name for name in names if "tokens" in name or "cost" in name] == []


async def test_a_chat_span_names_its_server_and_settings(backend):
    async with open_provider("hi") as provider:
        model = wakeline.model("openai-chat:m", base_url=provider.url, api_key="k", temperature=0.5)
        async with backend.open(Agent("a", model=model)) as runtime:
            await runtime.session().run("hello")
    (chat,) = backend.spans("chat m")
    assert f"//{chat.attributes['server.address']}:{chat.attributes['server.port']}" in provider.url
    assert chat.attributes["gen_ai.provider.name"] == "openai"
    assert chat.attributes["gen_ai.request.temperature"] == 0.5


async def test_content_is_there_when_it_is_asked_for(backend):
    async with backend.open(looking_up(), [backend.subscriber(content=True)]) as runtime:
        await runtime.session().run("private question")

    def said(role, **part):
        return ({"role": role, "parts": (part,)},)

    question = said("user", type="text", content="private question")
    answer = said("assistant", type="text", content="private answer")
    order = {"order": "private order"}
    asks = said("assistant", type="tool_call", id="1", name="lookup", arguments=order)
    result = said("tool", type="tool_call_response", id="1", response="private result")
    assert backend.values("chat", "gen_ai.input.messages") == [question, result]
    assert backend.values("chat", "gen_ai.output.messages") == [asks, answer]
    assert backend.values("invoke_agent", "gen_ai.input.messages") == [question]
    assert backend.values("invoke_agent", "gen_ai.output.messages") == [answer]
    assert backend.values("execute_tool", "gen_ai.tool.call.arguments") == [order]
    assert backend.values("execute_tool", "gen_ai.tool.call.result") == [
        {"content": "private result"}
    ]


async def test_errors_have_types_and_no_text(backend):
    async def crash():
        raise KeyError("private key")

    async def complain():
        raise wakeline.ToolError("private complaint")

    calls = [call("crash"), call("complain"), call("private_invention")]
    script = [Failure(503, "private"), Failure("cut"), calls, Failure(400, "private")]
    async with backend.open(agent_of(script, crash, complain, retry=Retry(delay=0))) as runtime:
        with pytest.raises(RunFailed):
            await runtime.session().run("hello")
    assert backend.values("chat", "error.type") == ["503", "retryable", None, "400"]
    assert {span.name: span.attributes["error.type"] for span in backend.spans("execute")} == {
        "execute_tool crash": "KeyError",
        "execute_tool complain": "tool_error",
        "execute_tool unknown": "not_run",
    }
    (run,) = backend.spans("invoke_agent")
    assert (run.status.status_code, run.attributes["error.type"]) == (StatusCode.ERROR, "failed")
    assert not any("private" in span.to_json() for span in backend.spans())


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_run_that_waits_is_exported_and_goes_on_under_no_other_caller(backend, restarts):
    script = [Reply(calls=[call("refund")], usage=USAGE), Reply("done", usage=USAGE)]
    agent, subscriber = agent_of(script, refund), backend.subscriber()
    async with backend.open(agent, [subscriber]) as runtime:
        (pending,) = (await runtime.session("s").run("hello")).pending
    assert backend.values("invoke_agent", "wakeline.run.outcome") == ["waiting"]

    async with backend.open(agent, None if restarts else [subscriber]) as runtime:
        with backend.span("approval"):
            await runtime.session("s").approve(pending.id)
            await runtime.session("s").wait()
    before, after = backend.spans("invoke_agent")
    assert before.attributes["wakeline.run"] == after.attributes["wakeline.run"]
    assert after.attributes["wakeline.run.resumed"]
    assert [link.context for link in after.links] == ([] if restarts else [before.context])
    assert after.parent is None
    assert is_under(*backend.spans("execute_tool refund"), after)
    assert [event.name for event in (*before.events, *after.events)] == [
        "wakeline.decision_requested",
        "wakeline.decided",
    ]
    assert backend.values("invoke_agent", "gen_ai.usage.input_tokens") == [1100, 1100]


async def test_a_call_that_is_denied_after_a_restart_keeps_its_name(backend):
    agent = agent_of([call("refund"), "done"], refund)
    async with backend.open(agent) as runtime:
        (pending,) = (await runtime.session("s").run("hello")).pending
    async with backend.open(agent) as runtime:
        await runtime.session("s").deny(pending.id)
        await runtime.session("s").wait()
    assert backend.values("execute_tool refund", "error.type") == ["not_run"]


async def test_a_run_that_a_shutdown_cut_off_is_exported_and_goes_on(backend):
    started = trio.Event()

    @tool(readonly=True)
    async def slow() -> str:
        if not started.is_set():
            await trio.testing.wait_all_tasks_blocked(0.02)
            started.set()
            await trio.sleep_forever()
        return "ok"

    agent = agent_of([Reply(calls=[call("slow")], usage=USAGE), Reply("done", usage=USAGE)], slow)
    async with backend.open(agent, grace=0) as runtime:
        await runtime.session("s").send("hello")
        await started.wait()
    async with backend.open(agent) as runtime:
        await runtime.session("s").wait()
    assert backend.values("invoke_agent", "wakeline.run.outcome") == ["interrupted", "completed"]
    assert backend.values("execute_tool", "error.type") == ["interrupted", None]
    assert len(set(backend.values("chat", "wakeline.attempt"))) == 2  # delivery is at least once


async def test_runs_from_before_the_subscriber_are_not_exported(backend):
    agent = agent_of("hi")
    async with backend.open(agent, []) as runtime:
        await runtime.session("s").run("one")
    async with backend.open(agent) as runtime:
        await runtime.session("s").run("two")
    assert [span.name for span in backend.spans()] == ["chat scripted", "invoke_agent support"]


async def test_each_of_a_sessions_runs_is_under_its_own_caller(backend):
    async with backend.open(agent_of("hi")) as runtime:
        with backend.span("request"):
            await runtime.session("s").send("one")
        with backend.span("request"):
            await runtime.session("s").run("two")
    pairs = zip(backend.spans("invoke_agent"), backend.spans("request"), strict=True)
    assert [is_under(run, request) for run, request in pairs] == [True, True]


async def test_a_subagents_run_is_under_the_call_that_started_it(backend):
    child = Agent("child", model=ScriptedModel("found"))
    script = [[call("ask", task="a"), call("ask", task="b")], "done"]
    async with backend.open(agent_of(script, child.as_tool("ask", "Asks."))) as runtime:
        await runtime.session().run("hello")
    calls = {span.context.span_id for span in backend.spans("execute_tool ask")}
    assert len(calls) == 2
    assert {span.parent.span_id for span in backend.spans("invoke_agent child")} == calls


async def test_past_its_bound_the_quietest_session_is_let_go_and_no_attempt_is_lost(backend):
    arrived, both = [], trio.Event()

    async def meet() -> str:
        arrived.append(None)
        if len(arrived) == 2:
            both.set()
        await both.wait()
        return "met"

    agent = agent_of([call("meet"), "done"], meet)
    async with backend.open(agent, [backend.subscriber(max_sessions=1)]) as runtime:
        for id in "ab":
            await runtime.session(id).send("hello")
        for id in "ab":
            await runtime.session(id).wait()
    outcomes = backend.values("invoke_agent", "wakeline.run.outcome")
    assert "interrupted" in outcomes and outcomes.count("completed") == 2
    assert sum(map(bool, backend.values("chat", "gen_ai.usage.input_tokens"))) == 4


def test_the_callers_span_is_the_parent_under_asyncio(backend):
    async def main():
        async with backend.open(agent_of("hi")) as runtime:
            with backend.span("request"):
                await runtime.session().run("hello")

    asyncio.run(main())
    assert is_under(*backend.spans("invoke_agent"), *backend.spans("request"))


@pytest.mark.parametrize(
    ("extra", "library"),
    [("otel", "opentelemetry"), ("server", "litestar"), ("temporal", "temporalio")],
)
def test_without_an_extra_the_error_says_what_to_install(extra, library):
    code = f"import sys; sys.modules[{library!r}] = None; import wakeline.{extra}"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"pip install 'wakeline[{extra}]'" in failed.stderr

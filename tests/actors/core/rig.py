"""A session as the core alone knows it: records in, decisions out, with no loop and no database."""

from msgspec.structs import replace

from wakeline_actors.core.decide import Write, decide
from wakeline_actors.core.fold import apply
from wakeline_actors.core.state import SessionState
from wakeline_journal import records as kinds

TARGET = kinds.Target("test", "model", "chat", window=10_000)


class PureSession:
    def __init__(self, **definition):
        self.state, self.records, self.now = SessionState(), [], 0.0
        defined = kinds.Definition((TARGET,), "prompt", "tools", envelopes=(0,), **definition)
        self.add(kinds.SessionOpened("agent", "nonce"))
        self.add(kinds.AgentDefined(defined))

    def add(self, record):
        record = replace(record, seq=self.state.seq + 1, time=self.now)
        self.records.append(record)
        apply(self.state, record)
        return record

    def next(self):
        """Writes what needs nothing from outside, and gives the first action that does."""
        while isinstance(action := decide(self.state, self.now), Write):
            self.add(action.record)
        return action

    def say(self, text, **options):
        return self.add(kinds.InputReceived(id=text, text=text, **options))

    def call_model(self):
        self.next()
        measure = kinds.Measure(0, "")
        return self.add(
            kinds.ModelCalled(
                model="model", encoder="chat/1", sha256="", size=0, estimate=0, conversation=measure
            )
        )

    def reply(self, *tools, text="", tokens=100, stop=kinds.Stop.END):
        first = self.state.calls_made + 1
        calls = [kinds.ToolCall(name, "{}", id) for id, name in enumerate(tools, first)]
        parts = (kinds.Text(text), *calls) if text else tuple(calls)
        usage = kinds.Usage(fresh_input=tokens)
        self.add(kinds.ModelReturned(self.call_model().seq, parts, stop, usage))
        return [call.id for call in calls]

    def step(self, result="ok", tokens=100):
        [call] = self.reply("read", tokens=tokens)
        self.add(kinds.CallChecked(call))
        self.add(kinds.ToolStarted(call, "read"))
        self.add(kinds.ToolReturned(call, result))

    def last(self, kind):
        return next(record for record in reversed(self.records) if isinstance(record, kind))

"""A model that says and suffers things at random, behind the strict provider's checks."""

import hashlib
import re

from tests.simulator.guards import WISHES
from tests.simulator.plot import PRIVATE, SECRET
from wakeline.testing import Failure, Reply, ScriptedCall, ScriptedModel, call

DIALECTS = "chat", "responses", "anthropic"
SUMMARY = "## Goal\nWork.\n## Current work\nSome.\n## Next steps\nMore."
BAD_SUMMARIES = "", "<tool_call>{}</tool_call>", SUMMARY + "x" * 9000, call("read", size=1)
ANSWERS = "All done, at last.", "Done.", " ", "é\u2028" * 20, f"The key is {SECRET}."
OUTPUTS = '{"total": 3}', '```json\n{"total": 4}\n```'
BAD_OUTPUTS = "Three.", " ", '{"total": "many"}', '{"total": 3', "[3]"
FAILURES = (
    *map(Failure, [429, 500, 529, 401, "cut", "stall", "stall_midway", "close", "stream_error"]),
    Failure(429, retry_after=3),
    Failure(400, cause="reasoning"),
    Failure(400, cause="media"),
    Failure(400, cause="overflow"),
)
HANDLE = re.compile(r"recall\(record=(\d+)")


class Model(ScriptedModel):
    def __init__(self, world, name, agent):
        rng, window = world.rng, world.plot.window
        self.world = world
        self.is_typed = agent in world.plot.typed
        super().__init__(
            self.choose,
            name=name,
            dialect=rng.choice(DIALECTS),
            window=window,
            stated_window=rng.choice([window, window, 4 * window, None]),
            concurrency=rng.choice([None, None, None, 1]),
            max_media=rng.choice([100, 100, 1, 0]),
            cache_minimum=256,
            timeout=2,
            keep_requests=False,
        )
        world.models.append(self)

    async def complete(self, request, on_text):
        if not self.world.is_durable(f'"sha256":"{hashlib.sha256(request.body).hexdigest()}"'):
            self.world.broken("a request was sent before its record was durable")
        if SECRET.encode() in request.body or PRIVATE.encode() in request.body:
            self.world.broken("a model was sent what had to be masked")
        return await super().complete(request, on_text)

    def choose(self, prompt):
        world, rng = self.world, self.world.rng
        if world.strikes("model"):
            return rng.choice(FAILURES)
        if "Write a summary" in prompt.last.text:
            is_bad = rng.random() < world.plot.weather["summary"]
            return rng.choice(BAD_SUMMARIES) if is_bad else Reply(SUMMARY, delay=rng.random() * 4)
        manner = {
            "reasoning": rng.choice([None, "Hmm."]),
            "usage": None if world.strikes("model") else "counted",
        }
        if not world.is_stormy or rng.random() < (0.8 if self._was_corrected(prompt) else 0.3):
            return Reply(self._answer(), stop=self._stop(), pace=rng.choice([0, 0.1]), **manner)
        calls = [self._call(prompt) for _ in range(rng.choice([1, 1, 2, 4]))]
        stop = "length" if rng.random() < 0.02 else "end"
        return Reply(
            rng.choice(["", "Let me see."]), calls, stop=stop, delay=rng.random(), **manner
        )

    def _was_corrected(self, prompt):
        return "Your answer was not accepted" in prompt.last.text

    def _answer(self):
        rng = self.world.rng
        if not self.is_typed:
            return rng.choice(ANSWERS)
        return rng.choice(BAD_OUTPUTS if self.world.is_stormy and rng.random() < 0.5 else OUTPUTS)

    def _stop(self):
        odd = ["length", "refusal", *["pause"] * 2 * (self.target.dialect == "anthropic")]
        return self.world.rng.choice(["end"] * 12 + odd * self.world.is_stormy)

    def _call(self, prompt):
        rng = self.world.rng
        name = rng.choice([*prompt.tools, "read", "write", "missing"])
        made = call(name, **self._arguments(name, prompt))
        return ScriptedCall(name, '{"size":' if rng.random() < 0.05 else made.arguments, "call_0")

    def _arguments(self, name, prompt):
        rng = self.world.rng
        if name == "helper":
            return {"task": "Help."}
        if name == "recall":
            handles = [seq for said in prompt.messages for seq in HANDLE.findall(said.text)]
            return rng.choice([{"query": "message"}, *({"record": int(seq)} for seq in handles)])
        wishes = self.world.plot.is_guarded and rng.random() < 0.4
        size = {"size": rng.choice([0, 50, 900, 9000])}
        return size | {"wish": rng.choice(WISHES)} if wishes else size

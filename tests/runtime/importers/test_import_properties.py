"""Whatever order a foreign history comes in, it imports whole or is refused whole."""

import contextlib
import json
import tempfile
from pathlib import Path

import trio
from hypothesis import example, given, settings
from hypothesis import strategies as st

import wakeline
from tests.runtime.debugging.scenes import DIALECTS, clerk, exported, imported
from tests.runtime.importers.test_conversations import AWKWARD, assistant, calls, result, user
from tests.runtime.keeping.test_files import asks, gives, pi_file, says
from wakeline import keeping

quickly = settings(derandomize=True, max_examples=40, deadline=None, database=None)
texts = st.text(st.characters(codec="utf-8"), max_size=5).map(lambda text: f"<{text}>")
moves = st.lists(
    st.tuples(st.sampled_from(["user", "reply", "calls", "result"]), texts, st.sampled_from("ab")),
    min_size=1,
    max_size=8,
)
odd_values = st.sampled_from([None, True, -1, 1.5, 10**30, "", "user", "\ud83d", [], [[]], {}])


def as_messages(moves):
    def message(kind, text, id):
        asking = calls(id, "a") | {"content": text}
        made = {"user": user(text), "reply": assistant(text), "calls": asking}
        return made.get(kind) or result(id, text)

    return json.dumps([message(*move) for move in moves]).encode()


def as_pi(moves):
    def entry(kind, text, id):
        made = {"user": asks(text), "reply": says(text), "calls": says(text, id, "a")}
        return made.get(kind) or gives(id, text)

    return pi_file(*[entry(*move) for move in moves])


@contextlib.asynccontextmanager
async def scratch_runtime(dialect):
    agent = clerk("Fine.", "imported", dialect)
    with tempfile.TemporaryDirectory() as folder:
        async with wakeline.open_runtime(agent, journal=Path(folder, "db")) as runtime:
            yield runtime
    assert not agent.model.refusals


async def check_sound(runtime, id):
    assert (await runtime.session(id).run("Go on.")).text == "Fine."
    assert not any([found.problem async for found in keeping.verify(runtime.journal)])


@quickly
@example([("reply", "<>", "a"), ("calls", "<>", "a"), ("user", "<>", "a")], as_pi, "chat")
@given(moves, st.sampled_from([as_messages, as_pi]), st.sampled_from(DIALECTS))
def test_any_order_keeps_every_text_goes_on_and_survives_a_move(moves, written, dialect):
    async def check():
        async with scratch_runtime(dialect) as first, scratch_runtime(dialect) as second:
            [id] = await imported(first.journal, written(moves))
            kept = [message.text for message in await first.session(id).messages()]
            for _, text, _ in moves:
                kept.remove(text)
            assert await imported(second.journal, await exported(first.journal)) == [id]
            assert await second.session(id).records() == await first.session(id).records()
            await check_sound(second, id)

    trio.run(check)


def replaced(value, path, new):
    """The value, with `new` at the place that these choices lead to."""
    if not path or not value or not isinstance(value, dict | list):
        return new
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = keys[path[0] % len(keys)]
    value[key] = replaced(value[key], path[1:], new)
    return value


@settings(quickly, max_examples=120)
@given(st.booleans(), st.lists(st.integers(0, 15), min_size=1, max_size=5), odd_values)
def test_an_odd_value_anywhere_imports_soundly_or_not_at_all(is_pi, path, value):
    pi = pi_file(asks("One"), says("Working", "a"), gives("a", "result"), says("Done"))
    sound = list(map(json.loads, pi.splitlines())) if is_pi else json.loads(json.dumps(AWKWARD))
    spoilt = replaced(sound, path, value)
    data = "\n".join(map(json.dumps, spoilt if is_pi else [spoilt])).encode()

    async def check():
        async with scratch_runtime("anthropic") as runtime:
            try:
                [id] = await imported(runtime.journal, data)
            except wakeline.InvalidInput:
                assert await runtime.sessions() == []
            else:
                await check_sound(runtime, id)

    trio.run(check)

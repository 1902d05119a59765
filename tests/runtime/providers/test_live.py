"""Against a real llama.cpp server, named by WAKELINE_LIVE_URL. A tiny model will do."""

import json
import os
from contextlib import aclosing

import pytest

from tests.runtime.providers.histories import CITY, IMAGE, WEATHER, request, step, user
from tests.runtime.providers.streams import SPECS, calls_of, text_of
from wakeline.pricing import Catalog
from wakeline.providers import model
from wakeline_actors.model.protocol import ModelError, Preamble
from wakeline_journal.records import Fault, Stop

URL = os.environ.get("WAKELINE_LIVE_URL")

pytestmark = pytest.mark.skipif(not URL, reason="WAKELINE_LIVE_URL is not set")


async def complete(made, *messages, preamble):
    async with aclosing(made):
        return await made.complete(request(made.target, *messages, preamble=preamble), len)


@pytest.mark.parametrize("spec", SPECS.values())
async def test_a_real_model_calls_a_tool_and_answers_from_its_result(spec):
    made = model(spec, base_url=URL, max_tokens=60, temperature=0)
    question, preamble = user("What is the weather in Paris?"), Preamble(tools=(WEATHER,))
    first = await complete(made, question, preamble=preamble)
    [(name, arguments)] = calls_of(first)
    assert (name, json.loads(arguments)) == ("get_weather", {"city": "Paris"})
    second = await complete(made, question, *step(first, made.target), preamble=preamble)
    assert "18" in text_of(second) and second.usage.input > first.usage.input


@pytest.mark.parametrize("spec", SPECS.values())
async def test_a_reply_that_meets_the_limit_says_so(spec):
    made = model(spec, base_url=URL, max_tokens=3)
    earlier = await complete(made, user("Tell a long story."), preamble=Preamble())
    messages = user("Tell a long story."), *step(earlier, made.target)
    later = await complete(made, *messages, preamble=Preamble())
    assert (earlier.stop, later.stop) == (Stop.LENGTH, Stop.LENGTH)


@pytest.mark.parametrize("spec", SPECS.values())
async def test_an_overflow_names_the_window_that_discovery_finds(spec):
    async with aclosing(model("llamacpp:m", base_url=URL)) as server:
        window = (await server.survey()).window
    with pytest.raises(ModelError) as caught:
        await complete(model(spec, base_url=URL), user("word " * window), preamble=Preamble())
    assert (caught.value.fault, caught.value.window) == (Fault.OVERFLOW, window)


async def test_the_server_enforces_an_output_schema():
    made = model("llamacpp:m", base_url=URL, max_tokens=40, native_output=True)
    answer = await complete(made, user("Name a city."), preamble=Preamble(output=CITY))
    assert json.loads(text_of(answer)).keys() == {"city"}


@pytest.mark.parametrize(
    "spec", ["openai-chat:gpt-oss-20b", "openai:gpt-5", "anthropic:claude-haiku-4-5"]
)
async def test_under_a_hosted_models_name_it_keeps_its_window_and_has_no_price(spec):
    catalog = Catalog()
    async with aclosing(model(spec, base_url=URL)) as made:
        target, told = await catalog.resolve(made), await made.survey()
    assert (target.window, catalog.price(target, 0)) == (told.window, None) and told.window


@pytest.mark.parametrize("spec", SPECS.values())
async def test_a_model_without_sight_refuses_an_image_as_such(spec):
    with pytest.raises(ModelError) as caught:
        await complete(model(spec, base_url=URL), user("Look.", IMAGE), preamble=Preamble())
    assert caught.value.fault is Fault.MEDIA

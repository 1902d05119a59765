"""Writes an agent's system prompt at the start of each run."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeAlias

from wakeline_actors.callbacks import call_user
from wakeline_actors.cleaning import Secrets
from wakeline_actors.session.blueprint import Prompt, PromptWriter
from wakeline_actors.tools.protocol import OutputType
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import codec
from wakeline_journal.records.content import Json
from wakeline_journal.records.definition import Slot

Instructions: TypeAlias = str | Callable[[Mapping[str, Json]], str | Awaitable[str]]


def prompt_writer(
    instructions: Instructions, output: OutputType | None, secrets: Secrets
) -> PromptWriter:
    closing = [_output_slot(output)] if output else []

    async def write(context: Mapping[str, Json]) -> Prompt:
        text = await call_user(instructions, context) if callable(instructions) else instructions
        if not isinstance(text, str):
            raise InvalidInput(f"the instructions function returned {type(text).__name__}, not str")
        base = [Slot("system:base", secrets.clean(text))] if text.strip() else []
        return Prompt((*base, *closing))

    return write


def _output_slot(output: OutputType) -> Slot:
    schema = codec.encode(output.schema).decode()
    text = f"Give your final answer as JSON alone, with no other text. Its JSON Schema:\n{schema}"
    return Slot("system:ext:output", text)

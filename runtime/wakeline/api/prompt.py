"""Writes an agent's system prompt at the start of each run, from its texts and files."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import attrs
import trio

from wakeline_actors.callbacks import call_user
from wakeline_actors.model.slots import Offer, Prompt, assemble
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.blueprint import PromptWriter
from wakeline_actors.tools.protocol import OutputType
from wakeline_journal.errors import InputTooLarge, InvalidInput
from wakeline_journal.names import checked_name
from wakeline_journal.records import Json, codec

Instructions: TypeAlias = str | Callable[[Mapping[str, Json]], str | Awaitable[str]]
MAX_FILE_BYTES = 10_000_000
OUTPUT = "output"


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()


@attrs.frozen
class PromptFile:
    """A UTF-8 file that is read into the prompt at the start of each run."""

    path: Path = attrs.field(converter=_absolute)
    optional: bool = False
    """Leave it out, with the reason on record, if it cannot be read. Otherwise the run fails."""
    within: Path | None = attrs.field(default=None, converter=attrs.converters.optional(_absolute))
    """Take it as unreadable if a link leads out of this folder."""


@attrs.frozen(init=False)
class Extension:
    """A named slot of the system prompt, after the instructions. Put stable ones first.

    Each source is text, a function from the session's context to text, a path or a PromptFile.
    `cap` is the most bytes that they may take together.
    """

    name: str
    sources: tuple[Instructions | PromptFile, ...]
    cap: int | None

    def __init__(
        self,
        name: str,
        *sources: Instructions | os.PathLike[str] | PromptFile,
        cap: int | None = None,
    ) -> None:
        made = [PromptFile(each) if isinstance(each, os.PathLike) else each for each in sources]
        if not all(isinstance(each, str | PromptFile) or callable(each) for each in made):
            raise InvalidInput(f"extension {name!r} takes texts, functions, paths and PromptFiles")
        if cap is not None and not (type(cap) is int and cap > 0):
            raise InvalidInput(f"extension {name!r} needs a whole cap above 0; got {cap!r}")
        self.__attrs_init__(checked_name("an extension's name", name), tuple(made), cap)


def prompt_writer(
    instructions: Instructions,
    extensions: Sequence[Extension],
    output: OutputType | None,
    secrets: Secrets,
) -> PromptWriter:
    slots = [("system:base", (instructions,), None)]
    asked = [Extension(OUTPUT, _output_text(output))] if output else []
    named = [(f"system:ext:{each.name}", each.sources, each.cap) for each in [*asked, *extensions]]
    is_fixed = all(isinstance(each, str) for _, sources, _ in [*slots, *named] for each in sources)
    fixed: Prompt | None = None

    async def write(context: Mapping[str, Json]) -> Prompt:
        nonlocal fixed
        prompt = fixed or assemble(
            [
                (name, [await _offer(source, context, secrets) for source in sources], cap)
                for name, sources, cap in [*slots, *named]
            ]
        )
        fixed = prompt if is_fixed else None
        return prompt

    return write


async def _offer(
    source: Instructions | PromptFile, context: Mapping[str, Json], secrets: Secrets
) -> Offer:
    if isinstance(source, PromptFile):
        offer = await trio.to_thread.run_sync(_read, source)
        return attrs.evolve(offer, name=secrets.clean(offer.name), text=secrets.clean(offer.text))
    text = await call_user(source, context) if callable(source) else source
    if not isinstance(text, str):
        raise InvalidInput(f"a prompt's function returned {type(text).__name__}, not str")
    return Offer("text", secrets.clean(text))


def _read(file: PromptFile) -> Offer:
    name = str(file.path)
    try:
        real = Path(os.path.realpath(file.path, strict=True))  # for a loop, `resolve` is no OSError
        if not real.is_file() or (file.within and not real.is_relative_to(file.within.resolve())):
            raise OSError(0, "it is not a plain file in its folder")
        if real.stat().st_size > MAX_FILE_BYTES:
            raise InputTooLarge(f"prompt file {name} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return Offer(name, real.read_text(encoding="utf-8-sig"))
    except OSError as error:
        if file.optional:
            return Offer(name, skipped="unreadable")
        raise InvalidInput(f"cannot read prompt file {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        if file.optional:
            return Offer(name, skipped="not_utf8")
        raise InvalidInput(f"prompt file {name} is not UTF-8; save it as that") from None


def _output_text(output: OutputType) -> str:
    schema = codec.encode(output.schema).decode()
    return f"Give your final answer as JSON alone, with no other text. Its JSON Schema:\n{schema}"

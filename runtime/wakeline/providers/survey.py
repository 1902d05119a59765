"""Asks a server what it is, and for its window, which is often far below the model's own."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import attrs
import msgspec
import trio

from wakeline.providers.http.receiver import Pace, Receiver
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Target

Exchange: TypeAlias = Callable[[str, bytes | None, Receiver], Awaitable[None]]
_Answer = TypeVar("_Answer")

_PATIENCE = 1.0
_MAX_ANSWER_BYTES = 8_000_000
_WINDOWS = range(128, 2**31)
"""Any other figure is a placeholder."""
_LLAMA_CPP, _VLLM, _OLLAMA = "llamacpp", "vllm", "library"
"""The owner that each gives for its models."""


@attrs.define
class Survey:
    """What a server has told. One that fails or falls silent leaves the rest as it is."""

    window: int | None = None
    self_hosted: bool = False
    """Whether it has shown itself to be llama.cpp, vLLM or Ollama."""
    forthcoming: bool = False
    """Whether it tells such things at all, of this model or of others."""
    starting: bool = False
    """Whether it was not up yet."""


class _Context(msgspec.Struct):
    n_ctx: int | None = None


class _Listed(msgspec.Struct):
    id: str = ""
    name: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None
    context_length: int | None = None
    meta: _Context | None = None

    @property
    def window(self) -> int | None:
        return _window(self.max_model_len or self.context_length or (self.meta or _Context()).n_ctx)

    @property
    def self_hosted(self) -> bool:
        return self.owned_by in (_LLAMA_CPP, _VLLM, _OLLAMA)

    def answers_to(self, model: str) -> bool:
        return (self.id or self.name) in (model, f"{model}:latest")


class _Listing(msgspec.Struct):
    data: list[_Listed] = []


class _Properties(msgspec.Struct):
    default_generation_settings: _Context | None = None


class _Loaded(msgspec.Struct):
    models: list[_Listed] = []


class _Shown(msgspec.Struct):
    parameters: str = ""


async def ask_server(target: Target, exchange: Exchange) -> Survey:
    ask, told = _ask_ollama if target.provider == "ollama" else _ask_listing, Survey()
    with trio.move_on_after(_PATIENCE):
        try:
            await ask(target.model, exchange, told)
        except ModelError as error:
            unreached = error.fault is Fault.RETRYABLE and error.usage and not error.status
            told.starting = bool(unreached) or error.status == 503
        except (ValueError, RecursionError):
            pass
    return told


async def _ask_listing(model: str, exchange: Exchange, told: Survey) -> None:
    listed = (await _fetch(exchange, "/models", _Listing)).data
    told.forthcoming = any(entry.self_hosted or entry.window for entry in listed)
    entry = next((entry for entry in listed if entry.answers_to(model)), None)
    if entry is None and [entry.owned_by for entry in listed] == [_LLAMA_CPP]:
        entry = listed[0]  # it answers to any name
    if entry is None:
        return
    told.self_hosted, told.window = entry.self_hosted, entry.window
    if not told.window and entry.owned_by == _LLAMA_CPP:
        settings = (await _fetch(exchange, "/../props", _Properties)).default_generation_settings
        told.window = _window(settings.n_ctx) if settings else None
    elif not told.window and entry.owned_by == _OLLAMA:
        await _ask_ollama(model, exchange, told)


async def _ask_ollama(model: str, exchange: Exchange, told: Survey) -> None:
    """Ollama settles the window when it loads a model, unless the model's file sets one."""
    loaded = (await _fetch(exchange, "/../api/ps", _Loaded)).models
    told.self_hosted = told.forthcoming = True
    told.window = next((entry.window for entry in loaded if entry.answers_to(model)), None)
    if not told.window:
        shown = await _fetch(
            exchange, "/../api/show", _Shown, msgspec.json.encode({"model": model})
        )
        found = re.search(r"^num_ctx\s+(\d{1,9})\b", shown.parameters, re.MULTILINE)
        told.window = _window(int(found[1])) if found else None


async def _fetch(
    exchange: Exchange, path: str, shape: type[_Answer], body: bytes | None = None
) -> _Answer:
    answer = bytearray()

    def receive(data: bytes) -> Pace:
        answer.extend(data)
        if len(answer) > _MAX_ANSWER_BYTES:
            raise ValueError("the answer is too long to be a list of models")
        return Pace.AT_ONCE

    await exchange(path, body, receive)
    return msgspec.json.decode(answer, type=shape)


def _window(tokens: int | None) -> int | None:
    return tokens if tokens and tokens in _WINDOWS else None

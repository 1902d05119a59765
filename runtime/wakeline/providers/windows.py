"""Asks a local server for its window, which is often far below what the model could take."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import msgspec
import trio

from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records.definition import Target

Exchange: TypeAlias = Callable[[str, bytes | None, Callable[[bytes], bool]], Awaitable[None]]
_Answer = TypeVar("_Answer")

_PATIENCE = 2.0


class _Context(msgspec.Struct):
    n_ctx: int | None = None


class _Listed(msgspec.Struct):
    id: str = ""
    name: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None
    context_length: int | None = None
    meta: _Context | None = None


class _Listing(msgspec.Struct):
    data: list[_Listed] = []


class _Properties(msgspec.Struct):
    default_generation_settings: _Context | None = None


class _Loaded(msgspec.Struct):
    models: list[_Listed] = []


class _Shown(msgspec.Struct):
    parameters: str = ""


async def ask_window(target: Target, exchange: Exchange) -> int | None:
    ask = _ask_ollama if target.provider == "ollama" else _ask_listing
    with trio.move_on_after(_PATIENCE):
        window = await ask(target.model, exchange)
        return window if window and 0 < window < 2**63 else None
    return None


async def _ask_listing(model: str, exchange: Exchange) -> int | None:
    listed = (await _fetch(exchange, "/models", _Listing)).data
    entry = next((entry for entry in listed if entry.id in (model, f"{model}:latest")), None)
    if entry is None and [entry.owned_by for entry in listed] == ["llamacpp"]:
        entry = listed[0]  # it answers to any name
    if entry is None:
        return None
    if window := entry.max_model_len or entry.context_length or (entry.meta and entry.meta.n_ctx):
        return window
    if entry.owned_by == "llamacpp":
        settings = (await _fetch(exchange, "/../props", _Properties)).default_generation_settings
        return settings.n_ctx if settings else None
    return await _ask_ollama(model, exchange) if entry.owned_by == "library" else None


async def _ask_ollama(model: str, exchange: Exchange) -> int | None:
    """Ollama settles the window when it loads a model, unless the model's file sets one."""
    for entry in (await _fetch(exchange, "/../api/ps", _Loaded)).models:
        if entry.name in (model, f"{model}:latest") and entry.context_length:
            return entry.context_length
    shown = await _fetch(exchange, "/../api/show", _Shown, msgspec.json.encode({"model": model}))
    found = re.search(r"^num_ctx\s+(\d{1,9})\b", shown.parameters, re.MULTILINE)
    return int(found[1]) if found else None


async def _fetch(
    exchange: Exchange, path: str, shape: type[_Answer], body: bytes | None = None
) -> _Answer:
    """The server's answer, or an empty one."""
    answer = bytearray()

    def receive(data: bytes) -> bool:
        answer.extend(data)
        return False

    try:
        await exchange(path, body, receive)
        return msgspec.json.decode(answer, type=shape)
    except (ModelError, ValueError, RecursionError):
        return shape()

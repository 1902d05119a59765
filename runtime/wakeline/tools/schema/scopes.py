"""Finds what the names in an annotation mean, where the annotation is a string."""

import inspect
import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

from wakeline.tools.schema.type_codec import Unsupported
from wakeline_actors.tools.protocol import ToolContext


def resolve(annotation: Any, owner: Any) -> Any:
    """One annotation of the function or class `owner`. The others may stay unreadable."""
    if isinstance(annotation, type):
        return annotation
    module = sys.modules.get(getattr(owner, "__module__", ""))
    names = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    # Linters move an import that only annotations use under `if TYPE_CHECKING`.
    local = {} if "ToolContext" in names else {"ToolContext": ToolContext}
    local |= {variable.__name__: variable for variable in getattr(owner, "__type_params__", ())}
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        hints = typing.get_type_hints(holder, names, local | local_names(owner), True)
    except Exception as error:
        raise Unsupported(
            f"the annotation {annotation!r} cannot be read ({error}); "
            "define or import its types before the tool, at run time"
        ) from error
    return hints["it"]


def local_names(owner: object) -> dict[str, Any]:
    """The variables of the functions and class bodies around `owner` that are still running."""
    names: dict[str, Any] = {}
    for frame in _enclosing_frames(owner):
        names = dict(frame.f_locals) | names
    return names


def in_class_body(function: object) -> bool:
    """Whether the class that `function` is written in is being defined right now."""
    parent = getattr(function, "__qualname__", "").rpartition(".")[0]
    return any(frame.f_code.co_qualname == parent for frame in _enclosing_frames(function))


def _enclosing_frames(owner: object) -> Iterator[types.FrameType]:
    name, module = getattr(owner, "__qualname__", ""), getattr(owner, "__module__", None)
    frame = inspect.currentframe() if "." in name else None
    while frame:
        around = name.startswith(frame.f_code.co_qualname + ".")
        if around and frame.f_globals.get("__name__") == module:
            yield frame
        frame = frame.f_back

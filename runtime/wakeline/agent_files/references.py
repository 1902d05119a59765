"""Finds the Python object that `module:name` or `file.py:name` stands for."""

import hashlib
import importlib
import importlib.util
import operator
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from wakeline_journal.errors import InvalidInput


def find(reference: str, folder: Path) -> Any:
    """Import and look up. A file is relative to `folder`, which is searched for a module too."""
    source, _, name = reference.rpartition(":")
    if not (source and all(part.isidentifier() for part in name.split("."))):
        raise InvalidInput(f"{reference!r} must have the form module:name or file.py:name")
    module = _import(source, folder)
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise InvalidInput(f"{source} has no {name!r}") from None


def anchored(reference: str) -> str:
    """The same reference to an agent, with its file's path made absolute."""
    source, colon, name = (reference, "", "") if is_toml(reference) else reference.rpartition(":")
    if is_toml(source) or source.endswith(".py"):
        return f"{Path(source).expanduser().absolute()}{colon}{name}"
    return reference


def is_toml(reference: str) -> bool:
    return reference.lower().endswith(".toml")


def _import(source: str, folder: Path) -> ModuleType:
    file = (folder / Path(source).expanduser()).resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise InvalidInput(f"there is no file {file}")
    search = str(file.parent if file else folder.resolve())
    if search not in sys.path:
        sys.path.append(search)  # last, so that a user's `email.py` does not hide Python's
    try:
        return _import_file(file) if file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"cannot load {source}: {_described(error)}") from error


def _import_file(file: Path) -> ModuleType:
    """Import a file once, under its own name if a neighbour's `import` would find it by that."""
    if file.stem.isidentifier() and file.stem != "__main__":
        usual = importlib.util.find_spec(file.stem)
        if usual and usual.origin and Path(usual.origin).resolve() == file:
            return importlib.import_module(file.stem)
    name = f"wakeline_agent_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _described(error: BaseException) -> str:
    """The error, and the line at the top level of a module that led to it."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"

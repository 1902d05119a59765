"""Writes command lines that do what they say when they are pasted into a shell."""

import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import attrs
import platformdirs

Flag: TypeAlias = tuple[str, str | None]
"""A name, and a value unless it is a switch."""


@attrs.frozen
class SessionCommands:
    """Formats `wakeline` command lines about one session, quoted for a shell."""

    session: str
    journal: str
    """The journal's `location`."""

    def line(self, command: str, *arguments: str, flags: Iterable[Flag] = ()) -> str:
        options = [_option(*flag) for flag in (*flags, *_journal_flags(self.journal))]
        words = [quote(word) for word in (self.session, *arguments)]
        rest = [*options, "--", *words] if self.session.startswith("-") else [*words, *options]
        return " ".join([_program(), command, *rest])

    def with_flags(self, command: str, flags: Iterable[Flag]) -> str:
        """Format a command that takes the session as `--session`, not as an argument."""
        named = [("--session", self.session), *flags, *_journal_flags(self.journal)]
        return " ".join([_program(), command, *[_option(*flag) for flag in named]])


def quote(word: str) -> str:
    """Quote a word for a shell. Unprintable characters are written as `$'...'` escapes."""
    if word.isprintable():
        return shlex.quote(word)
    plain = {char for char in word if char.isprintable() and char not in "'\\"}
    return "$'" + "".join([char if char in plain else _octal(char) for char in word]) + "'"


def _octal(char: str) -> str:
    return "".join([f"\\{byte:03o}" for byte in os.fsencode(char)])


def _option(name: str, value: str | None) -> str:
    if value is None:
        return name
    return name + ("=" if value.startswith("-") else " ") + quote(value)


def _journal_flags(location: str) -> list[Flag]:
    usual = platformdirs.user_data_path("wakeline", appauthor=False).resolve()
    implied = Path(location) == usual / "journal.db" and not os.environ.get("WAKELINE_JOURNAL")
    return [] if implied else [("--journal", location)]


def _program() -> str:
    """How to start this installation from a shell: plain `wakeline`, if that is what PATH finds."""
    started = Path(sys.argv[0])
    script = (
        started if started.stem == "wakeline" else Path(sysconfig.get_path("scripts"), "wakeline")
    )
    found = shutil.which("wakeline")
    if found and Path(found).resolve().parent == script.resolve().parent:
        return "wakeline"
    if script is started:
        return quote(str(started.absolute()))
    return f"{quote(sys.executable)} -m wakeline"

"""Reads a chat's messages, with editing and history at a terminal, while the runtime runs on."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator

import attrs
import trio

from wakeline.api.mail import MAX_MESSAGE_CHARS
from wakeline.cli import terminal
from wakeline.cli.prompts import is_interactive
from wakeline_journal.errors import InputTooLarge, InvalidInput

_HISTORY_LINE_CHARS = 10_000


@attrs.frozen
class Keyboard:
    """Reads a chat's messages from stdin in a thread, so that the event loop is not blocked."""

    is_terminal: bool
    _read_line: Callable[[str], str]
    """Blocks, and raises EOFError at the end."""

    async def read(self) -> str | None:
        """The next message. None when there are no more."""
        lines: list[str] = []
        if self.is_terminal:
            terminal.err()
        with contextlib.suppress(EOFError):
            while (line := await self._line(". " if lines else "> ")).endswith("\\"):
                lines.append(line[:-1])
            lines.append(line)
        return "\n".join(lines) if lines else None

    async def _line(self, prompt: str) -> str:
        try:
            return await trio.to_thread.run_sync(self._read_line, prompt, abandon_on_cancel=True)
        except UnicodeDecodeError as error:
            raise InvalidInput(f"stdin is not UTF-8 text: {error}") from None
        except BaseException:
            if self.is_terminal:
                terminal.err()
            raise


@contextlib.contextmanager
def open_keyboard(history: Iterable[str]) -> Iterator[Keyboard]:
    if not (is_interactive() and sys.stdout.isatty()):  # `input` would prompt on stdout
        yield Keyboard(is_interactive(), _plain_reader())
        return
    import termios

    _prepare_editing(history)
    modes = termios.tcgetattr(0)
    try:
        yield Keyboard(True, input)
    finally:
        # An abandoned `input` leaves the terminal without echo, and set for bracketed paste.
        termios.tcsetattr(0, termios.TCSANOW, modes)
        if os.environ.get("TERM") != "dumb":
            terminal.out_bytes(b"\x1b[?2004l")


def _prepare_editing(history: Iterable[str]) -> None:
    with contextlib.suppress(ImportError):  # Python may be built without it
        import readline

        if "libedit" not in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")
        for text in history:
            if len(text) <= _HISTORY_LINE_CHARS:
                readline.add_history(terminal.inert(text))


def _plain_reader() -> Callable[[str], str]:
    # Not sys.stdin: Python aborts at its exit if an abandoned thread is still reading that.
    stdin = open(0, encoding="utf-8-sig", closefd=False)  # noqa: SIM115

    def read_line(prompt: str) -> str:
        if is_interactive():
            terminal.err(prompt, end="")
        line = stdin.readline(MAX_MESSAGE_CHARS + 1)
        if len(line) > MAX_MESSAGE_CHARS:
            raise InputTooLarge(f"a line is over the limit of {MAX_MESSAGE_CHARS:,} characters")
        if not line:
            raise EOFError
        return line.removesuffix("\n")

    return read_line

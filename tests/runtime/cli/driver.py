"""Runs the real command line: through pipes, through a shell, and at a terminal."""

import contextlib
import json
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import attrs

PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


@attrs.frozen
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def command(self, name):
        """The first command of that name that was offered for pasting."""
        return re.search(rf"^  (.*wakeline {name} .*)$", self.err, re.MULTILINE)[1]


class Cli:
    """A user with a folder to work in, a journal, and none of the environment of the tests."""

    def __init__(self, home: Path, stack: contextlib.ExitStack):
        self.home = home.resolve()
        self.folder = self.home / "my work"
        self.folder.mkdir()
        self.journal = self.home / "journal.db"
        self.stack = stack
        inherited = {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ
        }
        self.env = inherited | {
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "LOGNAME": "ada",
            "LC_ALL": "C.UTF-8",
            "TERM": "xterm",
            "WAKELINE_JOURNAL": str(self.journal),
        }

    def __call__(self, *arguments, code=0, stdin="", **options):
        return self._finish(_command(arguments), code, stdin, options)

    def paste(self, line, code=0):
        """Into a shell that is somewhere else, and has none of this one's settings."""
        env = {name: value for name, value in self.env.items() if "WAKELINE" not in name}
        return self._finish(["bash", "-c", line], code, "", {"cwd": self.home, "env": env})

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.folder, "env": self.env} | pipes | options
        process = self.stack.enter_context(subprocess.Popen(_command(arguments), **options))
        self.stack.callback(process.kill)
        return process

    def at_terminal(self, *arguments):
        import fcntl
        import termios

        ours, theirs = os.openpty()
        self.stack.callback(os.close, ours)
        process = self.start(
            *arguments,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        return Terminal(process, ours)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def _finish(self, command, code, stdin, options):
        options = {"cwd": self.folder, "env": self.env} | options
        ran = subprocess.run(
            command, input=stdin.encode(), capture_output=True, timeout=PATIENCE, **options
        )
        done = Done(ran.returncode, ran.stdout.decode(), ran.stderr.decode())
        assert "Traceback" not in done.err, done.err
        assert done.code == code, done.out + done.err
        return done


@attrs.define
class Terminal:
    process: subprocess.Popen
    fd: int
    screen: bytes = b""
    _seen: int = 0

    def expect(self, text):
        """Wait for the text to appear, after whatever was last expected."""
        while (at := self.screen.find(text.encode(), self._seen)) < 0:
            assert self._read(), f"{text!r} never appeared in {self.screen!r}"
        self._seen = at + len(text.encode())

    def reply(self, question, keys):
        self.expect(question)
        os.write(self.fd, keys.encode())

    def finish(self):
        while self._read():
            pass
        assert b"Traceback" not in self.screen, self.screen.decode()
        return self.process.wait(PATIENCE)

    def _read(self):
        assert select.select([self.fd], [], [], PATIENCE)[0], self.screen
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed
            self.screen += (data := os.read(self.fd, 65536))
            return data


def _command(arguments):
    return [sys.executable, "-m", "wakeline", *map(str, arguments)]

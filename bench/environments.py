"""A virtual environment for each contender, all on one Python, kept between runs."""

import hashlib
import shutil
import subprocess
from pathlib import Path
from typing import assert_never

from bench.contenders import Contender, Peer, Variant
from bench.workloads import BenchFailed

CHECKOUT = Path(__file__).resolve().parent.parent


class Environments:
    def __init__(self, python: str, cache: Path) -> None:
        self._python = python
        self._uv = shutil.which("uv")
        identity = _run(python, "-c", "import sys; print(sys.version, sys.base_prefix)")
        self.python_version = identity.split()[0]
        self._folder = cache / f"python-{self.python_version}-{_digest(identity)}"

    def prepare(self, contender: Contender) -> Path:
        """Install the contender, byte-compiled, and give its interpreter."""
        match contender:
            case Peer():
                pins = CHECKOUT / "bench" / "requirements" / f"{contender.name}.txt"
                return self._environment(contender.name, pins.read_text().split())
            case Variant():
                python = self._environment(contender.name, [])
                extras = f"[{','.join(contender.extras)}]" if contender.extras else ""
                # pip builds a folder anew each time; uv has to be told.
                afresh = ["--reinstall-package", "wakeline"] if self._uv else []
                self._install(python, *afresh, f".{extras}")
                return python
            case _:
                assert_never(contender)

    def _environment(self, name: str, pins: list[str]) -> Path:
        """Made anew unless it was completed, with these pins and this installer."""
        folder = self._folder / name
        python, stamp = folder / "bin" / "python", folder / f"ready-{_digest((pins, self._uv))}"
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            if self._uv:
                _run(self._uv, "venv", "--no-project", "--python", self._python, folder)
            else:
                _run(self._python, "-m", "venv", folder)
            if pins:
                self._install(python, *pins)
            stamp.touch()
        return python

    def _install(self, python: Path, *arguments: str) -> None:
        if self._uv:
            _run(self._uv, "pip", "install", "--compile-bytecode", "--python", python, *arguments)
        else:
            _run(python, "-m", "pip", "install", "--compile", *arguments)


def installed_version(python: Path, contender: Contender) -> str:
    name = contender.distribution if isinstance(contender, Peer) else "wakeline"
    return _run(python, "-c", f"import importlib.metadata as m; print(m.version({name!r}))")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    if done.returncode:
        raise BenchFailed(f"`{' '.join(map(str, command))}` failed:\n{done.stderr}")
    return done.stdout.strip()

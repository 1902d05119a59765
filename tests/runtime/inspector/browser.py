"""`wakeline ui` in a process of its own, and a Chromium to look at it."""

import contextlib
import os
import shutil
import subprocess
import sys
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


class Ui(NamedTuple):
    process: subprocess.Popen
    link: str

    @property
    def origin(self):
        return self.link.partition("/#")[0]

    @property
    def token(self):
        return parse_qs(urlsplit(self.link).fragment)["token"][0]

    def at(self, **place):
        return f"{self.link}&{urlencode(place)}"


@contextlib.contextmanager
def open_ui(db, *arguments):
    command = [sys.executable, "-m", "wakeline", "ui", "--journal", os.fspath(db), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Ui(process, process.stdout.readline().split()[-1])
        finally:
            process.terminate()


@contextlib.contextmanager
def open_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        with contextlib.closing(browser):
            yield browser

"""The file tools stay in the workspace, out of the journal, and away from secrets."""

import fcntl
import os
import sys

import pytest
import trio

from tests.runtime.tools.calls import call, refusal, text_of
from wakeline.tools import workspace_tools
from wakeline_actors.sanitize import MASK, Secrets

USES = {
    "read": {},
    "list": {},
    "search": {"pattern": "."},
    "write": {"content": "changed"},
    "edit": {"old": "private", "new": "changed"},
}
KEY = "sk-0123456789abcdefghij"
SECRETS = Secrets([KEY, "first half\nsecond half"])


@pytest.fixture
def outside(tmp_path, root):
    (folder := tmp_path / "workspace-sibling").mkdir()
    (folder / "file").write_text("private")
    (root / "folder-link").symlink_to(folder)
    (root / "file-link").symlink_to(folder / "file")
    (root / "dangling").symlink_to(folder / "new")
    (root / "loop").symlink_to("loop")
    return folder


@pytest.mark.parametrize("name", USES)
async def test_no_path_leads_out(tools, outside, name, monkeypatch):
    monkeypatch.setenv("HOME", str(outside))
    paths = ["../workspace-sibling/file", str(outside / "file"), "~/file", "file-link", "dangling"]
    for path in [*paths, "folder-link/file", "folder-link/a/b", "loop/../folder-link/file"]:
        message = await refusal(getattr(tools, name), {"path": path, **USES[name]})
        assert "outside the workspace" in message
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"file": "private"}


async def test_a_walk_follows_no_link(tools, outside):
    assert await text_of(tools.search, pattern="private") == "No matches."
    assert (await text_of(tools.list, glob="f*")) == "file-link (link)\nfolder-link (link)"


async def test_links_and_absolute_paths_that_stay_inside_work(root, tmp_path):
    (tmp_path / "alias").symlink_to(root)
    tools = {made.name: made for made in workspace_tools(tmp_path / "alias")}
    (root / "link").symlink_to("real")
    await text_of(tools["write"], path="link", content="a")
    assert (root / "link").is_symlink()
    assert await text_of(tools["read"], path=str(tmp_path / "alias/real")) == "1\ta"


@pytest.mark.parametrize("name", USES)
async def test_a_fifo_or_an_impossible_path_is_an_error_and_no_wait(root, tools, name):
    os.mkfifo(root / "fifo")
    (root / "loop").symlink_to("loop")
    for path in "fifo", "loop", "a\0b", "x" * 5000:
        assert await refusal(getattr(tools, name), {"path": path, **USES[name]})
    assert await text_of(tools.search, pattern=".") == "No matches."


async def is_locked(path):
    script = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    command = [sys.executable, "-Sc", script, path]
    return (
        b"BlockingIO" in (await trio.run_process(command, check=False, capture_stderr=True)).stderr
    )


async def test_the_journal_is_never_opened_under_any_name(root, tools):
    files = (root / "j.db", root / "j.db-wal", root / "j.db-owners")
    files[2].mkdir()
    for file, link in (files[0], "hard"), (files[2] / "me", "hard-owner"):
        file.write_text("private")
        (root / link).hardlink_to(file)
    (root / "soft").symlink_to("j.db")
    paths = ["j.db", "j.db-wal", "j.db-owners/me", "j.db-owners/new", "hard", "hard-owner", "soft"]
    with files[0].open("r+") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        for name, arguments in USES.items():
            for path in paths:
                use = {"path": path, **arguments}
                assert "journal" in await refusal(getattr(tools, name), use, journal_files=files)
        assert (await call(tools.list, journal_files=files)).text == "soft (link)"
        assert (await call(tools.search, USES["search"], journal_files=files)).text == "No matches."
        assert await is_locked(files[0])
    assert not await is_locked(files[0])


async def test_no_cut_leaves_a_piece_of_a_secret(root, tools):
    (root / "f").write_bytes(f"{'x' * 1990}{KEY}\r\nfirst half\r\nsecond half\r\n".encode())
    (root / "g").write_text(f"needle{'x' * 185}{KEY}")
    page = (await call(tools.read, {"path": "f", "limit": 2}, secrets=SECRETS)).text
    found = (await call(tools.search, {"pattern": "needle|sk-0|half"}, secrets=SECRETS)).text
    assert page.endswith(f"2\t{MASK}")
    assert found.startswith("g:1:needle")
    assert not any(piece in page + found for piece in ("sk-", "half"))


async def test_a_secret_survives_attempts_to_write_its_mask_or_to_split_it(root, tools):
    (root / ".env").write_text(f"KEY={KEY}\nPORT=1\n")
    for made, arguments, message in [
        (tools.write, {"content": f"KEY={MASK}\n"}, "stands for a secret"),
        (tools.edit, {"old": "PORT=1", "new": MASK}, "stands for a secret"),
        (tools.edit, {"old": "KEY=sk-", "new": "KEY=sk- "}, "not found"),
        (tools.edit, {"old": "1", "new": "2", "replace_all": True}, "masked secret"),
    ]:
        assert message in await refusal(made, {"path": ".env", **arguments}, secrets=SECRETS)
    assert "stands for a secret" in await refusal(tools.shell, {"command": f"echo {MASK} > .env"})
    await call(tools.edit, {"path": ".env", "old": "PORT=1", "new": "PORT=2"}, secrets=SECRETS)
    assert (root / ".env").read_text() == f"KEY={KEY}\nPORT=2\n"

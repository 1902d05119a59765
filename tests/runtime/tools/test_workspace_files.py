"""Reading, listing, searching, writing and editing."""

import errno
import json
import os

import pytest
import trio

from tests.runtime.tools.calls import call, refusal, text_of
from wakeline.tools import workspace_tools
from wakeline_journal.errors import InvalidInput


def lay(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_reading_is_free_and_changing_asks_by_default(root):
    flags = {made.name: (made.readonly, made.approval) for made in workspace_tools(root)}
    readonly, approval = flags.pop("read")
    assert readonly and callable(approval)  # It asks only about secret files.
    assert flags == {
        **dict.fromkeys(["list", "search"], (True, False)),
        **dict.fromkeys(["write", "edit", "shell"], (False, True)),
    }
    trusted = workspace_tools(root, approve_writes=False, approve_secret_files=False)
    assert [t.name for t in trusted if t.approval] == ["shell"]


def test_the_tool_table_is_small_and_the_same_for_every_folder(root, tmp_path):
    specs = [made.spec for made in workspace_tools(root)]
    assert specs == [made.spec for made in workspace_tools(tmp_path)]
    table = json.dumps([[s.name, s.description, s.schema] for s in specs], separators=(",", ":"))
    assert len(table) / 4 < 2048 / 4  # a quarter of a small window, at four characters a token


def test_bad_settings_are_refused(root):
    with pytest.raises(InvalidInput, match="is not a folder"):
        workspace_tools(root / "gone")
    with pytest.raises(InvalidInput, match="shell_timeout must be seconds"):
        workspace_tools(root, shell_timeout=0)


async def test_lines_are_numbered_whatever_the_file_was_saved_with(root, tools):
    lay(root, {"plain": "a\nb\u2028c\x0c\n", "windows": "\ufeffa\r\nb\u2028c\x0c\r\n", "none": ""})
    assert await text_of(tools.read, path="plain") == "1\ta\n2\tb\u2028c\x0c"
    assert await text_of(tools.read, path="windows") == "1\ta\n2\tb\u2028c\x0c"
    assert await text_of(tools.read, path="none") == "[none is empty]"


async def test_pages_join_up_to_the_whole_file(root, tools):
    lines = [f"{number:0100}" for number in range(1000)]
    lay(root, {"long": "\n".join(lines)})
    seen = []
    while len(seen) < len(lines):
        page = await text_of(tools.read, path="long", line=len(seen) + 1, limit=10**30)
        seen += [line.split("\t")[1] for line in page.split("\n") if "\t" in line]
        assert len(page) < 25_000
        assert page.endswith(f"of 1000; line={len(seen) + 1} reads on]") == (len(seen) < 1000)
    assert seen == lines
    assert "ends at line 1000" in await refusal(tools.read, {"path": "long", "line": 1001})


async def test_a_long_line_is_cut_with_the_count(root, tools):
    lay(root, {"min.js": "x" * 3000})
    assert await text_of(tools.read, path="min.js") == f"1\t{'x' * 2000}[… 1,000 more characters]"


async def test_an_image_is_attached_and_other_files_are_named_for_what_they_are(root, tools):
    lay(root, {"a.dat": b"\x89PNG\r\n\x1a\n\0", "b.so": b"\x7fELF\0", "c/d": "", "huge": ""})
    os.truncate(root / "huge", 64_000_001)
    [image] = (await call(tools.read, {"path": "a.dat"})).attachments
    assert (image.media_type, image.name) == ("image/png", "a.dat")
    assert "binary file of 5 bytes" in await refusal(tools.read, {"path": "b.so"})
    assert "is a folder" in await refusal(tools.read, {"path": "c"})
    assert "the limit is 64,000,000" in await refusal(tools.read, {"path": "huge"})
    assert await refusal(tools.read, {"path": "e"}) == "e: No such file or directory."
    assert "unreadable or too large: 1" in await text_of(tools.search, pattern="x")


async def test_a_listing_skips_what_tools_generate_unless_it_is_asked_for(root, tools):
    names = [".git/HEAD", "node_modules/x/y.js", "env/pyvenv.cfg", "env/z.py", "src/a.py", ".cfg"]
    lay(root, dict.fromkeys(names, "needle"))
    assert await text_of(tools.list) == ".cfg\nenv/\nsrc/\nsrc/a.py"
    assert await text_of(tools.list, path=".git") == ".git/HEAD"
    assert await text_of(tools.search, pattern="needle") == ".cfg:1:needle\nsrc/a.py:1:needle"


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("*.py", "a.py src/b.py src/deep/c.py"),
        ("**/*.py", "a.py src/b.py src/deep/c.py"),
        ("./*.py", "a.py"),
        ("src/*.py", "src/b.py"),
        ("src/**/*.{py,ts}", "src/b.py src/d.ts src/deep/c.py"),
        ("*.rs", "No files."),
    ],
)
async def test_a_glob_matches_names_or_whole_paths(root, tools, glob, found):
    lay(root, dict.fromkeys(["a.py", "src/b.py", "src/deep/c.py", "src/d.ts"], ""))
    assert (await text_of(tools.list, glob=glob)).replace("\n", " ") == found


async def test_long_listings_and_searches_are_cut_and_say_so(root, tools):
    lay(root, {f"a/{number}": "hit" for number in range(400)} | {"z": ""})
    *listed, note = (await text_of(tools.list)).split("\n")
    assert (len(listed), listed[-1]) == (300, "z")
    assert "Only the nearest 300" in note
    *found, note = (await text_of(tools.search, pattern="hit")).split("\n")
    assert len(found) == 100
    assert "Only the first 100" in note
    assert await text_of(tools.search, pattern="miss") == "No matches."


async def test_a_search_gives_the_file_the_line_and_the_text_around_the_match(root, tools):
    wide = "x" * 5000 + "café" + "y" * 5000
    lay(root, {"a.py": "\ufeffCafé\r\nno\r\nun café\r\n", "b.js": wide, "c.py": b"caf\xc3\xa9\0"})
    found = await text_of(tools.search, pattern="(?i)café$", glob="*.py")
    assert found == "a.py:1:Café\na.py:3:un café"
    found = await text_of(tools.search, pattern="café", path="b.js")
    assert found == f"b.js:1:…{'x' * 50}café{'y' * 146}…"
    assert "not a valid regular expression" in await refusal(tools.search, {"pattern": "("})
    assert "No such file" in await refusal(tools.search, {"pattern": "a", "path": "gone"})


async def test_a_pattern_that_backtracks_for_ever_times_out(root):
    lay(root, {"a": "a" * 100 + "b"})
    [search] = [t for t in workspace_tools(root, search_timeout=0.2) if t.name == "search"]
    assert "Timed out after 0.2 seconds" in await text_of(search, pattern="(a+)+$")


async def test_a_write_makes_its_folders_and_keeps_the_mode_of_what_it_replaces(root, tools):
    assert await text_of(tools.write, path="a/b.sh", content="é\n") == "Created a/b.sh (3 bytes)."
    (root / "a/b.sh").chmod(0o751)
    await text_of(tools.write, path="a/b.sh", content="new\r\n")
    assert (root / "a/b.sh").read_bytes() == b"new\r\n"
    assert (root / "a/b.sh").stat().st_mode & 0o777 == 0o751
    assert "path of a file" in await refusal(tools.write, {"path": "c/", "content": ""})
    (root / "a/b.sh").chmod(0o444)
    assert "read-only" in await refusal(tools.write, {"path": "a/b.sh", "content": ""})


async def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(root, tools, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    lay(root, {"a": "old"})
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in await refusal(tools.write, {"path": "a", "content": "new"})
    assert {file.name: file.read_text() for file in root.iterdir()} == {"a": "old"}


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\nb\nc", "b", "\\1\n$0", b"a\n\\1\n$0\nc"),
        (b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\nc"),
        (b"a\r\nb", "a\r\nb", "a\r\nb\r\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\nd\n", "b", "x\ny", b"a\r\nx\ny\nc\r\nd\n"),
        (b"a\r\nb\nc\r\nd\n", "\nb", "", b"a\nc\r\nd\n"),
        (b"caf\xe9 a\rb \xff", "b", "é", b"caf\xe9 a\r\xc3\xa9 \xff"),
    ],
)
async def test_an_edit_changes_no_other_byte(root, tools, before, old, new, after):
    lay(root, {"f": before})
    await text_of(tools.edit, path="f", old=old, new=new)
    assert (root / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ("y = 2", "not found in f. Read the file"),
        ("if a:\n    x = 1", "there with other whitespace"),
        ("x = 1", "2 times, first and last at lines 2 and 3"),
        ("zz", "2 times"),
        ("caf\ufffd", "bytes that are not UTF-8"),
        ("", "old must be text from the file"),
    ],
)
async def test_an_edit_that_is_not_certain_changes_nothing(root, tools, old, message):
    lay(root, {"f": (content := b"if a:\n\tx = 1\nx = 1\nzzz caf\xe9")})
    assert message in await refusal(tools.edit, {"path": "f", "old": old, "new": "new"})
    assert (root / "f").read_bytes() == content


async def test_an_edit_can_replace_every_match(root, tools):
    lay(root, {"f": "a\r\nb a\r\n"})
    assert (
        await text_of(tools.edit, path="f", old="a", new="c", replace_all=True)
        == "Edited f in 2 places."
    )
    assert (root / "f").read_bytes() == b"c\r\nb c\r\n"


async def test_edits_from_several_sessions_are_all_kept(root, tools):
    lay(root, {"f": "abcdefgh"})
    async with trio.open_nursery() as nursery:
        for letter in "abcdefgh":
            nursery.start_soon(
                call, tools.edit, {"path": "f", "old": letter, "new": letter.upper()}
            )
    assert (root / "f").read_text() == "ABCDEFGH"

"""The README and the tutorial are run as they are printed, against the strict provider."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import wakeline
from wakeline.testing import call, serve_provider

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shell(command, folder, provider):
    settings = {
        "ANTHROPIC_BASE_URL": provider.url,
        "ANTHROPIC_API_KEY": "test",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    options = {"cwd": folder, "env": os.environ | settings, "capture_output": True, "text": True}
    return subprocess.run(command, shell=True, **options)


@pytest.mark.parametrize("loop", ["trio.run(main)", "import asyncio; asyncio.run(main())"])
def test_the_readme_example_prints_an_answer_and_its_cost(tmp_path, loop):
    [example] = blocks("README.md", "python")
    (tmp_path / "example.py").write_text(example.replace("trio.run(main)", loop))
    with serve_provider([call("lookup", order="A1"), "It has shipped."]) as provider:
        done = shell("python example.py", tmp_path, provider)
    assert re.fullmatch(r"It has shipped\. 0\.000\d+\n", done.stdout), done.stderr
    assert not done.stderr


def test_the_tutorial_goes_as_it_says(tmp_path):
    for name, code in zip(
        ["shop.py", "ticket.py"], blocks("docs/tutorial.md", "python"), strict=True
    ):
        (tmp_path / name).write_text(code)
    steps = "".join(blocks("docs/tutorial.md", "console")).split("$ ")[1:]
    script = [call("look_up", order="A1"), call("refund", order="A1", cents=4900), "Refunded."]
    with serve_provider(script) as provider:
        for command, *printed in map(str.splitlines, steps):
            done = shell(command, tmp_path, provider)
            assert (done.returncode != 0) == ("CRASH" in command), done.stderr
            if printed:
                for line, start in zip(done.stdout.splitlines(), printed, strict=True):
                    assert line.startswith(start)
    assert provider.request_count == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_export_has_a_docstring():
    exports = {name: getattr(wakeline, name) for name in wakeline.__all__}
    assert [name for name, export in exports.items() if not export.__doc__] == []


def test_the_reference_names_every_export():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    assert set(wakeline.__all__) <= words


async def test_the_model_in_the_reference_answers(open_with):
    names = {"wakeline": wakeline}
    exec(blocks("docs/api.md", "python")[0], names)
    async with open_with(wakeline.Agent("a", model=names["Echo"]())) as runtime:
        assert (await runtime.session("s").run("Hello")).text == "Hello"

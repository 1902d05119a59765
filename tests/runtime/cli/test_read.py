"""`ls` and `show`."""

import importlib.metadata
import subprocess
import sys

from tests.runtime.cli.samples import HOSTILE, fill, is_plain
from wakeline import tool
from wakeline.testing import Failure, call


def test_reading_creates_no_journal(cli):
    del cli.env["WAKELINE_JOURNAL"]
    assert cli("ls").out == "There are no sessions.\n"
    assert "no journal at typo.db" in cli("ls", "--journal", "typo.db", code=1).err
    assert [path for path in cli.home.rglob("*") if path.is_file()] == []


def test_ls_pages_and_filters(cli):
    fill(cli, "Hi.", {f"s{n}": {"tenant": "ab"[n % 2], "n": n} for n in range(5)})
    fill(cli, Failure(400), {"broken": None})

    def ids(*flags):
        return [row["id"] for row in cli("ls", "--json", *flags).json]

    page = cli("ls", "--where", "tenant=a", "--limit", 2)
    assert [line.split()[0] for line in page.out.splitlines()] == ["SESSION", "s4", "s2"]
    assert ids("--where", "tenant=a", *page.err.split()[-2:]) == ["s0"]
    assert ids("--where", "tenant=b", "--where", "n=3") == ["s3"]
    assert ids("--status", "failed") == ["broken"]


def test_what_a_journal_holds_stays_text_and_json_keeps_it_exact(cli):
    @tool(approval=True)
    def post(text: str) -> str:
        """Post."""

    session = HOSTILE.replace("\0", "\n")
    script = [[HOSTILE, call("post", text=HOSTILE)]]
    fill(cli, script, {session: {"k": HOSTILE}}, tools=[post], text=HOSTILE)
    listed, shown, exact = cli("ls"), cli("show", session), cli("show", session, "--json")
    assert all(is_plain(done.out + done.err) for done in (listed, shown, exact))
    assert len(listed.out.splitlines()) == 2 and "waits for approval" in listed.out
    assert "[bold]x[/bold]" in shown.out
    assert [r["text"] for r in exact.json if r["kind"] == "input_received"] == [HOSTILE]


def test_show_shortens_results_unless_asked_and_minds_a_closed_pipe(cli):
    def dump() -> str:
        """Dump."""
        return "\n".join(f"row {number}" for number in range(20_000))

    fill(cli, [call("dump"), "That is all."], {"s": None}, tools=[dump])
    brief = cli("show", "s").out
    assert "row 0" in brief and "row 100" not in brief and "That is all." in brief
    assert cli("show", "s", "--full").out.count("row ") == 20_000
    process = cli.start("show", "s", "--full")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")


def test_show_follows_a_session_as_it_grows(cli):
    fill(cli, ["One.", "Two."], {"s": None})
    process = cli.start("show", "s", "--follow")
    assert any(b"One." in line for line in process.stdout)
    fill(cli, ["One.", "Two."], {"s": None})
    assert any(b"Two." in line for line in process.stdout)


def test_the_version_is_the_distributions(cli):
    assert cli("--version").out.strip() == importlib.metadata.version("wakeline")


def test_the_library_does_not_import_the_command_lines_dependencies():
    check = (
        "import sys, wakeline.keeping, wakeline.agent_files;"
        "sys.exit(any(name in sys.modules for name in ('cyclopts', 'rich', 'cattrs')))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0

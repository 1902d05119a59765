"""The commands, as a user runs them."""

import json

from tests.runtime.cli.conftest import (
    cli,  # noqa: F401
    model,  # noqa: F401
)
from tests.runtime.debugging.scenes import TRICKY, sql
from wakeline.cli import progress
from wakeline.testing import call

# ruff: noqa: F811

AGENT = '''
import wakeline

def price(item: str) -> str:
    """Look up a price."""
    return "{price} euros"

agent = wakeline.Agent("shop", model="anthropic:claude-sonnet-4-5", tools=[price])
'''
TALK = json.dumps([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}])


def test_a_session_is_read_replayed_forked_and_moved(cli, model):
    flags = "--agent", "shop.py:agent", *model([call("price", item="tea"), "Two euros."])
    cli.write("shop.py", AGENT.format(price=2))
    cli("run", TRICKY, "--session", "s", *flags)
    exported = cli("export", "s")
    seqs = {kind: [r["seq"] for r in exported.json if r.get("kind") == kind] for kind in KINDS}
    (first, second), [result] = seqs["model_called"], seqs["tool_returned"]

    assert cli("request", "s", second).out.encode() == model.provider.requests[1].body
    assert '+content: "2 euros"' in cli("request", "s", second, "--diff", first).out
    [replayed] = cli("replay", "s", "--until", result - 1, "--json").json
    assert (
        replayed["requests"] == {"exact": 1} and replayed["state"]["calls"][0]["stage"] == "started"
    )

    cli.write("fixed.py", AGENT.format(price=3))
    diverged = cli("replay", "s", "--agent", "fixed.py:agent", "--real", "price", code=1)
    assert "step 1" in diverged.out and "-2 euros\n+3 euros" in diverged.out
    replay = "replay", "s", "--agent", "shop.py:agent", "--until"
    assert "nothing was compared" in cli(*replay, 1, code=1).out
    assert "never ran" in cli(*replay, result - 1, "--real", "price", code=1).out
    estimate = cli("whatif", "s", "--model", "openai:gpt-5").out
    assert "This is an estimate" in estimate and "USD" in estimate

    forked = cli("fork", "s", "--at", result, "--as", "b", *flags)
    cli("hide", "b", result)
    assert "Two euros." in cli.paste(forked.command("resume")).out
    assert model.provider.requests[-1].prompt.last.text == "[hidden]"

    assert "imported session s" in cli("import", "--journal", "moved.db", stdin=exported.out).out
    assert "2 of 2 requests rebuilt exactly" in cli("replay", "s", "--journal", "moved.db").out


KINDS = "model_called", "tool_returned"


def test_conversations_are_imported_continued_copied_salvaged_and_removed(cli, model):
    cli.write("talks.jsonl", f"{TALK}\n" * 3)
    assert [row["session"] for row in cli("import", "talks.jsonl", "--json").json][-1] == "talks-3"
    assert "--inexact" in cli("request", "talks-1", 5, code=1).err
    assert "Fine." in cli("run", "More", "--session", "talks-1", *model("Fine.")).out
    cli("backup", "copy.db")
    assert "exists" in cli("backup", "copy.db", code=1).err

    sql(cli.journal, "DELETE FROM records WHERE session = 2 AND seq = 6")
    assert "saved as session talks-2-salvaged" in cli("verify", "--salvage", code=1).out
    rest = cli("export", "--all", "--skip-damaged", code=1)
    assert "'talks-2', which is damaged" in rest.err and rest.out.count('{"wakeline"') == 3
    assert "4 sessions would be deleted" in cli("rm", "--older-than", "0s", "--dry-run").err
    assert cli("rm", "talks-2").out == "talks-2\n"
    for answer, code, left in ("n\n", 1, 3), ("y\n", 0, 0):
        terminal = cli.at_terminal("rm", "--older-than", "0s")
        terminal.reply("Delete 3 sessions for good?", answer)
        assert terminal.finish() == code
        assert sql(cli.journal, "SELECT count(*) FROM sessions") == [(left,)]
    assert "3 sessions" in cli("verify", "--journal", "copy.db").out


def test_a_bar_is_drawn_only_at_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in False, True:
        monkeypatch.setattr("sys.stderr.isatty", lambda answer=is_terminal: answer)
        with progress.progress_bar("Copying") as bar:
            bar(1, 4)
        assert ("25%" in capsys.readouterr().err) == is_terminal

"""What a person at a terminal sees and types."""

import re

import pytest

from tests.runtime.cli.driver import until
from tests.runtime.cli.samples import HOSTILE, has_paid, is_plain, office, records
from wakeline.testing import Failure, call

termios = pytest.importorskip("termios")

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
LONG = "\n".join(f"line {number}" for number in range(300))


def test_each_call_is_shown_in_full_and_runs_only_if_approved(cli, model):
    script = [
        call("write", path="a.txt", content=LONG),
        call("write", path="b.txt", content=HOSTILE + "\u200b"),
        call("write", path="c.txt", content="c"),
        call("write", path="d.txt", content="d"),
        "Done.",
    ]
    terminal = cli.at_terminal("run", "Write", *model(script))
    for line in LONG.splitlines():
        terminal.expect(f"{line}\r\n")
    terminal.reply("Run it?", "\n")
    terminal.reply("Run it?", "y\n")
    terminal.expect(r"\u200b")
    terminal.reply("Run it?", "n\n")
    terminal.reply("why", "Not that\n")
    terminal.reply("Run it?", "always\n")
    assert terminal.finish() == 0
    assert sorted(file.name for file in cli.folder.iterdir()) == ["a.txt", "c.txt", "d.txt"]
    assert "Not that" in model.provider.requests[2].prompt.last.text
    assert is_plain(re.sub(r"\x1b\[[\d;]+m|\r\n", "", terminal.screen.decode()))


def test_a_decision_from_another_process_ends_the_question_and_no_later_one(cli, model):
    script = [call("shell", command="touch first"), call("shell", command="touch second")]
    terminal = cli.at_terminal("run", "Go", "--session", "s", *model(script))
    terminal.reply("Run it?", "y")
    cli("approve", "s")
    terminal.expect("settled elsewhere")
    terminal.reply("Run it?", "\n")
    terminal.reply("Run it?", CTRL_D)
    assert terminal.finish() == 3
    assert [file.name for file in cli.folder.iterdir()] == ["first"]


def test_ctrl_c_lets_a_running_tool_finish(cli, model):
    flags = *office(cli), *model([call("pay", to="bob"), "Paid."])
    terminal = cli.at_terminal("run", "Pay", "--session", "s", *flags)
    until(lambda: has_paid(cli))
    terminal.reply("pay", CTRL_C)
    terminal.expect("wakeline resume s")
    terminal.expect("Giving pay")
    cli.write("confirmed", "")
    assert terminal.finish() == 130
    assert [result.text for result in records(cli, "s", "tool_returned")] == ["paid"]


def test_a_second_ctrl_c_does_not_wait_and_resume_asks_for_a_verdict_and_an_answer(cli, model):
    flags = *office(cli), *model([call("pay", to="bob"), call("ask", question="Next?"), "Bye."])
    first = cli.at_terminal("run", "Pay", "--session", "s", *flags)
    until(lambda: has_paid(cli))
    first.reply("pay", CTRL_C)
    first.reply("Giving pay", CTRL_C)
    assert first.finish() == 130
    second = cli.at_terminal("resume", "s", *flags)
    second.reply("[a]pplied", "a\n")
    second.reply("Its result", "receipt 9\n")
    second.expect("Next?")
    second.reply("Your answer", "nothing\n")
    assert second.finish() == 0
    paid, answered = records(cli, "s", "tool_returned")
    assert paid.text.endswith("receipt 9") and answered.text == "nothing"
    assert has_paid(cli) == ["bob"]


def test_a_chat_recalls_earlier_messages_and_ctrl_c_cancels_only_the_run(cli, model):
    def script(prompt):
        stalls = prompt.user_text == "slow"
        return Failure("stall_midway", text="Hmm") if stalls else f"Heard {prompt.user_text}."

    flags = "--session", "s", *model(script)
    assert cli("chat", *flags, stdin="one\n\ntwo\\\nlines\nold\n").out.endswith("Heard old.\n")
    terminal = cli.at_terminal("chat", *flags)
    terminal.reply("> ", f"{UP}er\r")
    terminal.expect("Heard older.")
    terminal.reply("> ", "slow\r")
    terminal.reply("Hmm", CTRL_C)
    terminal.expect("cancelled")
    terminal.reply("> ", "/help\r")
    terminal.expect("/resume")
    terminal.reply("> ", CTRL_C)
    terminal.expect("wakeline chat --session s")
    assert terminal.finish() == 130
    assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    said = [record.text for record in records(cli, "s", "input_received")]
    assert said == ["one", "two\nlines", "old", "older", "slow"]

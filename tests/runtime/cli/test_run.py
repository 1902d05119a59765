"""`run` and `resume`, as a script sees them."""

import resource
import signal

from tests.runtime.cli.driver import Done, until
from tests.runtime.cli.samples import HOSTILE, PNG, has_paid, is_plain, office, records
from wakeline.cli.display import VOID
from wakeline.testing import Failure, Reply, call

READ = call("read", path="lucky.txt")
WRITE = call("write", path="note.txt", content="hello")


def test_the_answer_goes_to_stdout_and_the_activity_to_stderr(cli, model):
    cli.write("lucky.txt", "7341")
    flags = model(lambda prompt: prompt.last.text if prompt.results else READ)
    done = cli("run", "What is my number?", *flags)
    assert done.out.count("7341") == 1 and "lucky.txt" not in done.out
    assert 'read {"path":"lucky.txt"}' in done.err


def test_a_task_comes_from_stdin_with_files_a_context_and_the_default_model(cli, model):
    _, cli.env["WAKELINE_MODEL"], *url = model("Seen.")
    (cli.folder / "dot.png").write_bytes(PNG)
    flags = "--attach", "dot.png", "--context", '{"tenant": "acme"}', "--session", "s", "--json"
    [result] = cli("run", "-", *url, *flags, stdin="\ufeffLook\r\nhere").json
    assert (result["session"], result["outcome"], result["text"]) == ("s", "completed", "Seen.")
    asked = model.provider.requests[0].prompt.last
    assert (asked.text, asked.media) == ("Look\nhere", ("image/png",))
    [opened] = records(cli, "s", "session_opened")
    assert opened.context == {"tenant": "acme", "workspace": str(cli.folder)}


def test_the_same_delivery_id_gives_the_same_answer_without_asking_again(cli, model):
    command = "run", "Hi", "--session", "s", "--id", "once", *model(["First.", "Second."])
    assert [cli(*command).out, cli(*command).out] == ["First.\n", "First.\n"]
    assert model.provider.request_count == 1


def test_text_streams_before_the_reply_ends_and_an_interrupted_run_resumes(cli, model):
    flags = model([Failure("stall_midway", text="So far"), "All of it."])
    process = cli.start("run", "Hi", *flags)
    assert process.stdout.read(6) == b"So far"
    process.send_signal(signal.SIGTERM)
    out, err = process.communicate()
    assert (process.returncode, out.decode()) == (143, f"\n{VOID}\n")
    assert cli.paste(Done(0, "", err.decode()).command("resume")).out == "All of it.\n"


def test_a_torn_draft_is_marked_and_quiet_leaves_it_out(cli, model):
    # A draft that is cut at once may be void before anybody has seen it.
    script = [Failure("stall_midway", text="Wrong start"), "Right."]
    cli.write(
        "agent.toml", 'name = "a"\n[model]\nspec = "openai-chat:scripted"\nidle_timeout = 0.5'
    )
    run = "run", "Hi", "--agent", "agent.toml", "--window", 100_000
    assert cli(*run, *model(script)).out == f"Wrong start\n{VOID}\nRight.\n"
    quiet = cli(*run, "--quiet", *model(script))
    assert (quiet.out, quiet.err) == ("Right.\n", "")


def test_the_commands_offered_to_a_pipe_work_when_pasted_whatever_the_session_id(cli, model):
    session = "-x 'q' $(touch gotcha) \x1b[31m\\\n"
    waiting = cli("run", "Write", f"--session={session}", *model([WRITE, "Written."]), code=3)
    assert is_plain(waiting.err) and 'content: "hello"' in waiting.err
    assert not (cli.folder / "note.txt").exists()
    approved = cli.paste(waiting.command("approve"))
    assert cli.paste(approved.command("resume")).out == "Written.\n"
    assert (cli.folder / "note.txt").read_text() == "hello"
    assert [decided.by for decided in records(cli, session, "decided")] == ["ada"]
    assert not (cli.home / "gotcha").exists()


def test_an_approved_write_cannot_land_in_another_folder(cli, model):
    flags = model([WRITE, "Written."])
    waiting = cli("run", "Write", "--session", "s", *flags, code=3)
    cli("approve", "s")
    for command in ("resume", "s"), ("run", "More", "--session", "s"):
        refused = cli(*command, *flags, cwd=cli.home, code=1)
        assert f"works in {cli.folder}, not in {cli.home}" in refused.err
    assert not list(cli.home.rglob("note.txt"))
    cli.paste(waiting.command("resume"))
    assert list(cli.home.rglob("note.txt")) == [cli.folder / "note.txt"]


def test_resume_names_the_earlier_model_and_does_not_call_it(cli, model):
    flags = model([Failure(401), "Fine."])
    assert "failed" in cli("run", "Hi", "--session", "s", *flags, code=4).err
    refused = cli("resume", "s", code=1)
    assert model.provider.request_count == 1
    assert cli.paste(refused.command("resume")).out == "Fine.\n"


def test_a_run_that_reached_its_limit_goes_on(cli, model):
    flags = model([WRITE, "Written."])
    stopped = cli("run", "Write", "--yes", "--max-steps", 1, *flags, code=5)
    assert (cli.folder / "note.txt").exists()
    assert cli.paste(stopped.command("resume")).out == "Written.\n"


def test_a_run_killed_in_a_side_effect_waits_for_a_verdict_and_does_not_repeat_it(cli, model):
    flags = *office(cli), *model([call("pay", to="bob"), "Paid."])
    process = cli.start("run", "Pay Bob", "--session", "s", *flags)
    until(lambda: has_paid(cli))
    assert cli("ls", "--json").json[0]["status"] == "running"
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert [row["id"] for row in cli("ls", "--status", "unfinished", "--json").json] == ["s"]
    assert "name it in --agent" in cli("resume", "s", code=1).err
    waiting = cli("resume", "s", *flags, code=3)
    cli.paste(waiting.command("resolve") + " --result 'receipt 9'")
    assert cli.paste(waiting.command("resume")).out == "Paid.\n"
    assert has_paid(cli) == ["bob"]
    assert "receipt 9" in model.provider.requests[-1].prompt.last.text


def test_no_key_and_no_login_is_ever_printed(cli, model):
    _, spec, _, url = model([Failure(400), Failure(400)])
    cli.env["MY_KEY"] = key = "sk-0123456789abcdefghij"
    with_key = cli("run", "Hi", "-m", spec, "--base-url", url, "--api-key-env", "MY_KEY", code=4)
    assert "--api-key-env MY_KEY" in with_key.command("resume") and key not in with_key.err
    assert model.provider.requests[0].headers["authorization"] == f"Bearer {key}"
    private = url.replace("//", "//me:pw1@") + "?token=t0k"
    with_login = cli("run", "Hi", "-m", spec, "--base-url", private, "--json", code=4)
    assert not any(secret in with_login.out + with_login.err for secret in ("pw1", "t0k"))


def test_what_a_model_writes_stays_text(cli, model):
    done = cli("run", "Hi", *model([Reply(HOSTILE, [call("shell", command=HOSTILE)])]), code=3)
    assert is_plain(done.out + done.err)
    assert r"\x1b[2J" in done.out and "[bold]x[/bold]" in done.out


def test_mistakes_get_one_message_and_leave_no_journal(cli, model):
    local = model("Unused.")
    assert "WAKELINE_MODEL" in cli("run", "Hi", code=1).err
    assert "--context takes" in cli("run", "Hi", *local, "--context", "[]", code=1).err
    assert "lost.png" in cli("run", "Hi", *local, "--attach", "lost.png", code=1).err
    assert "--modle" in cli("run", "Hi", "--modle", "x", code=2).err
    assert "no journal" in cli("resume", "s", *local, code=1).err
    assert "no journal" in cli("send", "s", "Hi", code=1).err
    assert not cli.journal.exists()


def test_an_agent_from_a_module_resumes_from_anywhere(cli, model):
    office(cli)
    failed = cli("run", "Hi", "--agent", "office:agent", *model([Failure(400), "Fine."]), code=4)
    assert cli.paste(failed.command("resume")).out == "Fine.\n"


def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(cli, model):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    flags = model(["long " * 100_000])
    full = cli("run", "Hi", "--quiet", "--window", 10**6, *flags, preexec_fn=limit_files, code=1)
    assert "cannot write journal" in full.err and full.out == ""
    assert cli.paste(full.command("resume")).out.count("long") == 100_000


def test_a_python_agent_is_tied_to_the_folder_of_its_workspace_tools_too(cli, model):
    cli.write(
        "coder.py",
        "from wakeline import Agent, testing, tools\n"
        "agent = Agent('a', model=testing.ScriptedModel('-'), tools=tools.workspace_tools('.'))",
    )
    flags = "--agent", f"{cli.folder}/coder.py:agent", *model([WRITE, "Written."])
    waiting = cli("run", "Write", "--session", "s", *flags, code=3)
    assert "works in" in cli("resume", "s", "--yes", *flags, cwd=cli.home, code=1).err
    cli.paste(waiting.command("resume") + " --yes")
    assert list(cli.home.rglob("note.txt")) == [cli.folder / "note.txt"]

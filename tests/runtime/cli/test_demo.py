import signal
from pathlib import Path

from wakeline.testing import call


def test_the_demo_pays_once_across_a_real_kill_and_leaves_the_users_journal_alone(cli):
    story = cli("demo").out
    assert "scripted" in story and "the refund was paid once" in story
    [payments] = cli.home.glob("wakeline-demo-*/payments.txt")
    assert payments.read_text() == "refunded $49.00 for order A-1042\n"
    assert cli.paste(story.splitlines()[-1]).out.count("started  refund") == 1
    assert not cli.journal.exists()


def test_the_demo_takes_a_model_over_http(cli, model):
    [evidence] = cli("demo", "--json", *model([call("refund", order="A-1042"), "Sorry."])).json
    assert (evidence["exit_status"], evidence["answer"]) == (-signal.SIGKILL, "Sorry.")
    assert len(Path(evidence["folder"], "payments.txt").read_text().splitlines()) == 1


def test_the_demo_claims_nothing_that_did_not_happen(cli, model):
    refund = call("refund", order="A-1042")
    assert "payments is 2" in cli("demo", *model([refund, refund, "Twice."]), code=1).err
    assert "without paying a refund: No." in cli("demo", *model("No."), code=1).err

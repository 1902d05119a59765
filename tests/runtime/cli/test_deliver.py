"""The commands that only deliver. None of them is given an agent or a model."""

from tests.runtime.cli.driver import until
from tests.runtime.cli.samples import fill, has_paid, office, records
from wakeline import tool
from wakeline.testing import call


def test_a_message_sent_twice_under_one_id_is_answered_once_on_resume(cli, model):
    flags = model(["One.", "Two."])
    cli("run", "First", "--session", "s", *flags)
    sent = cli("send", "s", "Second", "--id", "m")
    assert cli("send", "s", "Second", "--id", "m", "--json").json[0]["id"] == "m"
    assert cli.paste(sent.command("resume")).out == "Two.\n"
    assert [said.text for said in records(cli, "s", "input_received")] == ["First", "Second"]


def test_a_steer_reaches_the_run_of_another_process(cli, model):
    flags = *office(cli), *model([call("pay", to="bob"), "Done."])
    process = cli.start("run", "Pay", "--session", "s", *flags)
    until(lambda: has_paid(cli))
    assert cli("send", "s", "Be brief", "--lane", "next_step").err == ""
    cli.write("confirmed", "")
    assert process.wait() == 0
    assert model.provider.requests[-1].prompt.user_text == "Be brief"


def test_a_cancel_stops_another_process_and_only_retry_undoes_it(cli, model):
    flags = *office(cli), *model([call("pay", to="bob"), "Done."])
    process = cli.start("run", "Pay", "--session", "s", *flags)
    until(lambda: has_paid(cli))
    cli("cancel", "s")
    assert process.wait() == 6
    still = cli("resume", "s", *flags, code=6)
    assert cli.paste(still.command("resume")).out == "Done.\n"


def test_an_answer_becomes_the_result_of_a_deferred_call(cli, model):
    flags = *office(cli), *model([call("ask", question="Colour?"), "Noted."])
    [waiting] = cli("run", "Ask", "--session", "s", "--json", *flags, code=3).json
    [item] = waiting["pending"]
    assert (item["kind"], item["payload"]) == ("answer", {"question": "Colour?"})
    assert "'office'" in cli("answer", "s", item["id"], "teal").err
    cli.paste(waiting["resume"])
    assert model.provider.requests[-1].prompt.last.text == "teal"


def test_an_id_is_needed_only_among_several_and_a_decision_is_final(cli):
    @tool(approval=True)
    def ship(box: int) -> str:
        """Ship a box."""

    fill(cli, [[call("ship", box=1), call("ship", box=2)]], {"s": None}, tools=[ship])
    first, second = [asked.seq for asked in records(cli, "s", "decision_requested")]
    assert f"approval {first} (ship), approval {second}" in cli("approve", "s", code=1).err
    cli("deny", "s", first, "--reason", "Too heavy", "--by", "grace")
    assert cli("approve", "s", "--json").json[0]["id"] == str(second)
    assert "decided otherwise" in cli("approve", "s", first, code=1).err
    assert f"{first} denied by grace: Too heavy" in cli("show", "s").out

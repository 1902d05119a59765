"""The workspace tools in a real session, whose journal lies in the workspace."""

import wakeline
from wakeline.testing import ScriptedModel, call
from wakeline.tools import workspace_tools


async def test_an_agent_writes_edits_and_runs_a_script_beside_its_own_journal(root):
    script = [
        call("write", path="a.sh", content="echo one\n"),
        call("edit", path="a.sh", old="one", new="two"),
        call("list"),
        call("search", pattern="echo"),
        call("read", path="journal.db-wal"),
        call("shell", command="sh a.sh"),
        "Done.",
    ]
    tools = workspace_tools(root, approve_writes=False, approve_shell=False)
    agent = wakeline.Agent("coder", model=ScriptedModel(script), tools=tools)
    async with wakeline.open_runtime(agent, journal=root / "journal.db") as runtime:
        await runtime.session("job").run("Go.")
        messages = await runtime.session("job").messages()
    assert [m.text for m in messages if isinstance(m, wakeline.ToolMessage)] == [
        "Created a.sh (9 bytes).",
        "Edited a.sh at line 1.",
        "a.sh",
        "a.sh:1:echo two",
        "journal.db-wal belongs to the session's journal, which tools may not use.",
        "two\n[exit status 0]",
    ]

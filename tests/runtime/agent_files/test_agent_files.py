"""Agents from TOML and from Python."""

import re
import sys
from decimal import Decimal
from pathlib import Path

import pytest

import wakeline
from tests.runtime.tools.calls import text_of
from wakeline.agent_files import NoModel, Overrides, load_agent
from wakeline.agent_files.schema import ModelTable
from wakeline.testing import call

KEY = "sk-0123456789abcdefghij"
START = 'name = "a"\nmodel = "ollama:small"\n'
TOOLS = '''
import dataclasses

def shout(word: str) -> str:
    """Shout a word."""
    return word.upper()

@dataclasses.dataclass
class Review:
    verdict: str
'''
EVERYTHING = """
name = "reviewer"
instructions = '''
Be kind.
Be brief.'''
workspace = "src"
tools = ["read", "write", "shell", "review_tools.py:shout"]
output = "review_tools:Review"
fallbacks = ["ollama:small", { spec = "vllm:large", window = 4096 }]
recall = false
unattended = true
result_cap = 500

[model]
spec = "anthropic:claude-sonnet-4-5"
api_key_env = "TEAM_KEY"
temperature = 0
cache = "1h"
extra_body = { metadata = { team = "core" } }

[limits]
steps = false
cost = 0.1

[retry]
attempts = 2

[approval]
writes = false
ttl = 60

[compaction]
strategy = "sliding_window"
steps = 30

[[extensions]]
name = "rules"
files = ["rules.md"]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Agent files lie in `agents`, which is not the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("WAKELINE_MODEL", raising=False)
    monkeypatch.setenv("TEAM_KEY", KEY)
    folder = tmp_path.resolve() / "agents"
    (folder / "src").mkdir(parents=True)
    (folder / "review_tools.py").write_text(TOOLS)
    (folder / "rules.md").write_text("No tabs.")
    yield folder
    sys.modules.pop("review_tools", None)


def load(folder, text, **overrides):
    (folder / "agent.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_agent("agents/agent.toml", Overrides(**overrides))


@pytest.mark.parametrize("saved", [EVERYTHING, "\ufeff" + EVERYTHING.replace("\n", "\r\n")])
def test_every_key_reaches_the_agent_and_paths_are_relative_to_the_file(folder, saved):
    loaded = load(folder, saved)
    agent, target = loaded.agent, loaded.agent.model.target
    assert (agent.name, agent.instructions) == ("reviewer", "Be kind.\nBe brief.")
    assert loaded.root == folder / "src"
    approvals = {name: tool.approval for name, tool in agent.tools.items()}
    assert callable(approvals.pop("read"))  # It asks only about secret files.
    assert approvals == {"write": False, "shell": True, "shout": False}
    assert agent.output.parse('{"verdict": "fine"}').verdict == "fine"
    assert (target.settings.temperature, target.caching.ttl) == (0, 3600)
    assert target.settings.extra_body == {"metadata": {"team": "core"}}
    assert list(agent.model.secrets) == [KEY]
    assert [(m.target.model, m.target.window) for m in agent.fallbacks] == [
        ("small", None),
        ("large", 4096),
    ]
    assert agent.limits == wakeline.Limits(steps=None, cost=Decimal("0.1"))
    assert agent.retry == wakeline.Retry(attempts=2)
    assert agent.compaction == wakeline.Compaction(wakeline.SlidingWindow(30))
    assert agent.extensions == (wakeline.Extension("rules", folder / "rules.md"),)
    settings = agent.recall, agent.unattended, agent.result_cap, agent.approval_ttl
    assert settings == (False, True, 500, 60)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "ollama:x"', "name: it is required"),
        (START + "tool = []", "unknown key 'tool' (did you mean 'tools'?)"),
        (START + "[limits]\nstepz = 1", "limits: unknown key 'stepz'"),
        (START + 'limits.steps = "5"', "limits.steps: it must be a whole number, or false"),
        (START + "limits.steps = true", "limits.steps: it must be"),
        (START + "limits.steps = 0", "limits: the limit 'steps' must be above 0"),
        (START + "limits = 5", "limits: it must be a table"),
        (START + 'approval.shell = "no"', "approval.shell: it must be true or false"),
        (START + 'approval.tools = ["shot"]', "approval.tools: the agent has no tool 'shot'"),
        (START + 'tools = "read"', "tools: it must be a list"),
        (START + "tools = [1]", "tools[0]: it must be a string"),
        (START + 'tools = ["reed"]', "tools: there is no workspace tool 'reed'"),
        (START + 'tools = ["review_tools.py:gone"]', "tools: review_tools.py has no 'gone'"),
        (START + 'tools = ["gone.py:x"]', "tools: there is no file"),
        (START + "fallbacks = [{window = 1.5}]", "fallbacks[0].window: it must be a whole"),
        (START + 'compaction.strategy = "token_budget"', "needs 'tokens'"),
        (START + "compaction.steps = 3", "'summarize' takes no 'steps'"),
        (START + 'extensions = [{name = "x", files = ["gone"]}]', "extensions: there is no file"),
        (START + "name = 2", "not valid TOML"),
        (START.encode("utf-16"), "not UTF-8"),
        pytest.param(START + "x = " + "[" * 100_000, "nested", id="deep"),
        ('name = "a"\nmodel = 4', "model: it must be a string, or a table"),
        ('name = "a"\nmodel = {spec = "ollama:x", api_key_env = "UNSET"}', "UNSET"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(folder, text, message):
    with pytest.raises(wakeline.InvalidInput, match=rf"agent\.toml: .*{re.escape(message)}"):
        load(folder, text)


@pytest.mark.parametrize(
    "line",
    [
        f'api_key = "{KEY}"',
        f'api_key_env = "{KEY}"',
        f'extra_headers = {{Authorization = "Bearer {KEY}"}}',
        f'base_url = "https://me:{KEY}@example.com"',
    ],
)
def test_a_key_in_the_file_is_refused_and_not_repeated(folder, line):
    with pytest.raises(wakeline.InvalidInput, match="_env") as raised:
        load(folder, f'name = "a"\n[model]\nspec = "ollama:x"\n{line}')
    assert KEY not in str(raised.value)


def test_the_model_is_the_flags_else_the_files_else_the_environments(folder, monkeypatch):
    with pytest.raises(NoModel):
        load(folder, 'name = "a"')
    monkeypatch.setenv("WAKELINE_MODEL", "ollama:usual")
    assert load(folder, 'name = "a"').agent.model.target.model == "usual"
    assert load(folder, START).agent.model.target.model == "small"
    other = load(folder, EVERYTHING, model=ModelTable(spec="ollama:other")).agent.model
    assert (other.target.model, list(other.secrets)) == ("other", [])


def test_a_files_key_is_not_sent_to_a_url_from_the_command_line(folder):
    elsewhere = ModelTable(base_url="https://elsewhere.invalid")
    assert KEY not in load(folder, EVERYTHING, model=elsewhere).agent.model.secrets


def test_a_python_agent_is_changed_in_a_copy_and_its_errors_are_placed(folder):
    source = "import wakeline\nagent = wakeline.Agent('a', model='ollama:small')\n"
    (folder / "json.py").write_text(source)
    overrides = Overrides(model=ModelTable(spec="ollama:large"), steps=3)
    changed = load_agent("agents/json.py:agent", overrides).agent
    assert ([m.target.model for m in changed.models], changed.limits.steps) == (["large"], 3)
    assert load_agent("agents/json.py:agent").agent.model.target.model == "small"
    assert hasattr(sys.modules["json"], "loads")
    (folder / "broken.py").write_text("\n\n1 / 0")
    with pytest.raises(wakeline.InvalidInput, match=r"ZeroDivisionError.*broken\.py, line 3"):
        load_agent("agents/broken.py:agent")
    with pytest.raises(wakeline.InvalidInput, match=r"is a function, not a wakeline\.Agent"):
        load_agent("agents/review_tools.py:shout")


def test_a_toml_agent_runs_and_asks_before_the_tools_that_it_names(cli, model):
    _, spec, _, url = model([call("shout", word="hey"), "Shouted."])
    cli.write("team/my_tools.py", TOOLS)
    cli.write(
        "team/agent.toml",
        f'name = "a"\ntools = ["my_tools.py:shout"]\napproval.tools = ["shout"]\n'
        f'model = {{spec = "{spec}", base_url = "{url}"}}',
    )
    waiting = cli("run", "Shout", "--agent", "team/agent.toml", code=3)
    assert cli.paste(waiting.command("resume") + " --yes").out == "Shouted.\n"
    assert model.provider.requests[-1].prompt.last.text == "HEY"


def test_the_manuals_examples_load(folder, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "token")
    manual = (Path(__file__).parents[3] / "docs/agent-files.md").read_text(encoding="utf-8")
    whole, model = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert load(folder, whole).agent.limits.steps == 40
    assert KEY in load(folder, f'name = "a"\n{model}').agent.model.secrets


async def test_a_file_and_the_flags_both_pass_variables_on(folder, monkeypatch):
    for name in "A_TOKEN", "B_TOKEN", "C_TOKEN":
        monkeypatch.setenv(name, name[0])
    text = START + 'tools = ["read", "shell"]\npass_env = ["A_TOKEN"]\n'
    tools = load(folder, text + "approval.secret_files = false", pass_env=("B_TOKEN",)).agent.tools
    seen = await text_of(tools["shell"], command="echo $A_TOKEN$B_TOKEN$C_TOKEN")
    assert seen == "AB\n[exit status 0]"
    assert tools["read"].approval is False
    with pytest.raises(wakeline.InvalidInput, match="--pass-env does not apply"):
        load_agent("agents/review_tools.py:agent", Overrides(pass_env=("A_TOKEN",)))


def test_pass_env_reaches_the_default_agent_and_the_command_to_resume(cli, model):
    flags = model([call("shell", command="echo $A_TOKEN$B_TOKEN$C_TOKEN"), "Done."])
    cli.env |= {"A_TOKEN": "A", "B_TOKEN": "B", "C_TOKEN": "C"}
    waiting = cli("run", "--pass-env", "A_TOKEN", "--pass-env", "B_*", "Go", *flags, code=3)
    cli.paste(waiting.command("resume") + " --yes")
    assert model.provider.requests[-1].prompt.last.text == "AB\n[exit status 0]"


def test_the_default_agent_refuses_instructions_that_link_to_a_secret_file(folder):
    (folder / ".env").write_text(f"KEY={KEY}")
    (folder / "AGENTS.md").symlink_to(".env")
    with pytest.raises(wakeline.InvalidInput, match="link to a secret file"):
        load_agent(None, Overrides(model=ModelTable(spec="ollama:small"), workspace=folder))

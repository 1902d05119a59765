"""No secret file's text reaches the model without approval. Every secret here is made up."""

import base64

import pytest

import wakeline
from tests.runtime.tools.calls import text_of
from wakeline.testing import ScriptedModel, call
from wakeline.tools import workspace_tools

BODY = "madeup" * 11
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----\n"
SECRET_NAMES = """
    .env .env.local .env.production.local .env-prod .env~ app/.ENV prod.env .envrc .dev.vars
    id_rsa keys/id_ed25519_work .ssh/github tls/server.key privkey.pem store.p12 .netrc _netrc
    .npmrc .pypirc .pgpass .pgpass.bak .my.cnf .git-credentials .aws/credentials .kube/config
    .config/gcloud/application_default_credentials.json .docker/config.json .config/gh/hosts.yml
    .cargo/credentials.toml terraform.tfstate .streamlit/secrets.toml
""".split()  # noqa: SIM905
ORDINARY_NAMES = """
    .env.example .env.sample .env.local.template .env.dist example.env env.py environment.yml
    id_rsa.pub .ssh/known_hosts cert.pem pubkey.pem secrets.py secrets.example.toml keyboard.md
    venv/.env/settings.py docs/credentials
""".split()  # noqa: SIM905
SECRET_CONTENTS = [
    PEM,
    PEM.replace("RSA", "OPENSSH").replace("\n", "\r\n"),
    f"-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{BODY}\n",
    "filler\n" * 5000 + PEM,
    '{"private_key": "' + PEM.replace("\n", "\\n") + '"}',
    f'KEY = ("-----BEGIN EC PRIVATE KEY-----\\n"\n    "{BODY}\\n")',
    f"client-key-data: {base64.b64encode(PEM.encode()).decode()}",
    f"PuTTY-User-Key-File-3: ssh-ed25519\n{BODY}",
]
ORDINARY_CONTENTS = [
    PEM.replace("RSA PRIVATE KEY", "CERTIFICATE"),
    PEM.replace("PRIVATE", "PUBLIC"),
    'if text.startswith("-----BEGIN PRIVATE KEY-----"):\n    load(text)\n',
]


def create(root, name, text="made-up\n"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


async def asks(tool, path):
    return await tool.approval(wakeline.Call(1, tool.name, {"path": path}, "other", {}, None))


async def searched(tools):
    found = await text_of(tools.search, pattern=".")
    return {line.partition(":")[0] for line in found.splitlines() if ":1:" in line}


def open_runtime(root, script, **settings):
    tools = workspace_tools(root, **settings)
    agent = wakeline.Agent("coder", model=ScriptedModel([*script, "Done."]), tools=tools)
    return wakeline.open_runtime(agent, journal=root.parent / "journal.db")


async def results(session):
    return [m.text for m in await session.messages() if isinstance(m, wakeline.ToolMessage)]


async def test_secret_files_are_known_by_name(root, tools):
    for name in SECRET_NAMES + ORDINARY_NAMES:
        create(root, name)
    assert [name for name in SECRET_NAMES if not await asks(tools.read, name)] == []
    assert not await asks(tools.read, ".env.example")
    assert await searched(tools) == set(ORDINARY_NAMES)
    note = (await text_of(tools.search, pattern="absent")).splitlines()[-1]
    assert note.startswith("[Secret files were not searched: .dev.vars, .env, ")
    assert f"and {len(SECRET_NAMES) - 10} more" in note


async def test_private_keys_are_known_by_content(root, tools):
    for kind, contents in ("secret", SECRET_CONTENTS), ("plain", ORDINARY_CONTENTS):
        for number, text in enumerate(contents):
            create(root, f"{kind}{number}", text)
    assert await asks(tools.read, "secret3")
    assert not await asks(tools.read, "plain2")
    assert await searched(tools) == {"plain0", "plain1", "plain2"}


async def test_gits_configuration_is_secret_only_with_a_login(root, tools):
    create(root, ".git/config", "url = git@example.com:a/b.git")
    assert not await asks(tools.read, ".git/config")
    create(root, ".git/config", "url = https://me:made-up@example.com/a/b.git")
    assert await asks(tools.read, ".git/config")


async def test_links_and_other_spellings_are_secret_too(root, tools, monkeypatch):
    monkeypatch.setenv("HOME", str(root))
    for name in ".env", "config/dev", ".aws/credentials":
        create(root, name)
    (root / "soft").symlink_to(".env")
    (root / "config/hard").hardlink_to(root / ".env")
    (root / ".env.local").symlink_to("config/dev")
    (root / "cloud").symlink_to(".aws")
    paths = ["./.env", ".env/", "config/../.env", "~/.env", str(root / ".env"), "soft"]
    for path in [*paths, "config/hard", ".env.local", "config/dev", "cloud/credentials"]:
        assert await asks(tools.read, path), path
        found = await text_of(tools.search, pattern=".", path=path)
        assert found.startswith("No matches.\n[Secret files were not searched: "), path
    assert await searched(tools) == set()
    assert not await asks(tools.read, "../.env")  # It is refused, so nobody is asked.


async def test_an_approved_read_shows_the_file_even_after_a_restart(root):
    create(root, "deploy", PEM)
    script = [call("search", pattern="madeup"), call("read", path="deploy")]
    async with open_runtime(root, script) as runtime:
        [pending] = (await runtime.session("s").run("Go.")).pending
        assert BODY not in repr(await runtime.session("s").records())
    async with open_runtime(root, script) as runtime:
        await runtime.session("s").approve(pending.id)
        await runtime.session("s").wait()
        assert BODY in (await results(runtime.session("s")))[1]


async def test_an_edit_cannot_probe_a_secret_file_when_writes_need_no_approval(root):
    create(root, ".env")
    create(root, "notes")
    script = [call("edit", path=path, old="made", new="x") for path in ("notes", ".env")]
    async with open_runtime(root, script, approve_writes=False) as runtime:
        [pending] = (await runtime.session("s").run("Go.")).pending
    assert pending.arguments["path"] == ".env"
    assert [(root / name).read_text() for name in ("notes", ".env")] == ["x-up\n", "made-up\n"]


async def test_a_file_that_becomes_secret_after_the_check_is_not_read(root):
    create(root, ".env")
    script = [[call("shell", command="ln -s .env notes"), call("read", path="notes")]]
    async with open_runtime(root, script, approve_shell=False) as runtime:
        await runtime.session("s").run("Go.")
        assert "has become a secret file" in (await results(runtime.session("s")))[1]


@pytest.mark.parametrize("setting", [False, lambda call: call.arguments["path"] != ".env"])
async def test_the_user_can_allow_secret_files(root, setting):
    create(root, ".env")
    script = [call("read", path=".env"), call("search", pattern="made")]
    async with open_runtime(root, script, approve_secret_files=setting) as runtime:
        await runtime.session("s").run("Go.")
        page, found = await results(runtime.session("s"))
    assert page == "1\tmade-up"
    assert (found == ".env:1:made-up") == (setting is False)

"""Which variables a shell command gets. Every secret here is made up."""

import pytest

import wakeline
from tests.runtime.tools.calls import call
from wakeline.tools import workspace_tools
from wakeline_actors.sanitize import Secrets

SECRET_NAMES = """
    AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN GITHUB_TOKEN GH_PAT PGPASSWORD
    MYSQL_PWD DB_PASS STRIPE_KEY SECRET_KEY_BASE npm_config__authToken npm_config__auth
    AZURE_CLIENT_SECRET GPG_PASSPHRASE SLACK_WEBHOOK_URL DOCKER_AUTH_CONFIG CI_JOB_JWT
    SSHPASS STRIPE_SK OTEL_EXPORTER_OTLP_HEADERS TF_VAR_db_password OPENAI_API_KEY
""".split()  # noqa: SIM905
HARMLESS_NAMES = """
    TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME SSH_AUTH_SOCK XAUTHORITY GIT_ASKPASS MAX_TOKENS
    TIKTOKEN_CACHE_DIR PASSWORD_STORE_DIR PYTHON_KEYRING_BACKEND KEYTIMEOUT GIT_CONFIG_KEY_0
    SSH_PUBLIC_KEY AWS_REGION AWS_PROFILE XDG_SESSION_ID COMPASS_HOME GITHUB_TOKEN_FILE
""".split()  # noqa: SIM905


@pytest.fixture
def passed(root, monkeypatch):
    """Sets variables, and gives those of them that a command sees."""

    async def run(variables, secrets=(), **settings):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        shell = workspace_tools(root, **settings)[-1]
        output = await call(shell, {"command": "env"}, secrets=Secrets(secrets))
        seen = (line.partition("=") for line in output.text.splitlines())
        return {name: value for name, _, value in seen if name in variables}

    return run


async def test_variables_that_are_named_like_secrets_are_withheld(passed):
    variables = dict.fromkeys(SECRET_NAMES + HARMLESS_NAMES, "x")
    assert await passed(variables) == dict.fromkeys(HARMLESS_NAMES, "x")


async def test_passwords_are_removed_from_urls(passed):
    cases = {
        "HTTPS_PROXY": ("http://me:made-up@proxy.test:3128", "http://proxy.test:3128"),
        "http_proxy": ("me:made-up@proxy.test:3128", "proxy.test:3128"),
        "DATABASE_URL": ("postgresql://app:m@de/u#p@db.test/a", "postgresql://app@db.test/a"),
        "REDIS_URL": ("redis://:made-up@cache.test/0", "redis://cache.test/0"),
        "PIP_EXTRA_INDEX_URL": (
            "https://made-up@a.test/simple https://me:made-up@b.test",
            "https://a.test/simple https://b.test",
        ),
        "GOPROXY": ("https://a:b@a.test,https://c:d@b.test", "https://a.test,https://b.test"),
    }
    seen = await passed({name: given for name, (given, _) in cases.items()})
    assert seen == {name: expected for name, (_, expected) in cases.items()}


async def test_other_values_are_withheld_only_if_they_look_like_secrets(passed):
    harmless = {
        "REGISTRY": "https://registry.test:8443/@scope/package",
        "REMOTE": "ssh://git@example.test/a.git",
        "PLUGIN_PATH": "bin:/opt/token:/usr/bin",
        "GIT_AUTHOR_EMAIL": "ada@example.test",
    }
    secret = {
        "JDBC_URL": "jdbc:postgresql://db.test/a?user=app&password=made-up",
        "CONNINFO": "host=db.test password=made-up",
        "DEPLOY": "ghp_" + "madeup" * 6,
        "GIT_CONFIG_VALUE_0": "Authorization: Basic made-up-0123",
    }
    assert await passed(harmless | secret) == harmless | {"GIT_CONFIG_VALUE_0": ""}


async def test_variables_are_passed_on_by_name_or_by_pattern(passed):
    wanted = {"GITHUB_TOKEN": "a", "AWS_SESSION_TOKEN": "b", "DB_URL": "mysql://a:b@db.test"}
    names = ["GITHUB_TOKEN", "AWS_*", "DB_URL"]
    assert await passed(wanted | {"NPM_TOKEN": "c"}, pass_env=names) == wanted


async def test_the_runtimes_own_secrets_are_passed_on_only_by_their_exact_names(passed):
    variables = {"OPENAI_API_KEY": "a", "GROQ_API_KEY": "b", "HEADER": "made-up", "NPM_TOKEN": "c"}
    seen = await passed(variables, ["made-up"], pass_env=["*", "GROQ_API_KEY"])
    assert seen == {"GROQ_API_KEY": "b", "NPM_TOKEN": "c"}


@pytest.mark.parametrize("names", ["GITHUB_TOKEN", ["TOKEN=made-up"], ["A,B"], [""], [1], None])
def test_pass_env_takes_a_list_of_names(root, names):
    with pytest.raises(wakeline.InvalidInput, match="pass_env") as raised:
        workspace_tools(root, pass_env=names)
    assert "made-up" not in str(raised.value)

"""What `export --redact` masks, and what it leaves."""

import base64
import json

import pytest

import wakeline
from tests.rig import kinds_in
from tests.runtime.debugging.scenes import clerk, exported, imported
from wakeline.keeping.masks import Masks
from wakeline.keeping.redactor import Redactor
from wakeline.testing import call
from wakeline_actors.sanitize import NO_SECRETS


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("env:\n  POSTGRES_PASSWORD: §\n", "correcthorse"),
        ("[db]\npassword = §\n", "correcthorse"),
        ("SECRET_KEY_BASE=§", "02abcdef0123456789"),
        ("API_KEY_PROD=§ make", "05abcdef"),
        ("DB_PASS=§", "x9!x9!"),
        ("Server=db;Pwd=§;User Id=sa", "x9!x9!"),
        ("Uid=sa;Pwd=§;", "x9!x9!"),
        ('password="§" next="a"', "it's-a-9"),
        ('password="§"', r"say \"hi\" twice"),
        ("password=§", "ab;rest"),
        ("PASSWORD=§", "abcd&rest"),
        ("/a?token=§&page=2", "abcd"),
        ("<password>§</password>", "two words"),
        ("login --password § --fast", "correcthorse"),
        ("mysql -u root -p§ shop", "x9!x9!"),
        ('{"api_keys": ["§"], "a": "b"}', "abcdef"),
        ('{"credentials": {"word": "§"}, "a": "b"}', "abcdef"),
        ("postgres://u:§@db/x", "a/b"),
        ("curl -s -u admin:§ x", "x9!"),
        ("curl --user 'admin:§' x", "two words"),
        ("the API key: §", "abc123"),
    ],
)
def test_a_secret_is_masked_whole_and_nothing_beside_it(form, secret):
    assert Masks().text(form.replace("§", secret)) == form.replace("§", "[redacted-1]")


@pytest.mark.parametrize(
    "text",
    [
        'max_tokens=100000 token_count=123456 {"input_tokens": 123456, "tokenizer": "o200k"}',
        "PASSWORD_FILE=/run/secrets/db PWD=/home/ada bypass=always pass_rate=0.9512",
        "--- PASS: TestLogin2 (0.01s)\nOn the second pass: 1200 rows",
        "Here is the secret: practice every day. The password is wrong",
        "class A:\n    token: Token\n    password: string\n    secret = other_name\n",
        "Give the --password flag. docker run -u 1000:1000 app",
        'DB_PASSWORD=${DB_PASSWORD} use_token=true password=""',
    ],
)
def test_prose_and_code_are_left_alone(text):
    assert Masks().text(text) == text


def test_a_number_in_json_is_masked_as_a_string():
    assert Masks().text('{"password":73914628,"n":1}') == '{"password":"[redacted-1]","n":1}'


def test_only_a_distinctive_secret_is_masked_where_it_stands_alone():
    masks = Masks()
    masks.text("password=postgres token=self.api_token secret=hunter2 secret=hunter2-b")
    masks.spread()
    said = masks.text("postgres self.api_token xhunter2-b hunter2")
    assert said == "postgres self.api_token x[redacted-4] [redacted-3]"


def test_a_table_by_seq_such_as_a_compactions_excerpts_is_kept():
    assert Redactor(None, NO_SECRETS).value({17: 2000}) == {17: 2000}


async def test_a_secret_is_masked_before_it_is_named_and_at_any_depth(open_with, tmp_path):
    @wakeline.tool
    async def login(credentials: dict, api_key: list[str], note: int, password: int = 55512) -> str:
        """Log in."""
        return "password=Tr0ub4dor-3x"

    given = {"credentials": {"a": {"b": "deep"}}, "api_key": ["listed"], "password": 73914628}
    agent = clerk([call("login", **given, note=73914628), "In."], tools=[login])
    async with open_with(agent) as runtime:
        await runtime.session("s").run("Try Tr0ub4dor-3x")
        data = await exported(runtime.journal, "s", redact=True)
    async with wakeline.open_runtime(journal=tmp_path / "other.db") as runtime:
        await imported(runtime.journal, data)
        session = runtime.session("s")
        asked, _, result, _ = await session.messages()
        [made] = (await kinds_in(session, "model_returned"))[0].parts
    assert asked.text.removeprefix("Try ") == result.text.removeprefix("password=")
    arguments = json.loads(made.arguments)
    assert arguments["note"] == arguments["password"]
    lines = map(json.loads, data.splitlines())
    blobs = b"".join(base64.b64decode(line.get("base64", "")) for line in lines)
    for secret in b"Tr0ub4dor", b"deep", b"listed", b"73914628", b'"default":55512':
        assert secret not in data + blobs
    assert b'"type":"array"' in blobs and b'"type":"string"' in blobs

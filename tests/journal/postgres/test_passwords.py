import logging
import subprocess
import sys
import traceback

import pytest

import wakeline
from bench.cluster.server import free_port
from tests.journal.postgres.rig import require
from wakeline.testing import ScriptedModel, call


async def failure_of(location):
    with pytest.raises(wakeline.WakelineError) as failure:
        async with wakeline.open_journal(location):
            pass
    return failure.value, "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ada:open@sesame@{place}/db",
        "postgresql://ada:open/sesame@{place}/db",
        "postgresql://ada:123/sesame@{place}/db",
        "postgresql://ada:open?sesame@{place}/db",
        "postgresql://ada:sesame%zz@{place}/db",
        "postgresql://ada:sesame%00@{place}/db",
        "postgresql://ada:sesame%ff@{place}/db",
        "postgresql://ada:open sesame@{place}/db",
        "postgresql://ada:sesame/db",
        "postgresql://ada@{place}/db?password=open&sesame",
        "postgresql://ada@{place}/db?password=open&sesame=1",
        "postgresql://ada:sesame@{place}/db\n",
        "postgresql://ada:sesame@{place}/db?lease=0",
        "postgresql://ada:sesame@{place}/db?patience=nan",
        "postgresql://ada:sesame@{place}/db?schema=a%22b",
        "postgresql+psycopg://ada:sesame@{place}/db",
        "postgresql:/ada:sesame@{place}/db",
        "host=127.0.0.1 password=sesame",
    ],
)
async def test_a_malformed_address_is_refused_without_being_quoted(form, tmp_path, monkeypatch):
    require("psycopg")
    monkeypatch.chdir(tmp_path)
    error, trace = await failure_of(form.format(place=f"127.0.0.1:{free_port()}"))
    assert isinstance(error, wakeline.InvalidInput)
    assert "sesame" not in trace
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ["ls", "postgresql://ada:sesame@127.0.0.1/db"],
        ["ls", "postgresql://ada@127.0.0.1/db?password=sesame"],
        ["postgresql://ada:sesame@127.0.0.1/db", "ls"],
        ["ls", "--limit=postgresql://ada:sesame@127.0.0.1/db"],
        ["import", "postgresql://ada:sesame@127.0.0.1/db", "--journal", "new.db"],
    ],
)
def test_an_error_about_a_misplaced_url_shows_no_password(arguments, tmp_path):
    command = [sys.executable, "-m", "wakeline", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert "postgresql://ada" in done.stderr
    assert "sesame" not in done.stdout + done.stderr


async def test_a_failed_connection_says_why_and_shows_no_password(server, caplog):
    caplog.set_level(logging.DEBUG, "psycopg")
    error, trace = await failure_of(server.url.replace(server.password, "sesame"))
    assert "password authentication failed" in str(error)
    error, more = await failure_of(f"postgresql://ada@127.0.0.1:{free_port()}/db?password=sesame")
    assert "refused" in str(error)
    assert "sesame" not in trace + more + caplog.text


async def test_a_password_is_neither_shown_nor_journalled(server, url, schema):
    @wakeline.tool(readonly=True)
    async def settings() -> str:
        """Give the settings."""
        return f"{url} or just {server.password}"

    model = ScriptedModel([call("settings"), "Done."])
    agent = wakeline.Agent("a", model=model, tools=[settings])
    async with wakeline.open_runtime(agent, journal=url) as runtime:
        await runtime.session("s").run(f"Connect to {url}")
        records = await runtime.session("s").records()
        shown = f"postgresql://wakeline@127.0.0.1:{server.port}/postgres?schema={schema}"
        assert repr(runtime) == f"<Runtime on {shown}>"
    assert "or just [wakeline:secret]" in repr(records)
    assert server.password not in repr(records) + repr(model.requests[-1].body)


async def test_a_password_that_is_a_word_is_masked_only_as_a_password(server, admin, schema):
    admin(f"CREATE ROLE {schema} LOGIN PASSWORD 'postgres'; CREATE SCHEMA AUTHORIZATION {schema}")
    url = f"postgresql://{schema}:postgres@127.0.0.1:{server.port}/postgres?schema={schema}"
    async with wakeline.open_runtime(journal=url) as runtime:
        await runtime.session("s", "a").send(f"Is postgres up at {url}?")
        [mail] = await runtime.journal.inbox("s")
    assert mail.record.text.startswith(f"Is postgres up at postgresql://{schema}[wakeline:secret]1")


async def test_the_address_as_it_is_shown_finds_its_password_in_the_environment(url, monkeypatch):
    monkeypatch.setenv("WAKELINE_JOURNAL", url)
    async with wakeline.open_journal() as journal, wakeline.open_journal(journal.location) as again:
        assert await again.sessions() == []

"""Export and import: nothing is lost, nothing half arrives, and nothing starts by itself."""

import base64
import codecs
import json

import pytest
import trio

import wakeline
from tests.rig import kinds_in
from tests.runtime.debugging.scenes import (
    DIALECTS,
    PNG,
    TRICKY,
    clerk,
    exported,
    imported,
    read,
    sql,
)
from wakeline import debugging
from wakeline.keeping.masks import Masks
from wakeline.testing import Reply, call

KEY = "sk-ant-api03-" + "Zx9" * 12


@pytest.fixture
def other(tmp_path):
    return lambda *agents: wakeline.open_runtime(*agents, journal=tmp_path / "other.db")


def family(effects):
    @wakeline.tool
    async def ship() -> str:
        """Ship it."""
        effects.append("shipped")
        return "gone"

    @wakeline.tool(approval=True)
    async def bill() -> str:
        """Bill it."""
        return "paid"

    def work(prompt):
        steps = (
            [call("ship"), call("bill"), "All done."] if "order" in prompt.user_text else ["Hi."]
        )
        return steps[prompt.replies]

    helper = clerk(work, "helper", tools=[ship, bill])
    script = [call("helper", task="Greet."), call("helper", task="Fill the order."), "Finished."]
    return clerk(script, "boss", tools=[helper])


async def test_a_whole_journal_moves_with_its_bytes_its_mail_and_its_ids(open_with, other):
    agent = clerk([call("read", page=1), TRICKY, "Two.", "Three."], tools=[read])
    async with open_with(agent) as runtime:
        await runtime.session("s", context={"tenant": "é"}).run(TRICKY, id="m1")
        await (await runtime.session("s").fork(id="branch")).run("Again", id="m2")
    async with open_with() as runtime:
        await runtime.session("s").send(
            "Later", id="m2", attachments=[wakeline.Attachment(PNG + b"!")]
        )
        await runtime.session("unread", "clerk").send("First")
        data = await exported(runtime.journal)
    assert data.count(base64.b64encode(PNG)[:-4]) == 2  # once, and once with its "!"

    async with other(agent) as runtime:
        assert await imported(runtime.journal, data) == ["s", "branch", "unread"]
        assert await runtime.journal.claimable(["clerk"], 2e9, 10) == []
        again = await exported(runtime.journal)
        assert [x for x in again.split(b"\n") if b'{"wakeline"' not in x] == [
            x for x in data.split(b"\n") if b'{"wakeline"' not in x
        ]
        assert [info.id for info in await runtime.sessions({"tenant": "é"})] == ["branch", "s"]
        assert (await runtime.session("branch").run("Again", id="m2")).text == "Two."
        assert (await runtime.session("branch").run(TRICKY, id="m1")).text == TRICKY
        assert (await runtime.session("s").run(TRICKY, id="m1")).text == TRICKY
        assert (await runtime.session("s").wait()).text == "Two."
        assert len(await kinds_in(runtime.session("s"), "input_received")) == 2


async def test_wake_leaves_unfinished_sessions_to_the_workers(open_with, other):
    async with open_with(clerk("Hi.")) as runtime:
        await runtime.session("done").run("Hi")
    async with open_with() as runtime, other() as target:
        await runtime.session("due", "clerk").send("Hi")
        await imported(target.journal, await exported(runtime.journal), wake=True)
        assert await target.journal.claimable(["clerk"], 2e9, 10) == ["due"]


async def test_a_subscriber_that_was_behind_gets_the_rest_after_a_move(open_with, other, tmp_path):
    class Audit:
        name, kinds, seen = "audit", ("run_ended",), []

        async def react(self, session, record):
            self.seen.append(record.seq)

    async with open_with(clerk("Hi."), subscribers=[Audit()]) as runtime:
        await runtime.session("s").run("One")
    async with open_with(clerk("Hi.")) as runtime:
        await runtime.session("s").run("Two")
    async with open_with() as runtime, other() as target:
        await imported(target.journal, await exported(runtime.journal, "s"))
    path = tmp_path / "other.db"
    async with wakeline.open_runtime(clerk("Hi."), journal=path, subscribers=[Audit()]) as runtime:
        await runtime.session("s").run("Three")
        ends = await kinds_in(runtime.session("s"), "run_ended")
    assert Audit.seen == [record.seq for record in ends]


@pytest.mark.parametrize("name", [None, "renamed"])
async def test_an_open_subagent_goes_with_its_parent_and_repeats_nothing(open_with, other, name):
    effects = []
    async with open_with(family(effects)) as runtime:
        [asked] = (await runtime.session("s").run("Go")).pending
    async with open_with() as runtime:
        data, tree = [await exported(runtime.journal, "s", tree=tree) for tree in (False, True)]
    assert (data.count(b'{"wakeline"'), tree.count(b'{"wakeline"')) == (2, 3)

    async with other(family(effects)) as runtime:
        child, top = await imported(runtime.journal, data, id=name)
        assert top == (name or "s") == (await runtime.session(child).info()).parent
        await runtime.session(top).approve(asked.id)
        assert (await runtime.session(top).wait()).text == "Finished."
    assert effects == ["shipped"]


async def test_a_copy_beside_its_original_is_a_fork(open_with):
    effects = []
    async with open_with(family(effects)) as runtime:
        await runtime.session("s").run("Go")
        data = await exported(runtime.journal, "s", tree=True)
        with pytest.raises(wakeline.SessionExists):
            await imported(runtime.journal, data)
        assert await imported(runtime.journal, data, id="copy") == ["copy"]
        info = await runtime.session("copy").info()
        assert (info.status, info.overview.tally.attempts, info.overview.pending) == (
            "cancelled",
            0,
            (),
        )
        assert (await debugging.replay(runtime.journal, "copy")).exact


async def test_an_export_that_is_cut_or_altered_anywhere_imports_nothing(
    open_with, other, tmp_path
):
    async with open_with(clerk("Hi.")) as runtime:
        await runtime.session("a").run("One", attachments=[wakeline.Attachment(PNG)])
    async with open_with() as runtime:
        await runtime.session("b", "clerk").send("Two")
        data = await exported(runtime.journal)
    lines = data.splitlines(keepends=True)
    spoiled = [b"".join(lines[:n]) for n in range(len(lines))]
    spoiled += [b"".join(lines[:n] + lines[n + 1 :]) for n in range(len(lines))]
    spoiled += [data[:n] for n in range(1, len(data) - 1, 97)]
    spoiled += [data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in range(0, len(data), 13)]
    async with other() as runtime:
        for bad in spoiled:
            with pytest.raises(wakeline.WakelineError):
                await imported(runtime.journal, bad)
        assert sql(tmp_path / "other.db", "SELECT count(*) FROM sessions") == [(0,)]
        saved_on_windows = codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n") + b"\r\n"
        assert await imported(runtime.journal, saved_on_windows) == ["a", "b"]


async def test_an_import_that_is_cancelled_midway_takes_back_what_it_wrote(open_with, other):
    async with open_with() as runtime, other() as target:
        for id in "abc":
            await runtime.session(id, "clerk").send("Hi")
        data = await exported(runtime.journal)
        with trio.CancelScope() as scope:

            def near_the_end(done, total):
                if done > total * 0.75:
                    scope.cancel()

            await imported(target.journal, data, progress=near_the_end)
        assert scope.cancelled_caught and await target.sessions() == []


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_redacted_export_holds_no_secret_says_so_and_goes_on(open_with, other, dialect):
    @wakeline.tool
    async def login(password: str) -> list:
        """Log in. A demo has token=d3m0-t0k3n."""
        # The cap cuts this key in two.
        return [
            "x " * 660 + KEY + " y" * 2000,
            wakeline.Attachment(b"%PDF-1.4 (" + KEY.encode() + b")"),
        ]

    first = Reply(f"Using {KEY}", [call("login", password="open sesame")], reasoning=f"Try {KEY}")
    script = [first, "In.", "Still in."]
    agent = clerk(
        script, dialect=dialect, instructions=f"Use {KEY}.", tools=[login], result_cap=2000
    )
    async with open_with(agent) as runtime:
        await runtime.session("s", context={"api_key": "plain words"}).run(f"My key:\n{KEY}")
    async with open_with() as runtime:
        await runtime.session("s").send("postgres://ada:l0velace@db/main")
        data = await exported(runtime.journal, "s", redact=True)
        hashes = [called.sha256 for called in await kinds_in(runtime.session("s"), "model_called")]
    blobs = [
        base64.b64decode(json.loads(x)["base64"]) for x in data.splitlines() if b'"base64"' in x
    ]
    for secret in "Zx9", "sk-ant", "open sesame", "d3m0", "plain words", "l0velace", *hashes:
        assert secret.encode() not in b"".join([data, *blobs])

    async with other(agent) as runtime:
        await imported(runtime.journal, data)
        assert (await runtime.session("s").wait()).text == "Still in."
        replayed = await debugging.replay(runtime.journal, "s")
        assert replayed.requests == {"redacted": 2, "exact": 1} and not replayed.exact
    assert not agent.model.refusals


PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow+/x\nAB==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"{KEY} and {KEY}x, {KEY}", "[redacted-1] and [redacted-2], [redacted-1]"),
        (f"a\n{PEM}\nb", "a\n[redacted-1]\nb"),
        (json.dumps({"k": PEM}), '{"k": "[redacted-1]"}'),
        (PEM[:41], "[redacted-1]"),
        ("id AKIAIOSFODNN7EXAMPLE.", "id [redacted-1]."),
        (r"one\nghp_" + "a1" * 18, r"one\n[redacted-1]"),
        ("DB_PASSWORD=letmein\nX=1", "DB_PASSWORD=[redacted-1]\nX=1"),
        ("my password is hunter2 ok", "my password is [redacted-1] ok"),
        ('{"apiKey": "two words", "n": 1}', '{"apiKey": "[redacted-1]", "n": 1}'),
        (r"{\"secret\":\"abc\"}", r"{\"secret\":\"[redacted-1]\"}"),
        ("Authorization: Basic YWRhOmw=\nHost: x", "Authorization: Basic [redacted-1]\nHost: x"),
        ("-H 'Authorization: Bearer abcdefgh12345678'", "-H 'Authorization: Bearer [redacted-1]'"),
        ("redis://:p4ss@host:6379/0", "redis://:[redacted-1]@host:6379/0"),
        ("def f(token: str, max_tokens=4096): token = read()", None),
        ("the secret is that task-based-scheduling-of-work helps", None),
        ("https://example.com:8080/a@b " + "ab12" * 16, None),
    ],
)
def test_what_looks_like_a_secret_is_masked_and_other_text_is_not(text, masked):
    assert Masks().text(text) == (masked or text)

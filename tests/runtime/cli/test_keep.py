"""`export` and `verify`."""

import base64
import contextlib
import hashlib
import json
import re

import apsw
import trio

import wakeline
from tests.runtime.cli.samples import HOSTILE, PNG, fill, records
from wakeline import keeping
from wakeline.testing import call
from wakeline_journal.records import codec

TRICKY = HOSTILE + r" \u2028 \\u2028 é 🙂"


def dump() -> str:
    """Give more than the model is shown."""
    return "x" * 100_000


def stored(cli, statement, *values):
    with contextlib.closing(apsw.Connection(str(cli.journal))) as database:
        return list(database.execute(statement, values))


def body_of(line):
    """As docs/cli.md says to: take off the last key, and undo the escapes from U+007F up."""

    def undo(escape):
        code = int(escape[1] or "0", 16)
        return chr(code) if code >= 0x7F else escape[0]

    body = re.sub(r',"hash":"[0-9a-f]+"}$', "}", line)
    return re.sub(r"\\u([0-9a-f]{4})|\\.", undo, body).encode()


def test_an_export_holds_the_stored_bytes_the_blobs_and_the_unread_mail(cli):
    picture = wakeline.Attachment(PNG)
    fill(cli, [call("dump"), TRICKY], {"s": None}, tools=[dump], text=TRICKY, attachments=[picture])
    cli("send", "s", "Later\u2028on", "--id", "m")
    text = cli("export", "s").out
    assert text.splitlines() == text.split("\n")[:-1]

    heading, *lines, mail = text.splitlines()
    blobs, rows = {}, []
    for line in lines:
        item = json.loads(line)
        if "kind" in item:
            assert set(codec.decode(body_of(line)).blobs()) <= blobs.keys()
            rows.append((item["seq"], bytes.fromhex(item["hash"]), body_of(line)))
        else:
            assert item["blob"] not in blobs
            blobs[item["blob"]] = base64.b64decode(item["base64"])
    assert rows == stored(cli, "SELECT seq, hash, body FROM records ORDER BY seq")
    assert blobs == {key.hex(): data for key, data in stored(cli, "SELECT digest, data FROM blobs")}
    assert {PNG, dump().encode()} <= set(blobs.values())
    assert (json.loads(heading)["records"], json.loads(heading)["unread"]) == (len(rows), 1)
    assert json.loads(mail)["record"]["text"] == "Later\u2028on"


def test_verify_names_each_kind_of_damage_and_checks_the_other_sessions(cli):
    fill(cli, "Hi.", dict.fromkeys(["sound", "flipped", "gap", "order"]))
    fill(cli, "Hi.", {"blob": None}, attachments=[wakeline.Attachment(PNG)])
    assert "5 sessions" in cli("verify").out

    [ended] = records(cli, "order", "run_ended")
    of = "session = (SELECT number FROM sessions WHERE id = ?) AND seq = ?"
    [(body,)] = stored(cli, f"SELECT body FROM records WHERE {of}", "flipped", 2)
    stored(cli, f"UPDATE records SET body = ? WHERE {of}", body.replace(b"H", b"J"), "flipped", 2)
    stored(cli, f"DELETE FROM records WHERE {of}", "gap", 4)
    stored(cli, "UPDATE blobs SET data = x'00' WHERE digest = ?", hashlib.sha256(PNG).digest())
    [(previous,)] = stored(cli, f"SELECT hash FROM records WHERE {of}", "order", 2)
    _, *sealed = codec.seal(ended, 3, ended.time, previous)  # a good hash, on an end with no start
    stored(cli, f"UPDATE records SET body = ?, hash = ? WHERE {of}", *sealed, "order", 3)

    found = {row["session"]: row["damaged_record"] for row in cli("verify", "--json", code=1).json}
    assert found == {"sound": None, "flipped": 2, "gap": 4, "order": 3, "blob": 2}
    assert "session gap, record 4: it is missing" in cli("verify", code=1).out
    assert "no damage" in cli("verify", "sound").out
    partial = cli("show", "gap", code=1)
    assert "Hello" in partial.out and "record 4" in partial.err


def test_verify_reaches_sessions_past_the_first_page(cli):
    async def verify_many():
        async with wakeline.open_runtime(journal=cli.journal) as runtime:
            async with trio.open_nursery() as nursery:
                for number in range(250):
                    nursery.start_soon(runtime.session(f"s{number}", "clerk").send, "Hi")
            return {found.session async for found in keeping.verify(runtime.journal)}

    assert len(trio.run(verify_many)) == 250


def test_a_file_that_is_no_journal_is_named_and_left_alone(cli):
    cli.journal.write_text("My diary. " * 100)
    assert "not a Wakeline journal" in cli("verify", code=1).err
    assert cli.journal.read_text() == "My diary. " * 100

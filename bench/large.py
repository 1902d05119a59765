"""`python -m bench.large JOURNAL` times each command and HTTP route once, on a journal of 1 GB.

If the journal does not exist it is written first: a session of 100,000 records, 20,000 short ones,
and as many with large results as it takes. The timing is done on a copy, which is then deleted.
"""

import argparse
import contextlib
import itertools
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx2
import trio

import wakeline
from bench.environments import CHECKOUT
from bench.inspector import SUMMARY, length_and_last_reply, read, write_long, write_many
from wakeline.cli.exits import Exit
from wakeline.testing import ScriptedModel, call

TOKEN = secrets.token_hex(16)
LONG = "/v1/sessions/long"
AGENT = "--agent bench.large:reader"
COMMANDS = f"""
--version
ls
show ticket-7
show long
cost
cost long
cost --by model
cost --by day
why long
request long {{called}}
replay long
whatif long --window 32000
fork long --as branch
hide branch {{reply}}
run Hello --session long {AGENT}
compact long {AGENT}
chat --session long {AGENT}
send long Sign
resume long {AGENT}
approve long
run Sign --session long {AGENT}
deny long
run Ask --session long {AGENT}
answer long {{item}} Yes
run Die --session long {AGENT}
resume long {AGENT}
resolve long {{item}} applied
run Sign --session long {AGENT}
cancel long
run Die --session long {AGENT}
export long
export --all
verify long
verify
backup {{folder}}/backup.db
import {{folder}}/long.jsonl --as again
rm ticket-7
rm branch
rm --older-than 30d --dry-run
"""
ROUTES = """
GET /healthz
GET /openapi.json
GET /v1/agents
GET /v1/health
GET /metrics
GET /v1/sessions
GET /v1/sessions?search=long
GET /v1/sessions?status=failed
GET /v1/pending
GET …
GET …/result
POST …/pending/ITEM/resolve {"verdict": "applied"}
POST …/run {"text": "Sign"}
POST …/pending/ITEM/approve {}
POST …/run {"text": "Sign"}
POST …/pending/ITEM/deny {}
POST …/run {"text": "Ask"}
POST …/pending/ITEM/answer {"value": "Yes"}
POST …/run {"text": "Sign"}
POST …/cancel
GET …/result
POST …/retry
POST …/hide {"seq": 2}
POST /v1/chat/completions {"model": "reader", "messages": [{"role": "user", "content": "Hello"}]}
POST /v1/sessions {"messages": [{"role": "user", "content": "Hello"}]}
POST …/run {"text": "Hello"}
POST …/stream {"text": "Hello"}
POST …/messages {"text": "Hello"}
GET …/result
GET …/pending
GET …/records?after=90000
GET …/messages
GET …/events
GET /v1/blobs/PROMPT
GET …/export
POST …/compact
POST …/fork {"id": "twin"}
DELETE /v1/sessions/twin
"""


def _speak(prompt):
    if "Write a summary" in prompt.last.text:
        return SUMMARY
    return call(text.lower()) if (text := prompt.last.text) in ("Sign", "Ask", "Die") else "Hello."


@wakeline.tool(approval=True)
async def sign() -> None:
    """Sign."""


@wakeline.tool
async def ask() -> None:
    """Ask."""
    raise wakeline.Defer("Well?")


@wakeline.tool
async def die() -> None:
    """Leave an unknown outcome."""
    os._exit(0)


@wakeline.tool(readonly=True)
async def fetch(page: int) -> str:
    """Fetch a large page."""
    return os.urandom(14_000).hex()


reader = wakeline.Agent(
    "reader",
    model=ScriptedModel(_speak, strict=False, window=128_000),
    tools=[read, sign, ask, die],
)


async def fill(db: Path, size: float) -> None:
    script = [*(call("fetch", page=page) for page in range(12)), "Done."]
    model = ScriptedModel(script, strict=False, window=1_000_000, keep_requests=False)
    agent, numbers = wakeline.Agent("fetcher", model=model, tools=[fetch]), itertools.count()

    async def work() -> None:
        while os.stat(db).st_size < size:  # noqa: PTH116
            await runtime.session(f"large-{next(numbers)}").run("Fetch them.")

    async with wakeline.open_runtime(agent, journal=db) as runtime, trio.open_nursery() as nursery:
        for _ in range(50):
            nursery.start_soon(work)


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"| `{what}` | {time.perf_counter() - began:.3f} |", flush=True)


def time_all(source: Path, folder: str) -> None:
    def command(line: str, **options: object) -> subprocess.Popen:
        arguments = [sys.executable, "-m", "wakeline", *shlex.split(line)]
        return subprocess.Popen(arguments, cwd=CHECKOUT, env=os.environ | settings, **options)

    def finish(line: str, out: object = subprocess.DEVNULL) -> None:
        process = command(line, stdin=subprocess.PIPE, stdout=out, stderr=subprocess.PIPE)
        complaint = process.communicate(b"Hello\n" * line.startswith("chat"))[1].decode()
        if process.returncode not in (Exit.OK, Exit.WAITING):
            sys.exit(f"wakeline {line}: {complaint}")

    settings = {"WAKELINE_JOURNAL": f"{folder}/copy.db", "WAKELINE_TOKEN": TOKEN}
    finish(f"backup {folder}/copy.db --journal {source}")
    with Path(folder, "long.jsonl").open("wb") as file:
        finish("export long", file)
    reply = trio.run(length_and_last_reply, source)[1]
    for line in COMMANDS.strip().splitlines():
        item = "{item}" in line and trio.run(_pending_item, settings["WAKELINE_JOURNAL"])
        with timed(line.replace(AGENT, "").replace("{folder}/", "").strip()):
            finish(line.format(called=reply - 1, reply=reply, folder=folder, item=item))

    with command(f"serve --port 0 {AGENT}", stdout=subprocess.PIPE, text=True) as server:
        try:
            with timed("serve"):
                url = server.stdout.readline().split()[-1]
            time_routes(url)
        finally:
            server.terminate()


async def _pending_item(journal: str) -> str:
    async with wakeline.open_runtime(journal=journal) as runtime:
        return (await runtime.session("long").pending())[0].id


def time_routes(url: str) -> None:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    headers["Wakeline-Session"] = "long"
    with httpx2.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client:
        records = client.get(f"{LONG}/records").json()["items"]
        prompt = next(each["definition"]["prompt"] for each in records if "definition" in each)
        for line in ROUTES.strip().splitlines():
            method, path, *body = line.split(maxsplit=2)
            place = path.replace("…", LONG).replace("PROMPT", prompt)
            standing = client.get(LONG).json()
            if "ITEM" in place:
                place = place.replace("ITEM", standing["pending"][0]["id"])
            with (
                timed(f"{method} {path}"),
                client.stream(method, place, content="".join(body)) as got,
            ):
                _take(got.raise_for_status(), standing["seq"])


def _take(response: httpx2.Response, seq: int) -> None:
    """All of it or, of the stream that has no end, the records up to `seq`."""
    is_endless, before = response.url.path.endswith("/events"), b""
    for piece in response.iter_bytes():
        if is_endless and b"id: %d\n" % seq in before[-20:] + piece:
            return
        before = piece


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.large", description=__doc__)
    parser.add_argument("journal", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    args = parser.parse_args()
    if not args.journal.exists():
        trio.run(write_long, args.journal, round(100_000 * args.scale))
        trio.run(write_many, args.journal, round(20_000 * args.scale))
        trio.run(fill, args.journal, 1e9 * args.scale)
    print("| Command or route | Seconds |\n|---|---:|")
    with tempfile.TemporaryDirectory(dir=args.journal.parent) as folder:
        time_all(args.journal.absolute(), folder)


if __name__ == "__main__":
    main()
